import os
import shutil
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import recbole_pd
from recbole_pd import InputError, experiment
from recbole_pd.data.batches import Batch
from recbole_pd.models.bpr import FastBPR
from recbole_pd.ranking import scoring
from recbole_pd.ranking.lookup import Table
from recbole_pd.training.fast.lazy_adam import LazyAdam
from tests.support import FORWARD, clicks, config_of, python, train, untrained, write_atomic

FAST = [
    ("PD", {}),
    ("PD", {"embedding_size": 5, "train_neg_sample_args": {"sample_num": 3}}),
    ("PD", {"loss": "softmax"}),
    ("PD", {"loss": "pointwise"}),
    ("PD", {"backbone": "History"}),
    *((model, {}) for model in ("PDAPlus", "IPS", "BPRTime", "MACR", "DICE", "TIDE")),
]


@pytest.mark.parametrize(("model", "values"), FAST)
def test_the_fast_path_and_plain_torch_have_the_same_gradients(log, model, values):
    write_atomic(log.assign(label=(log.index % 3 > 0) * 1))
    trainer, train_data, _, _ = untrained(model, reg_weight=0.05, **values)
    model, batch = trainer.model, next(train_data.batches.epoch(0))
    for parameter in model.parameters():  # Biases start at 0, where some have no gradient.
        parameter.data += 0.05
    model.start_epoch(0)
    model.batch_loss(batch).backward()
    expected = [(parameter.detach().clone(), parameter.grad) for parameter in model.parameters()]

    optimizer = LazyAdam(model, 0.01)
    model.start_epoch(0)
    optimizer.zero_grad()
    model.batch_loss(batch, optimizer.lookup).backward()
    optimizer.step()
    for table, (before, gradient) in zip(optimizer.moments, expected, strict=True):
        assert gradient.any()
        # A first step is the row's whole gradient over its root mean square, which the row's moment records.
        size = gradient.square().mean(dim=1, keepdim=True).sqrt()
        torch.testing.assert_close((optimizer.moments[table][:, :1].float() / 0.001).sqrt(), size, rtol=2e-3, atol=1e-7)
        step = (before - table.weight.detach()) / (0.01 * table.rate)
        torch.testing.assert_close(step * (size + optimizer.epsilon), gradient, rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize(("model", "values"), [("PDA", {"user_weight_power": 0.5}), ("FastBPR", {}), ("IPS", {})])
@pytest.mark.parametrize("spread", [0.1, 3.0])
def test_a_compiled_step_is_the_step_that_autograd_gives(toy, model, values, spread):
    trainer, train_data, _, _ = untrained(model, reg_weight=0.05, embedding_size=5, **values)
    batch = next(train_data.batches.epoch(0))
    owners = [
        {("user", user), *items} for user, items in zip(batch.users.tolist(), batch.items.T.tolist(), strict=True)
    ]
    apart = torch.tensor([n for n, own in enumerate(owners) if not own & set().union(*owners[:n])])
    batch = Batch(batch.rows[apart], batch.users[apart], batch.stages[apart], batch.items[:, apart])
    for parameter in trainer.model.parameters():
        parameter.data.normal_(0, spread)
    compiled, taped = trainer.model, deepcopy(trainer.model)
    assert len(batch) > 8 and compiled.keeps_to_its_formula()

    sampler = SimpleNamespace(batch_size=len(batch), stretches=lambda epoch: [batch])
    ((_, loss),) = LazyAdam(compiled, 0.01).step_through(compiled, sampler, 0)
    optimizer = LazyAdam(taped, 0.01)
    (expected := taped.batch_loss(batch, optimizer.lookup)).backward()
    optimizer.step()
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(compiled.state_dict(), taped.state_dict(), rtol=0, atol=1e-5)


def test_a_subclass_that_changes_the_loss_is_not_compiled_as_its_parent(toy):
    class Doubled(FastBPR):
        def scores(self, batch, lookup):
            return 2 * super().scores(batch, lookup)

    others = [(Doubled, {}), ("TIDE", {}), ("PD", {"backbone": "History"}), ("PD", {"loss": "softmax"})]
    assert not any(untrained(model, **values)[0].model.keeps_to_its_formula() for model, values in others)


READS = {
    "twice": lambda lookup, table, rows: lookup.rows(table, rows) * 0.25 + lookup.rows(table, rows) * 0.75,
    "outside the lookup": lambda lookup, table, rows: table.weight[rows],
    "both ways": lambda lookup, table, rows: (lookup.rows(table, rows) + table(rows)) / 2,
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_row_moves_by_its_gradient_however_it_is_read(read):
    def moved(read):
        table = Table(4, 3, fill=0.5)
        optimizer = LazyAdam(table, 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (read(optimizer.lookup(0), table, torch.tensor([1, 3])) * torch.tensor([1, 2, 3])).square().sum().backward()
            optimizer.step()
        return table.weight.detach() - 0.5

    once = moved(lambda lookup, table, rows: lookup.rows(table, rows))
    assert once[1].all()
    torch.testing.assert_close(moved(read), once)


def test_lazy_adam_moves_a_rarely_seen_row_as_far_as_adam_does(toy):
    table = untrained(embedding_size=1)[0].model.backbone.user_embedding
    dense = table.weight.detach().clone().requires_grad_()
    start, lazy, adam = dense[1].item(), LazyAdam(table, 1e-3), torch.optim.Adam([dense], 1e-3)
    for step in range(300):
        row = torch.tensor([1 if step % 50 == 10 else 2])
        adam.zero_grad()
        (dense[row].sum() + lazy.lookup(0).rows(table, row).sum()).backward()
        adam.step()
        lazy.step()
    assert table.weight[1].item() - start == pytest.approx(dense[1].item() - start, rel=0.1)


@pytest.mark.parametrize(
    ("values", "learner"),
    [
        ({}, "LazyAdam"),
        ({"learner": "SGD"}, "SGD"),
        ({"learner": "adam"}, "Adam"),
        ({"weight_decay": 0.1}, "Adam"),
        ({"clip_grad_norm": {"max_norm": 1}}, "Adam"),
        ({"backbone": "LightGCN"}, "Adam"),
    ],
)
def test_explicit_training_settings_are_honoured(toy, values, learner):
    optimizer = train(epochs=1, **values).trainer.optimizer
    assert type(optimizer).__name__ == learner
    assert learner == "LazyAdam" or optimizer.param_groups[0]["weight_decay"] == values.get("weight_decay", 0)


@pytest.mark.parametrize(
    ("model", "values", "rate"),
    [("PDA", {}, 0.01), ("IPS", {}, 0.01), ("PD", {"learning_rate": 0.5}, 0.5), ("PDAPlus", {}, 0.011)],
)
def test_lightgcn_has_its_own_rate_under_a_pairwise_loss(toy, model, values, rate):
    assert config_of(model, backbone="LightGCN", **values)["learning_rate"] == rate


@pytest.mark.parametrize("n_rows", [100_000, 300_000])
def test_an_epoch_of_lightgcn_has_as_many_steps_on_any_large_log(n_rows):
    write_atomic(clicks(n_rows, 5000, 3000))
    assert len(untrained(backbone="LightGCN", train_batch_size=None)[1]) == 16


@pytest.mark.parametrize("onednn", [True, False])
def test_mixed_precision_trains_on_batches_of_any_size_with_or_without_onednn(log, monkeypatch, onednn):
    write_atomic(log[:400])
    monkeypatch.setattr(scoring, "_onednn_works", scoring._onednn_works if onednn else lambda: False)
    assert train("PDAPlus", enable_amp=True, train_batch_size=4, epochs=1).trainer.best_valid_result["hit@10"] > 0


def test_a_private_operator_that_has_changed_is_not_used(monkeypatch):
    monkeypatch.setattr(scoring, "_by_onednn", lambda left, right: left @ right.T + 1)
    assert not scoring._onednn_works.__wrapped__()


def test_gradients_are_clipped(toy):
    model = train(epochs=1, clip_grad_norm={"max_norm": 1e-5}).model
    assert torch.cat([parameter.grad.ravel() for parameter in model.parameters()]).norm() <= 1.01e-5


@pytest.mark.parametrize(("model", "batch_size"), [("PDA", 16384), ("PDAPlus", 1024)])
def test_the_seed_decides_the_result_on_one_thread_or_two(model, batch_size):
    write_atomic(clicks(rows=60_000, users=3000, items=900))

    def weights(threads, seed):
        torch.set_num_threads(threads)
        trained = train(model, seed=seed, epochs=1, train_batch_size=batch_size)
        return torch.cat(
            [parameter.ravel() for parameter in trained.model.parameters()]
        ).tolist(), trained.trainer.best_valid_result

    assert weights(1, seed=1) == weights(2, seed=1) != weights(2, seed=2)


def test_a_large_validation_set_is_sampled_for_choosing_but_reported_whole(toy, monkeypatch):
    monkeypatch.setattr("recbole_pd.data.queries.SAMPLED_USERS", (5, 30))
    trained = train("PDAPlus")
    whole = trained.valid_data.queries
    assert len(whole.sample(seed=1).users) == 30 < len(whole.users)
    assert trained.trainer.best_valid_result == trained.evaluate(trained.valid_data).metrics


def test_the_last_epoch_is_always_validated(toy):
    config, validated = config_of("PDAPlus", epochs=6, eval_step=4), []
    experiment.train(config, experiment.load(config).split(), lambda epoch, score: validated.append(epoch + 1))
    assert validated == [4, 6]


def test_training_ends_with_the_weights_of_the_best_epoch(toy, monkeypatch):
    trainer, train_data, valid_data, _ = untrained("PD", epochs=4, eval_step=1, stopping_step=10)
    evaluate, scores, weights = trainer.evaluation, iter([0.1, 0.3, 0.2, 0.1]), []

    def evaluate_with_next_score(*arguments, **options):
        weights.append(trainer.model.backbone.item_embedding.weight.clone())
        return replace(evaluate(*arguments, **options), metrics={trainer.valid_metric: next(scores)})

    monkeypatch.setattr(trainer, "evaluation", evaluate_with_next_score)
    trainer.fit(train_data, valid_data, saved=False)
    final = trainer.model.backbone.item_embedding.weight
    assert [final.equal(epoch_weights) for epoch_weights in weights] == [False, True, False, False]


@pytest.mark.parametrize("model", ["PD", "PDAPlus"], ids=["compiled", "autograd"])
def test_each_epoch_has_its_own_batches_and_a_decayed_learning_rate(toy, monkeypatch, model):
    trainer, train_data, *_ = untrained(model, epochs=3, learning_rate=0.02, learning_rate_decay=0.5)
    sampler, method_name, epochs = train_data.batches, "stretches" if model == "PD" else "epoch", []
    sample_epoch = getattr(sampler, method_name)

    def record_epoch(epoch):
        epochs.append((epoch, trainer.optimizer.param_groups[0]["lr"]))
        return sample_epoch(epoch)

    monkeypatch.setattr(sampler, method_name, record_epoch)
    trainer.fit(train_data, saved=False)
    assert epochs == [(0, 0.02), (1, 0.01), (2, 0.005)]


def test_a_nan_loss_stops_the_run_with_its_likely_cause(toy):
    with pytest.raises(InputError, match="NaN.*learning_rate"):
        train(learning_rate=1e30)


@pytest.mark.parametrize("model", ["PD", "PDAPlus"])
def test_a_resumed_run_ends_where_an_unbroken_one_does(toy, model):
    def fit(epochs, resume=None):
        trainer, train_data, _, _ = untrained(model, epochs=epochs, time_split=FORWARD)
        if resume:
            trainer.resume_checkpoint(resume)
        trainer.fit(train_data)
        return trainer

    resumed, unbroken = fit(4, resume=fit(2).saved_model_file), fit(4)
    assert list(resumed.train_loss_dict) == [2, 3]
    assert torch.equal(resumed.model.backbone.item_embedding.weight, unbroken.model.backbone.item_embedding.weight)


def test_kernels_are_cached_and_run_where_nothing_can_be_written(tmp_path):
    shutil.copytree(Path(recbole_pd.__file__).parent, "recbole_pd", ignore=shutil.ignore_patterns("__pycache__"))
    script = """
import numpy as np, torch
from recbole_pd.data.itemlists import ItemSets
one = np.ones(1, dtype=np.int64)
print(ItemSets.of(one, one, 2, 2).contains(torch.tensor([0, 1]), torch.tensor([1, 1])).tolist())
"""
    # A file in the place of each cache folder stops even root from writing there.
    Path("recbole_pd/data/__pycache__").touch()
    assert "[False, True]" in python("-c", script, HOME=os.devnull, XDG_CACHE_HOME=os.devnull, NUMBA_CACHE_DIR="")
    python("-c", script, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert list(Path("cache").rglob("*find_pairs*.nbi"))


def test_a_cached_kernel_notices_an_edit_to_code_that_it_inlines():
    shutil.copytree(Path(recbole_pd.__file__).parent, "recbole_pd", ignore=shutil.ignore_patterns("__pycache__"))
    script = """
import torch
from recbole_pd.ranking.topk import best_items
print(best_items(torch.tensor([[-9.0, 1.0, 2.0, 3.0]]), 3)[0].tolist())
"""
    assert "[3, 2, 1]" in python("-c", script, NUMBA_CACHE_DIR="cache")
    source = Path("recbole_pd/ranking/scoring.py")
    source.write_text(source.read_text().replace("        return s\n", "        return -abs(s - 1)\n"))
    assert "[1, 2, 3]" in python("-c", script, NUMBA_CACHE_DIR="cache")
