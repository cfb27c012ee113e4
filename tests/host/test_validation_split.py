"""Published splits that have no validation file."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from recbole.quick_start import run_recbole

from recbole_pd import InputError, experiment
from tests.leaderboard.test_benchmark import benchmark
from tests.support import command, config_of, pairs, split_of, write_atomic

FILES = {"benchmark_filename": ["train", "test"]}
TRAIN_ROW_COUNT = 2500


@pytest.fixture
def published_split(log):
    write_atomic(log[:TRAIN_ROW_COUNT], part="train")
    write_atomic(log[TRAIN_ROW_COUNT:], part="test")
    rows = list(zip(log.user_id, log.item_id, strict=True))
    return set(rows[:TRAIN_ROW_COUNT]), set(rows[TRAIN_ROW_COUNT:])


@pytest.fixture
def training_runs(monkeypatch):
    """The number of training rows and the config of each model that is built."""
    runs, build = [], experiment.build

    def record_and_build(config, train_data):
        runs.append((len(train_data.dataset), config))
        return build(config, train_data)

    monkeypatch.setattr(experiment, "build", record_and_build)
    return runs


@pytest.mark.parametrize("method", ["uniform", "latest", "random"])
def test_validation_rows_come_from_the_training_file(published_split, method):
    train, valid, test = (set(pairs(part)) for part in split_of(**FILES, validation_split=method))
    assert (train | valid, test) == published_split
    assert not train & valid and 0.07 < len(valid) / TRAIN_ROW_COUNT < 0.13


def test_each_method_selects_the_rows_that_it_names(published_split):
    latest, uniform, random = (split_of(**FILES, validation_split=name) for name in ("latest", "uniform", "random"))
    assert latest.valid.rows().time.min() > np.quantile(latest.train.rows().time, 0.98)
    counts = np.bincount(np.r_[random.train.rows().item, random.valid.rows().item])
    assert counts[uniform.valid.rows().item].mean() < 0.9 * counts[random.valid.rows().item].mean()


def test_run_chooses_on_validation_and_refits_on_the_whole_training_file(published_split, training_runs):
    experiment.run("MACR", "toy", FILES | {"validation_split": "random", "epochs": 2})
    (tuning_count, tuning_config), (final_count, final_config) = training_runs
    assert tuning_count < final_count == TRAIN_ROW_COUNT
    assert tuning_config["macr_c"] == "auto" and isinstance(final_config["macr_c"], float)


def test_benchmark_refits_on_the_whole_training_file(published_split, training_runs):
    benchmark("out", models=["MACR"], trials=1, seeds=[1], settings=FILES | {"validation_split": "random", "epochs": 2})
    assert training_runs[0][0] < training_runs[-1][0] == TRAIN_ROW_COUNT
    assert "macr_c" in json.dumps(json.loads(Path("out/record.json").read_text())["datasets"]["toy"]["models"])


def test_auto_without_validation_rows_names_the_key_to_set(published_split, caplog):
    with pytest.raises(InputError, match=r"macr_c is auto.*validation_split"):
        experiment.run("MACR", "toy", FILES | {"epochs": 1})
    assert experiment.run("MACR", "toy", FILES | {"epochs": 1, "macr_c": 0.5})["MACR"]["recall@10"] > 0
    run_recbole("MACR", "toy", config_dict=FILES | {"epochs": 1})
    assert "macr_c is auto" in caplog.text


def test_auto_is_chosen_without_validation_between_epochs(toy):
    config = config_of("MACR", eval_step=0)
    assert "macr_c" in experiment.train(config, experiment.load(config).split()).model.chosen


def test_validation_rows_that_are_the_test_rows_are_rejected(published_split, log):
    write_atomic(log[TRAIN_ROW_COUNT:].sample(frac=1, random_state=0), part="valid")
    for name in ("test", "valid"):
        with pytest.raises(InputError, match=r"100% of the validation rows are test rows.*validation_split"):
            split_of(benchmark_filename=["train", name, "test"])


def test_validation_split_requires_two_files(toy):
    with pytest.raises(InputError, match="benchmark_filename of two files"):
        config_of(validation_split="random")


@pytest.mark.parametrize("has_valid", [False, True])
def test_prepare_keeps_a_published_split_and_prints_a_command_that_runs(log, training_runs, has_valid):
    export = log.rename(columns={"timestamp": "created_at"})
    for name, rows in {"train": export[:2000], "valid": export[2000:2500], "test": export[2500:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    flags = ["--test=test.csv", *["--valid=valid.csv"] * has_valid]
    output = command("prepare", "train.csv", *flags, "--out=sets/paper")
    arguments = shlex.split(output.partition("Try: recbole-pd")[2])
    assert "--TIME_FIELD=timestamp" in arguments and ("--validation_split=latest" in arguments) != has_valid
    assert "recall@10" in command(*arguments, "--model=PDA", "--epochs=1")
    assert training_runs[-1][0] == 2000
    assert len(Path("sets/paper/paper.test.inter").read_text().splitlines()) == len(export[2500:]) + 1
