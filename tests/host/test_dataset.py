from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataset import Dataset
from recbole.utils import init_seed

from recbole_pd import InputError
from recbole_pd.data.rows import Rows
from recbole_pd.data.splits import by_time
from recbole_pd.settings import TimeSplit
from tests.support import FORWARD, clicks, command, pairs, split_of, untrained, write_atomic

TIMED = {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
YAMLS = {
    "default": {},
    "ungrouped": {"eval_args": {"group_by": "none", "split": {"RS": [7, 1, 2]}}},
    "time ordered": TIMED | {"eval_args": {"order": "TO"}},
    "leave one out": TIMED | {"eval_args": {"order": "TO", "split": {"LS": "valid_and_test"}}},
    "duplicates without time": {"rm_dup_inter": "last"},
    "duplicates with time": TIMED | {"rm_dup_inter": "first"},
    "k-core": {"user_inter_num_interval": "[22,45)", "item_inter_num_interval": "[15,inf)"},
}


def recboles_parts(model, values):
    config = Config(model, "toy", config_dict=dict(values))
    init_seed(config["seed"], True)
    dataset = create_dataset(config)
    assert (type(dataset) is Dataset) == (model == "BPR")
    return dataset.build()


@pytest.mark.parametrize("values", YAMLS.values(), ids=YAMLS)
def test_pd_gets_exactly_the_rows_that_bpr_gets(log, values):
    odd = pd.DataFrame(
        {"user_id": ["NA", "once", "twice", "twice"], "item_id": ["i1", "i1", "i1", "i2"], "timestamp": 5}
    )
    write_atomic(pd.concat([log, log[:300].assign(timestamp=1.6e9), odd]).sample(frac=1, random_state=0))
    for ours, theirs in zip(recboles_parts("PD", values), recboles_parts("BPR", values), strict=True):
        assert pairs(ours) == pairs(theirs)
        assert ours.inter_feat["item_id"].tolist() == theirs.inter_feat["item_id"].tolist()


def test_benchmark_files_are_the_split(log):
    parts = {"a": log[:2000], "b": log[2000:2300], "c": log[2300:]}
    for name, rows in parts.items():
        write_atomic(rows, part=name)
    found = split_of(benchmark_filename=list(parts))
    assert [pairs(part) for part in found] == [
        list(zip(rows.user_id, rows.item_id, strict=True)) for rows in parts.values()
    ]


def test_a_training_file_and_a_test_file_need_no_validation_file(log):
    write_atomic(log[:2000], part="train"), write_atomic(log[2000:], part="test")
    assert [len(part) for part in split_of(benchmark_filename=["train", "test"])] == [2000, 0, len(log) - 2000]
    for model in ("PD", "BPR"):
        assert "recall@10" in command(
            "run", "-m", model, "-d", "toy", "--benchmark_filename=[train,test]", "--epochs=1"
        )


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_time_split_cuts_at_given_dates_or_numbers(log, unit):
    day = 86_400
    write_atomic(log.assign(timestamp=(1_704_067_200 + log.index // 100 * day) * unit))  # From 2024-01-01.
    for at in (
        ["2024-01-16", "2024-01-21T01:00+01:00"],
        [date(2024, 1, 16), (1_704_067_200 + 20 * day) * unit],
    ):
        parts = [set(pairs(part)) for part in split_of(time_split={"at": at})]
        rows = list(zip(log.user_id, log.item_id, strict=True))
        assert parts == [set(rows[:1500]), set(rows[1500:2000]), set(rows[2000:])]
    for at, message in (
        (["2024-01-21", "2024-01-16"], "must rise"),
        (["2024-01-16", "2025-01-01"], "The rows run from 2024-01-01 00:00:00 UTC"),
        (["2024-01-16", "soon"], "must be a date such as"),
    ):
        with pytest.raises(InputError, match=message):
            split_of(time_split={"at": at})


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9)), max_size=50), st.sampled_from(["forward", "paper"]))
def test_a_time_split_is_a_partition_with_training_first(extra, protocol):
    user, time = np.array([(0, 0), (0, 1), (0, 2), (0, 9), *extra]).T
    train, valid, test = by_time(Rows(user, user, time, user >= 0), TimeSplit(protocol=protocol, stages=4), seed=1)
    assert sorted([*train, *valid, *test]) == list(range(len(user)))
    assert time[train].max() < time[np.r_[valid, test]].min()
    if protocol == "forward":
        assert time[valid].max() < time[test].min()
    else:
        assert not set(user[valid]) & set(user[test])


def test_the_paper_protocol_validates_on_three_users_in_ten(toy):
    _, valid, test = (len(set(part.rows().user)) for part in split_of(time_split={"protocol": "paper", "stages": 3}))
    assert valid / (valid + test) == pytest.approx(0.3, abs=0.01)


def test_cold_users_cold_items_and_repeats_are_left_out_and_counted():
    rows = ["a x 1", "b y 1", "a y 2", "c x 2", "b z 2", "a x 3", "b x 3"]
    write_atomic(pd.DataFrame(map(str.split, rows), columns=["user_id", "item_id", "timestamp"]))
    split = split_of("BPR", time_split={"stages": 3})
    assert [pairs(part) for part in split] == [[("a", "x"), ("b", "y")], [("a", "y")], [("b", "x")]]
    assert "1 repeats" in split.train.notes[0] and "1 users and 1 items (2 of 3 rows)" in split.train.notes[1]
    assert split.train.item_num == 3
    assert pairs(split_of("BPR", time_split={"stages": 3}, repeatable=True).test) == [("a", "x"), ("b", "x")]


@pytest.mark.parametrize("protocol", ["forward", "paper"])
def test_test_rows_items_change_no_count_popularity_or_forecast(log, protocol):
    def known(frame):
        write_atomic(frame)
        trainer, *_, test_data = untrained("PDA", time_split={"protocol": protocol, "stages": 6})
        fitted = trainer.model.fitted().after(test_data.dataset.recent)
        return trainer.model.stage_counts.tolist(), fitted.scorer.log_weight.tolist()

    changed = log.copy()
    changed.loc[log.index[-200:], "item_id"] = ["i1", "brand-new"] * 100
    assert known(changed) == known(log)


def test_test_time_knows_the_validation_stage_and_validation_does_not(toy):
    trainer, train_data, valid_data, test_data = untrained("MostPop", time_split=FORWARD)
    for loader, known in (
        (test_data, len(train_data.dataset) + len(valid_data.dataset)),
        (valid_data, len(train_data.dataset)),
    ):
        assert len(trainer.model.fitted().after(loader.dataset.recent).tally.rows()) == known


def test_repeatable_negatives_are_items_that_training_saw(log):
    write_atomic(log.assign(item_id=[*log.item_id[:-100], *(f"new{n}" for n in range(100))]))
    config = Config("BPR", "toy", config_dict={"time_split": FORWARD, "repeatable": True})
    train_data = data_preparation(config, create_dataset(config))[0]
    assert next(iter(train_data))["neg_item_id"].max() == train_data.dataset.item_num - 1


def test_the_uniform_split_tests_about_as_many_rows_of_each_item():
    write_atomic(clicks(40_000, 4000, 90))
    train, valid, test = (np.bincount(part.rows().item)[1:] for part in split_of(uniform_split=True))
    total = train + valid + test
    assert [part.sum() / total.sum() for part in (train, valid, test)] == pytest.approx([0.7, 0.1, 0.2], abs=0.01)
    common = total > 200  # The cap holds rarer items back.
    assert total[common].max() > 2 * total[common].min() and test[common].std() < 1.3 * test[common].mean() ** 0.5
    assert pairs(split_of("BPR", uniform_split=True).test) == pairs(split_of(uniform_split=0.2).test)


@pytest.mark.parametrize(
    ("values", "message"),
    [({"uniform_split": 0.8}, "less than its cap"), ({"uniform_split": True, "time_split": True}, "both say how")],
)
def test_an_impossible_uniform_split_is_refused(toy, values, message):
    with pytest.raises(InputError, match=message):
        split_of(**values)


@pytest.mark.parametrize("change", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\t\r\n")])
def test_an_atomic_file_survives_a_bom_or_a_trailing_tab(toy, change):
    clean = [pairs(part) for part in split_of()]
    toy.write_bytes(change(toy.read_text()).encode())
    assert [pairs(part) for part in split_of()] == clean


def test_our_runner_keeps_odd_ids_and_makes_up_no_time(toy):
    with toy.open("a") as file:
        file.write("NA\tnull\t1\n\ti1\t2\nu1\t\t3\nNone\ti1\t4\nlate\ti1\t\n")
    split = split_of("BPR")
    found = [pair for part in split for pair in pairs(part)]
    assert {("NA", "null"), ("None", "i1")} <= set(found)
    assert not {"late", "[PAD]"} & {name for pair in found for name in pair}
    assert split.train.reading.left_out == {"with no user": 1, "with no item": 1, "with no time": 1}


@pytest.mark.parametrize("model", ["PD", "BPR", "MostPop"])
def test_a_row_labelled_zero_is_never_a_positive(log, model):
    write_atomic(log.assign(label=log.index % 2))
    clicked = set(zip(log.user_id[1::2], log.item_id[1::2], strict=True))
    _, train_data, _, test_data = untrained(model, **{} if model == "PD" else {"loss": "pointwise"})  # Not their key.
    assert set(pairs(train_data.dataset)) | set(pairs(test_data.dataset)) <= clicked


def test_recboles_runner_trains_pd_on_clicks_alone(log):
    write_atomic(log.assign(rating=log.index % 5))
    config = Config("PD", "toy", config_dict={"threshold": {"rating": 4}, "load_col": None})
    train_data = data_preparation(config, create_dataset(config))[0]
    assert sum(map(len, train_data)) == train_data.dataset.inter_feat["label"].sum() < len(train_data.dataset) / 4


def test_a_cache_is_not_used_once_the_file_or_our_keys_change(log):
    def stages(**values):
        config = Config("PD", "toy", config_dict={"save_dataset": True, "save_dataloaders": True} | values)
        counts = data_preparation(config, create_dataset(config))[0].batches.data.counts
        return len(counts), counts.sum()

    write_atomic(log)
    first = stages(n_stages=3)
    assert stages(n_stages=3) == first
    assert stages(n_stages=5) == (5, first[1])
    write_atomic(log[:1500])
    assert stages(n_stages=5)[1] < 1500


def test_prepare_writes_a_dataset_with_the_same_ids_and_spares_other_folders(log):
    log.loc[:2, "user_id"] = ["007", 'a"b', "tab\tbed"]
    log.to_csv("log.csv", index=False)
    for _ in range(2):
        command("prepare", "log.csv", "--out=datasets/toy")
    assert sorted(pair for part in split_of() for pair in pairs(part)) == sorted(
        zip(log.user_id, log.item_id, strict=True)
    )
    Path("datasets/toy/toy.item").write_text("mine")
    assert "holds something other" in command("prepare", "log.csv", "--out=datasets/toy", fails=True)


@pytest.mark.parametrize("values", [{}, {"eval_args": {"split": {"LS": "valid_and_test"}}}])
def test_our_runner_keeps_only_the_first_row_of_a_pair(log, values):
    write_atomic(log)
    expected = [pairs(part) for part in split_of(**values)]
    write_atomic(pd.concat([log[::3].assign(timestamp=1.8e9), log[::5], log]))
    found = split_of(**values)
    assert sorted(pair for part in found for pair in pairs(part)) == sorted(sum(expected, []))
    assert max(part.rows().time.max() for part in found) < 1.8e9
    assert sum(map(len, split_of(repeatable=True, **values))) > len(log)


def test_no_list_earns_anything_for_a_training_pair_of_a_labelled_log_or_benchmark_file(log):
    write_atomic(pd.concat([log, log]).assign(label=np.arange(2 * len(log)) % 7 > 0).astype({"label": int}))
    for name, rows in {"a": log[:2000], "b": log[1900:2300], "c": log[2200:]}.items():
        write_atomic(rows, part=name)
    for values in ({}, {"benchmark_filename": list("abc")}):
        train, valid, test = (set(pairs(part.without_unclicked())) for part in split_of(**values))
        assert test and not train & (valid | test)
    assert len(split_of(benchmark_filename=list("abc")).test) == len(log[2200:])


def test_a_stray_quote_in_an_atomic_file_gives_its_line(toy):
    lines = toy.read_text().splitlines()
    toy.write_text("\n".join([*lines[:4], '"' + lines[4], *lines[5:]]))
    with pytest.raises(InputError, match="line 5"):
        split_of()
