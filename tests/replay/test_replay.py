import json
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from recbole.config import Config

import recbole_pd
from recbole_pd import InputError, experiment
from recbole_pd.ranking.rerankers import split_name
from recbole_pd.replay.playing import Replay
from tests.leaderboard.test_benchmark import benchmark
from tests.support import clicks, command, config_of, write_atomic

REPLAY = {"protocol": "replay", "stages": 5, "periods": 4}
K = 5


def changing_log():
    """Users and items keep arriving: each name is used for a while, and then replaced by a new one."""
    log = clicks()
    item, user = log.item_id.str[1:].astype(int), log.user_id.str[1:].astype(int)
    return log.assign(
        item_id=log.item_id + "." + ((log.index + 37 * item) // 1500).astype(str),
        user_id=log.user_id + "." + ((log.index + 53 * user) // 3000).astype(str),
    )


LOG = changing_log()


def replayed(log, name, **values):
    """The kept-up choices, the metrics, and each period's first row and lists in the file's own ids."""
    write_atomic(log)
    model, reranker = split_name(name)
    values |= {"time_split": REPLAY, "topk": K, "metrics": ["Recall"], "valid_metric": f"Recall@{K}"}
    dataset = experiment.load(config_of(model, **values))
    trained = experiment.train(config_of(model, **values), dataset.split())
    choice, split = trained.choice_for_replay(dataset.validation_periods(), reranker)[0], dataset.refit_split()
    refitted = experiment.train(config_of(model, **values | choice.settings_for(split)), split)
    tested, periods = experiment.replay(refitted, dataset, reranker, [choice.kept_up])[0], dataset.test_periods()
    pairs = iter(zip(dataset.id2token("user_id", tested.users), dataset.id2token("item_id", tested.lists), strict=True))
    lists = [{user: list(items) for _, (user, items) in zip(p.queries.users, pairs, strict=False)} for p in periods]
    return choice.kept_up, tested.metrics, [period.start for period in periods], lists


ROWS = [
    ("PDAPlus", {}),
    ("PDA", {"between_periods": "forecast", "forecast": "auto"}),
    ("Trending", {}),
    ("BPR-A", {}),
    ("BPR-xQuAD", {"between_periods": "forecast"}),
    ("TIDE", {}),
]


@pytest.mark.parametrize(("name", "values"), ROWS)
def test_altering_a_periods_rows_changes_no_list_made_for_it_or_before_it(name, values):
    chosen, _, starts, lists = replayed(LOG, name, **values)
    altered, third = LOG.copy(), LOG.index[starts[2] : starts[3]]
    altered.loc[third, "item_id"] = [f"other{n % 3}" if n % 2 else LOG.item_id[n - 900] for n in third]
    other_chosen, _, other_starts, other_lists = replayed(altered, name, **values)
    assert (other_chosen, other_starts, other_lists[:2]) == (chosen, starts, lists[:2])
    assert len(other_lists[2]) > 50 and other_lists[2].items() <= lists[2].items()
    assert any(other_lists[3].get(user) != items for user, items in lists[3].items())


@pytest.mark.parametrize(("name", "values"), ROWS)
def test_every_user_and_item_counts_and_a_list_holds_only_unseen_items_of_the_past(name, values):
    _, metrics, starts, lists = replayed(LOG, name, **values)
    recalls, newcomers, new_items = [], 0, 0
    for start, end, given in zip(starts, [*starts[1:], len(LOG)], lists, strict=True):
        past, wanted = LOG[:start], LOG[start:end].groupby("user_id").item_id.agg(set)
        assert set(given) == set(wanted.index)
        for user, items in given.items():
            assert len(set(items) & set(past.item_id) - set(past.item_id[past.user_id == user])) == K
            recalls.append(len(wanted[user] & set(items)) / len(wanted[user]))
        newcomers += len(set(given) - set(past.user_id))
        new_items += len(set(LOG.item_id[start:end]) - set(past.item_id))
    assert newcomers and new_items and metrics[f"recall@{K}"] == pytest.approx(np.mean(recalls), abs=1e-4)


@pytest.mark.parametrize(("between_periods", "is_trained"), [(None, True), ("update", True), ("forecast", False)])
def test_item_embeddings_are_trained_between_periods_only_under_update(between_periods, is_trained):
    write_atomic(LOG)
    config = config_of("PDAPlus", time_split=REPLAY, between_periods=between_periods)
    dataset = experiment.load(config)
    trained = experiment.train(config, dataset.split())
    services = Replay(trained.service(None), dataset.validation_periods()).services()
    tables = [service.fitted.taste.tables[1][: trained.model.n_items] for service, _ in services]
    assert [not previous.equal(current) for previous, current in pairwise(tables)] == [is_trained] * 3


def test_a_counter_recounts_every_row_before_the_period():
    _, _, starts, lists = replayed(LOG, "MostPop")
    past = LOG[: starts[-1]]
    counts = past.item_id.value_counts()
    for user, items in lists[-1].items():
        assert counts[items].tolist() == counts.drop(past.item_id[past.user_id == user])[:K].tolist()


def test_run_and_the_benchmarks_table_say_what_each_row_did_between_periods():
    write_atomic(LOG)
    assert "PDAPlus, updated" in command("run", "-m", "PDAPlus", "-d", "toy", "--time_split=replay", "--epochs=2")
    models = {"Trending": None, "PDAPlus": None, "FastBPR": None, "BPR-A": {"between_periods": "forecast"}}
    benchmark("out", models=models, trials=1, seeds=[1], settings={"time_split": REPLAY, "epochs": 4})
    lines = [line.strip("| ").split(" | ") for line in Path("out/leaderboard.md").read_text().splitlines()]
    ways = {cells[0].removesuffix(" ★"): cells[-1] for cells in lines if len(cells) > 1}
    expected = {"Trending": "recounted", "PDAPlus": "updated", "FastBPR": "refitted", "BPR-A": "fresh forecast"}
    assert expected.items() <= ways.items()
    recall = pd.read_csv("out/results.csv").set_index("model")["recall@20"]
    assert recall["PDAPlus"] > recall["Trending"]
    assert json.loads(Path("out/record.json").read_text())["datasets"]["toy"]["rows"]["test"] > len(LOG) / 6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--time_split=replay --eval_args={mode: uni5}", "A replay needs eval_args.mode: full"),
        ("--time_split=replay --intervention=[forecast,backdoor]", "A replay needs one intervention"),
        ("--time_split=replay --model=BPR --between_periods=update", "needs a model of the PD family"),
        ("--time_split=forward --between_periods=refit", "has an effect only with time_split: replay"),
        ("--time_split={periods: 3}", "has an effect only with time_split: replay"),
    ],
)
def test_what_a_replay_cannot_do_is_refused_before_training(toy, flags, message):
    assert message in command("run", "-d", "toy", *re.split(" (?=--)", flags), fails=True)


def test_recboles_own_runner_refuses_a_replay():
    with pytest.raises(InputError, match="Use `recbole-pd run`"):
        Config("PD", "toy", config_dict={"time_split": "replay"})


def test_fit_validates_a_kept_up_model_too_and_ranks_with_its_choices_unless_a_horizon_is_given():
    model = recbole_pd.fit(LOG, epochs=4)
    assert {"PDAPlus, kept up to date", "Trending, kept up to date"} < model.validation.keys()
    assert model.settings["forecast_horizon"] == 0.01
    assert recbole_pd.fit(LOG, epochs=1, forecast_horizon=0.15).settings["forecast_horizon"] == 0.15


def test_a_log_in_which_no_user_returns_is_still_validated_as_it_is_kept_up():
    model = recbole_pd.fit(LOG.assign(user_id=LOG.timestamp), epochs=1)
    assert list(model.validation) == ["PDAPlus, kept up to date", "Trending, kept up to date"]
