"""Whatever runs with BPR runs with PD, on the same rows."""

import os
import shutil
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.quick_start import load_data_and_model, quick_start, run_recbole
from recbole.trainer import Trainer
from recbole.utils.case_study import full_sort_topk

from recbole_pd import InputError, experiment
from tests.support import FORWARD, clicks, pairs, split_of, train, untrained, write_atomic, write_knowledge

ALL = {"inter": ["user_id", "item_id", "rating", "timestamp"]}
SIDES = ALL | {"user": ["user_id", "age"], "item": ["item_id", "tags", "price"]}
VALUES = {"metrics": ["AUC", "LogLoss"], "valid_metric": "AUC"}
SPLITS = [{"RS": shares} for shares in ([8, 1, 1], [0.9, 0, 0.1], [0.8, 0.2, 0], [1, 0, 0], [998, 1, 1])]
SPLITS += [{"LS": mode} for mode in ("valid_and_test", "valid_only", "test_only")] + [{"TS": [0.8, 0.1, 0.1]}]

DATA = [
    {"load_col": None},
    {"load_col": {"inter": ["user_id", "item_id"]}},
    {"load_col": SIDES},
    {"load_col": SIDES, "filter_inter_by_user_or_item": False, "seq_len": {"tags": 1}},
    {"load_col": SIDES, "val_interval": {"price": "[0,30]"}, "numerical_features": ["price"]},
    {"load_col": SIDES, "unused_col": {"inter": ["timestamp"], "user": ["age"]}},
    {"load_col": ALL | {"user": ["none of its columns"]}},
    {"load_col": ALL | {"item": "*"}, "alias_of_item_id": ["tags"]},
    {"load_col": None, "unload_col": {"inter": ["timestamp"]}},
    {"rm_dup_inter": "first"},
    {"rm_dup_inter": "last"},
    {"val_interval": {"rating": "[2,inf)"}},
    {"user_inter_num_interval": "[10,inf)", "item_inter_num_interval": "[3,25)"},
    {"threshold": {"rating": 3}},
    {"LABEL_FIELD": "rating"},
    {"normalize_all": True},
    {"normalize_field": ["rating"]},
    {"TIME_FIELD": "rating"},
    {"TIME_FIELD": None},
    {"NEG_PREFIX": "not_"},
    {"benchmark_filename": ["a", "b", "c"]},
    {"benchmark_filename": ["a", "empty", "c"]},
    {"save_dataset": True, "save_dataloaders": True},
]
TRAINING = [
    *({"learner": name} for name in ("Adam", "sgd", "adagrad", "rmsprop", "unheard of")),
    *({"train_neg_sample_args": args} for args in ({"sample_num": 3}, {"distribution": "popularity", "alpha": 0.5})),
    {"train_neg_sample_args": {"sample_num": 2, "dynamic": True, "candidate_num": 3}},
    {"train_batch_size": 100_000},
    {"train_batch_size": 61},
    {"epochs": 0},
    {"epochs": 3, "eval_step": 2, "stopping_step": 0},
    {"eval_step": 0, "valid_metric": "Recall@99"},
    {"eval_step": 9},
    {"learning_rate": 0},
    {"clip_grad_norm": {"max_norm": 5, "norm_type": 2}},
    {"weight_decay": 1e-4},
    {"enable_amp": True, "enable_scaler": True},
    {"shuffle": False, "reproducibility": False, "seed": 0},
    {"embedding_size": 1},
    {"time_limit": 60, "loss_type": "BPR", "n_layers": 3},
]
EVALUATION = [
    {"repeatable": True},
    {"topk": [1, 30], "valid_metric": "Hit@30"},
    {"metrics": ["MRR", "MAP", "GAUC"]},
    {"metrics": ["MRR", "ItemCoverage", "AveragePopularity", "GiniIndex", "ShannonEntropy", "TailPercentage"]},
    {"metrics": "GAUC", "valid_metric": "GAUC"},
    {"eval_batch_size": 7, "metric_decimal_place": 2},
    VALUES | {"mode": "uni3"},
    VALUES | {"mode": "labeled", "threshold": {"rating": 3}},
    {"mode": "labeled", "metrics": ["RMSE", "MAE"], "valid_metric": "RMSE", "LABEL_FIELD": "rating"},
]
EVAL_ARGS = {
    "split": st.sampled_from(SPLITS),
    "order": st.sampled_from(["RO", "TO"]),
    "group_by": st.sampled_from(["user", "none", None]),
    "mode": st.sampled_from(["full", "uni5", "pop5", {"valid": "uni5", "test": "full"}]),
}


def with_dates(text):
    rows = [line.rpartition("\t") for line in text.splitlines()[1:]]
    dates = [f"{start}\t{pd.Timestamp(int(time), unit='s')}" for start, _, time in rows]
    return "\n".join([text.splitlines()[0].replace("timestamp:float", "timestamp:token"), *dates])


FILES = {
    "clean": lambda text: text,
    "an extra cell": lambda text: text + "u1\ti40\t3\t1700000001\t9\n",
    "a short row": lambda text: text + "u1\ti40\t3\n",
    "a blank time": lambda text: text + "u1\ti40\t3\t\n",
    "a blank id": lambda text: text + "\ti40\t3\t1700000001\n",
    "odd ids": lambda text: text + 'NA\ti1\t3\t5\nu 1\t"i,1"\t3\t5\n u1\ti1 \tnan\t5\n',
    "a stray quote": lambda text: text + 'u1\t"i40\t3\t5\nu2\ti41"\t3\t5\n',
    "dates": with_dates,
    "no times": lambda text: with_dates(text).replace("2023-", "day "),
    "one time": lambda text: text.replace("\t1700", "\t1.000000000000000000"),
}


def write_dataset(change):
    shutil.rmtree("saved", ignore_errors=True)
    log = clicks(900, 40, 60)
    log = pd.concat([log, log[:30].assign(timestamp=log.timestamp[:30] + 900)], ignore_index=True)
    log.insert(2, "rating", log.index % 5 + 1)
    log = log.sample(frac=1, random_state=0)
    for part, rows in {None: log, "a": log[:400], "b": log[400:470], "c": log[470:]}.items():
        path = write_atomic(rows, part=part)
        path.write_text(change(path.read_text()))
    write_atomic(log[:0], part="empty")
    users, items = (f"u{n}\t{n}" for n in range(2, 45)), (f"i{n}\ta{n % 3} b\t{n}" for n in range(65))
    Path("dataset/toy/toy.user").write_text("\n".join(["user_id:token\tage:float", *users]))
    Path("dataset/toy/toy.item").write_text("\n".join(["item_id:token\ttags:token_seq\tprice:float", *items]))


def through_recbole(model, values):
    return run_recbole(model, "toy", config_dict=values)["test_result"] or {}


def through_our_runner(model, values):
    return next(iter(experiment.run(model, "toy", values).values()))


def outcome(run, model, values):
    """The metrics' names, and the rows of each part."""
    parts = []

    def remember(config, dataset):
        loaders = data_preparation(config, dataset)
        parts.extend(sorted(pairs(loader.dataset)) for loader in loaders)
        return loaders

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("psutil.cpu_percent", lambda interval: 0.0)
        patch.setattr("recbole.utils.logger.init", lambda autoreset: None)  # Each call wraps stdout once more.
        for module in (quick_start, experiment):
            patch.setattr(module, "data_preparation", remember)
        return set(run(model, deepcopy(values))), parts


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("run", [through_recbole, through_our_runner])
@settings(max_examples=int(os.environ.get("PARITY_EXAMPLES", 40)))
@given(
    st.sampled_from(["PD", "PDA", "PDAPlus"]),
    st.sampled_from(list(FILES)),
    st.tuples(*(st.lists(st.sampled_from(choices), max_size=2) for choices in (DATA, TRAINING, EVALUATION))),
    st.fixed_dictionaries({}, optional=EVAL_ARGS),
)
def test_pd_runs_whenever_bpr_does_and_on_the_same_rows(run, model, file, choices, eval_args):
    write_dataset(FILES[file])
    values = {"epochs": 1, "embedding_size": 8, "show_progress": False, "load_col": ALL}
    values |= {key: value for group in choices for choice in group for key, value in choice.items()}
    values["eval_args"] = eval_args | ({"mode": values.pop("mode")} if "mode" in values else {})
    try:
        expected = outcome(run, "BPR", values)
    except Exception:
        assume(False)
    assert outcome(run, model, values) == expected


@pytest.mark.parametrize("change", ["an extra cell", "a short row", "dates"])
def test_our_runner_reads_what_recbole_does(change):
    write_dataset(FILES[change])
    assert through_our_runner("PD", {"epochs": 1})["hit@10"] > 0


def test_dates_are_read_as_the_times_that_they_are():
    def times(change):
        write_dataset(FILES[change])
        return create_dataset(Config("PD", "toy")).build()[0].rows().time.tolist()

    assert set(times("dates")) <= set(range(1_700_000_000, 1_700_005_000))
    assert len(set(times("dates"))) > 100


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("model", ["PD", "BPR"])
def test_without_validation_every_epoch_trains(toy, model):
    values = {"epochs": 14, "stopping_step": 1, "train_batch_size": 512}
    results = experiment.run(model, "toy", values | {"eval_args": {"split": {"RS": [0.9, 0, 0.1]}}})
    assert torch.load(*Path("saved").iterdir(), weights_only=False)["epoch"] == 13
    assert results[model]["hit@10"] > 0


def test_dynamic_sampling_keeps_the_candidate_that_the_model_likes_best(toy):
    trainer, train_data, _, _ = untrained(train_neg_sample_args={"sample_num": 2, "dynamic": True, "candidate_num": 4})
    model, batch = trainer.model, next(train_data.batches.epoch(0))
    users, items = model.backbone.user_embedding.weight, model.backbone.item_embedding.weight
    drawn, kept = (
        (users[batch.users] * items[each.items[1:]]).sum(-1) for each in (batch, model.with_hardest_negatives(batch))
    )
    assert torch.equal(kept, drawn.view(4, 2, -1).amax(dim=0))
    stock = Trainer(trainer.config, model)
    stock.fit(train_data, saved=False)
    assert stock.train_loss_dict[1] < stock.train_loss_dict[0]


def test_a_user_with_no_training_row_gets_a_message_from_full_sort_topk(log):
    write_atomic(log.assign(user_id=[*log.user_id[:-1], "late"]))
    experiment.run("PD", "toy", {"epochs": 1, "time_split": FORWARD})
    _, model, dataset, _, _, test_data = load_data_and_model(*Path("saved").iterdir())
    with pytest.raises(InputError, match="no training row"):
        full_sort_topk(dataset.token2id("user_id", ["late"]), model, test_data, 3)


@pytest.mark.parametrize(
    ("model", "values"),
    [("BPR", {}), ("PD", {}), ("GRU4Rec", {"train_neg_sample_args": None}), ("CKE", {"load_col": None})],
)
def test_our_runner_orders_rows_by_exact_time_and_keeps_odd_ids_for_every_kind_of_model(model, values):
    items = ["newest", "b", "null", "d"]
    write_atomic(pd.DataFrame({"user_id": "NA", "item_id": items, "timestamp": 1_700_000_004 - np.arange(4)}))
    write_knowledge(items)
    last_out = {"eval_args": {"split": {"LS": "valid_and_test"}, "order": "TO"}, "load_col": ALL}
    split = split_of(model, **last_out | values)
    assert (pairs(split.valid), pairs(split.test)) == ([("NA", "b")], [("NA", "newest")])


@pytest.mark.parametrize("run", [through_recbole, through_our_runner])
def test_pop_has_true_counts_and_coverage_no_padding(toy, run):
    values = {"time_split": FORWARD, "metrics": ["ItemCoverage", "GiniIndex"], "repeatable": True}
    result = run("Pop", values | {"valid_metric": "ItemCoverage@10", "metric_decimal_place": 8})
    counts = np.bincount(split_of(time_split=FORWARD, repeatable=True).train.rows().item)
    saved = torch.load(*Path("saved").iterdir(), weights_only=False) if run is through_recbole else None
    model = train("Pop", time_split=FORWARD, repeatable=True).model
    assert (saved["other_parameter"]["item_cnt"] if saved else model.item_cnt)[:, 0].tolist() == counts.tolist()
    # Everyone gets the same ten items.
    assert dict(result) == pytest.approx(
        {"itemcoverage@10": 10 / (len(counts) - 1), "giniindex@10": 1 - 10 / (len(counts) - 1)}
    )
