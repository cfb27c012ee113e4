import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction

from recbole_pd.data.batches import Batch, Shared
from recbole_pd.data.rows import Rows
from recbole_pd.ranking.history import window
from recbole_pd.ranking.lookup import Lookup
from recbole_pd.ranking.scoring import Scorer
from tests.support import FORWARD, train, untrained, write_atomic


def tiny(model="PD", label=None, **values):
    """Users a to d and items x, y, z have ids from 1. Stage 0 counts the items [4, 1, 0], and stage 1 [0, 1, 2]."""
    rows = ["a x 1", "b x 1", "c x 1", "d x 1", "b y 1", "c y 2", "a z 2", "d z 2"]
    frame = pd.DataFrame(map(str.split, rows), columns=["user_id", "item_id", "timestamp"])
    write_atomic(frame if label is None else frame.assign(label=label), part="all")
    all_rows = {"benchmark_filename": ["all"] * 2, "repeatable": True, "topk": 1, "valid_metric": "Hit@1"}
    return untrained(model, n_stages=2, embedding_size=2, **all_rows, **values)[0].model


def batch(*items, stage=0, row=0, shared=None):
    return Batch(torch.tensor([row]), torch.tensor([1]), torch.tensor([stage]), torch.tensor(items)[:, None], shared)


def with_vectors(model):
    """User a's dot products with x, y and z are 1, −1 and 0.5."""
    model.backbone.user_embedding.weight.data[1] = torch.tensor([1.0, 2.0])
    model.backbone.item_embedding.weight.data[1:] = torch.tensor([[1.0, 0.0], [1.0, -1.0], [0.5, 0.0]])
    return model


def test_loss_and_gradients_match_a_hand_worked_example(scratch):
    model = with_vectors(tiny(gamma=0.5, reg_weight=0.1))
    loss = model.batch_loss(batch(1, 2))
    loss.backward()
    # The positive scores (1 + 1) · 1^0.5, and the negative e^−1 · (1/4)^0.5.
    negative = math.exp(-1) / 2
    slope = 1 / (1 + math.exp(2 - negative))
    assert loss.item() == pytest.approx(math.log(1 + math.exp(negative - 2)) + 0.05 * (5 + 1 + 2))
    user, positive, other = np.array([1, 2]), np.array([1, 0]), np.array([1, -1])
    items = model.backbone.item_embedding.weight.grad.numpy()
    assert model.backbone.user_embedding.weight.grad[1].numpy() == pytest.approx(
        slope * (negative * other - positive) + 0.1 * user, rel=1e-5
    )
    assert items[1] == pytest.approx(-slope * user + 0.1 * positive, rel=1e-5)
    assert items[2] == pytest.approx(slope * negative * user + 0.1 * other, rel=1e-5)


def test_an_item_absent_from_the_positives_stage_is_not_pushed_down():
    model = with_vectors(tiny(reg_weight=0))
    model.batch_loss(batch(1, 3)).backward()
    assert not model.backbone.item_embedding.weight.grad[3].any()


def test_gamma_zero_removes_popularity_even_for_absent_items():
    model = with_vectors(tiny(gamma=0, reg_weight=0))
    for stage in (0, 1):
        assert model.batch_loss(batch(1, 3, stage=stage)).item() == pytest.approx(math.log(1 + math.exp(1.5 - 2)))


def test_the_softmax_corrects_for_sampling_and_skips_the_users_own_items():
    model = with_vectors(tiny(loss="softmax", gamma=0.5, reg_weight=0))
    loss = model.batch_loss(batch(1, shared=Shared(torch.tensor([[1, 2]]), torch.tensor([[1, 0.2]]).log())))
    assert loss.item() == pytest.approx(-math.log(math.e / (math.e + math.exp(-1) * 0.25**0.5 / 0.2)))


def test_each_row_of_a_run_meets_its_teams_negatives_from_the_history_before_the_run(toy):
    trained = train("PDAPlus", n_stages=1, epochs=1, train_batch_size=2048, popularity_sampler={"shared": 7})
    model, drawn = trained.model, next(trained.train_data.batches.epoch(0))
    together = model.row_losses(drawn, Lookup(0.0))
    members = -(-len(drawn.runs.firsts) // len(drawn.shared.items))
    assert len(drawn.shared.items) > 1 and len(drawn.runs.firsts) < len(drawn) / 2
    for row in range(0, len(drawn), 37):
        team = [drawn.runs.of_rows[row].item() // members]
        alone = replace(drawn[row : row + 1], shared=Shared(drawn.shared.items[team], drawn.shared.log_q[team]))
        assert model.row_losses(alone, Lookup(0.0)).item() == pytest.approx(together[row].item(), abs=1e-5)


def test_the_pointwise_loss_counts_impressions_and_learns_gamma():
    model = with_vectors(tiny(label=[1, 0, 0, 0, 0, 1, 1, 0], loss="pointwise", gamma=0.5, reg_weight=0, rank_bands=0))
    model.item_bias.weight.data[:] = 0
    p = 0.25**0.5 / (1 + math.e)
    assert model.batch_loss(batch(2, row=1)).item() == pytest.approx(-math.log(1 - p))
    loss = model.batch_loss(batch(2, row=0))
    loss.backward()
    assert loss.item() == pytest.approx(-math.log(p))
    assert model.signed_gamma.weight.grad.item() == pytest.approx(-math.log(0.25))


def test_a_sure_click_that_did_not_happen_has_a_finite_gradient():
    model = tiny(label=[0, 0, 0, 0, 0, 1, 1, 0], loss="pointwise")
    model.item_bias.weight.data[:] = 200
    model.batch_loss(batch(1)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_pda_ranks_by_match_times_forecast():
    model = with_vectors(tiny("PDA", forecast="last", gamma=0.5))
    x, y, z = model.full_sort_predict(Interaction({"user_id": torch.tensor([1])}))[1:].tolist()
    assert [math.exp(y), math.exp(z)] == pytest.approx([math.exp(-1) * 0.5**0.5, 1.5])
    assert x < y


@pytest.mark.parametrize("match", ["exp", "elu", "sigmoid", "softplus"])
def test_order_survives_saturation_and_zero_weights_come_last_by_match(match):
    items = torch.tensor([0, 30, 20, -200, -300, 90, -5.0])[:, None]
    scores = Scorer.of(items, match, np.array([0, 1, 1, 1, 1, 0, 0.0])).matrix(torch.ones(1, 1))[0, 1:]
    assert (scores.diff() < 0).all()


def test_lightgcn_averages_its_layers():
    backbone = tiny(backbone="LightGCN", n_layers=1).backbone
    own, items = backbone.user_embedding.weight, backbone.item_embedding.weight
    # User a has two items: x, which four users have, and z, which two have.
    assert torch.allclose(backbone.vectors()[0][1], (own[1] + items[1] / 8**0.5 + items[3] / 2) / 2)


def test_lightgcn_has_the_values_and_gradients_of_dense_matrix_powers():
    backbone = tiny(backbone="LightGCN", n_layers=3).backbone
    free = [backbone.user_embedding.weight, backbone.item_embedding.weight]
    graph = backbone.graph.rows.sum_of(torch.eye(sum(map(len, free))))
    expected = sum(graph.matrix_power(n) for n in range(4)) @ torch.cat(free) / 4
    found = torch.cat(backbone.vectors())
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.exp().sum(), free) for each in (found, expected)))


def test_a_history_holds_only_earlier_clicks_of_its_own_user():
    random = np.random.default_rng(0)
    rows = Rows(random.integers(1, 6, 80), np.arange(80), random.integers(9, size=80), random.random(80) < 0.8)
    timelines, before = rows.timelines(6, seed=1)
    found = window(timelines, torch.tensor(rows.user), torch.tensor(before), 80)
    for row in range(80):
        held, own = found.items[found.owners == row].numpy(), (rows.user == rows.user[row]) & rows.clicked
        assert (
            set(rows.item[own & (rows.time < rows.time[row])])
            <= set(held)
            <= set(rows.item[own & (rows.time <= rows.time[row])]) - {row}
        )
        assert (np.diff(rows.time[held]) <= 0).all()


def test_results_ignore_the_files_order_within_a_timestamp(log):
    def result(frame):
        write_atomic(frame)
        trained = train("PDAPlus", time_split=FORWARD)
        return trained.evaluate(trained.test_data).metrics, trained.model.fitted().user_vectors(
            torch.arange(120)
        ).tolist()

    assert result(log) == result(log.sample(frac=1, random_state=1))


def test_a_random_split_gives_the_forecast_a_longer_memory(toy):
    by_time, at_random = (
        train("PDAPlus", forecast="auto", epochs=8, valid_metric="NDCG@10", **split).model.chosen
        for split in ({"time_split": FORWARD}, {})
    )
    assert by_time["forecast"] == at_random["forecast"] == "decay"
    assert by_time["forecast_half_life"] < 0.2
    assert at_random["forecast_half_life"] > 2 * by_time["forecast_half_life"]


def test_the_penalty_counts_each_vector_that_a_batch_reads():
    table, lookup = with_vectors(tiny()).backbone.user_embedding, Lookup(2.0)
    lookup.rows(table, torch.tensor([1, 1]))
    assert lookup.penalty.item() == 10
