"""For every registered backbone and loss, the trained, evaluated, saved and served scores are the same."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction

import recbole_pd
from recbole_pd import InputError
from recbole_pd.data.batches import Batch
from recbole_pd.models.losses import LOSSES
from recbole_pd.ranking.backbones import BACKBONES
from recbole_pd.ranking.lookup import Lookup
from recbole_pd.serving.fitting import state_of
from tests.support import FORWARD, train, write_atomic

K = 10


def newer_rows(part):
    rows = part.recent
    ids = {"user": part.id2token("user_id", rows.user), "item": part.id2token("item_id", rows.item)}
    return pd.DataFrame(ids | {"time": rows.time, "label": rows.clicked})


def assert_training_made_the_same_vectors(model):
    """A user's last row was trained on the rows before it. Given those alone, ranking must make the same vector."""
    rows, (timelines, ends) = model.data.rows, model.data.timelines(model.seed)
    last = torch.tensor(np.flatnonzero(rows.clicked & (ends == timelines.starts.numpy()[rows.user + 1] - 1)))
    users, items = torch.tensor(rows.user)[last], torch.tensor(rows.item)[last]
    batch = Batch(last, users, torch.zeros_like(users), items[None])
    trained = model.backbone.dots(batch, Lookup(0), model.random)[0]
    earlier = rows[~np.isin(np.arange(len(rows)), last)].timelines(model.n_users, model.seed)[0]
    taste = model.fitted().taste
    torch.testing.assert_close((taste.users(users, earlier) * taste.tables[1][items]).sum(dim=1), trained)


def assert_one_model(trained):
    """Under a forward split, the test rows are ranked knowing newer rows, and the validation rows are not."""
    assert_training_made_the_same_vectors(trained.model)
    served = recbole_pd.Recommender(state_of(trained))
    served.save("model")
    newer = newer_rows(trained.test_data.dataset)
    served.with_history(newer).save("later")
    for loader, recommenders in (
        (trained.valid_data, [served, recbole_pd.load("model")]),
        (trained.test_data, [recbole_pd.load("model").with_history(newer), recbole_pd.load("later")]),
    ):
        evaluated, model = trained.evaluate(loader), trained.model.standing_in_for(loader.dataset)
        scores = model.full_sort_predict(Interaction({"user_id": evaluated.users})).view(len(evaluated.users), -1)
        chances = scores.exp().clamp(max=1) * model.fitted().scorer.log_weight.isfinite()
        shown = chances if model.fitted().is_probability else scores
        names = loader.dataset.id2token("user_id", evaluated.users)
        for recommender in recommenders:
            assert recommender.score(names[0], recommender.items) == pytest.approx(shown[0, 1:], abs=1e-4)
            lists = recommender.recommend(names, K)
            assert lists.item_id.tolist() == loader.dataset.id2token("item_id", evaluated.lists.ravel()).tolist()
            assert lists.score.to_numpy() == pytest.approx(shown.gather(1, evaluated.lists).ravel(), abs=1e-4)


def trained_on(log, model="PDA", **values):
    needs_labels = "loss" in values and LOSSES[values["loss"]].needs_labels
    write_atomic(log.assign(label=(log.index % 4 > 0) * 1) if needs_labels else log)
    return train(model, time_split=FORWARD, history_dropout=0, topk=K, embedding_size=8, **values)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("backbone", BACKBONES)
def test_trained_evaluated_saved_and_served_scores_are_equal(log, backbone, loss):
    assert_one_model(trained_on(log, backbone=backbone, loss=loss, forecast="learned"))


def test_a_fitted_model_is_a_value_that_neither_training_nor_evaluation_changes(log):
    trained = trained_on(log, "PDAPlus")
    model, users = trained.model, torch.arange(1, 20)
    fitted = model.fitted()

    def scores(fitted):
        return fitted.scorer.matrix(fitted.user_vectors(users))

    before, chosen = scores(replace(fitted)), dict(model.chosen)
    trained.evaluate(trained.test_data, intervention="backdoor")
    assert model.fitted() is fitted and model.chosen == chosen
    for other in (fitted.under(intervention_gamma=3.0), fitted.after(trained.test_data.dataset.recent)):
        assert not torch.equal(scores(other), before)
    trained.trainer._train_epoch(trained.train_data, 3)
    assert torch.equal(scores(replace(fitted, taste=replace(fitted.taste))), before)
    assert not torch.equal(scores(model.fitted()), before)
    with pytest.raises(InputError, match="gamma cannot be changed without retraining"):
        model.rank_by(gamma=0.5)


@pytest.mark.parametrize(("backbone", "kept"), [("History", "moments"), ("LightGCN", "exp_avg_sq")])
def test_a_folder_keeps_the_rows_and_the_optimisers_state(log, backbone, kept):
    trained = trained_on(log, backbone=backbone, forecast="decay")
    recbole_pd.Recommender(state_of(trained)).save("model")
    state = recbole_pd.load("model")._state
    expected = trained.trainer.optimizer.state[trained.model.backbone.item_embedding.weight][kept]
    assert expected.any() and torch.equal(state.optimizer[f"backbone.item_embedding.weight.{kept}"], expected)
    assert state.fitted.tally.rows().time.tolist() == trained.model.data.rows.time.tolist()
    weights = [each.under(forecast_half_life=0.3).scorer.log_weight for each in (state.fitted, trained.model.fitted())]
    assert torch.equal(*weights)
