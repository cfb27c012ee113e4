import threading

import pandas as pd
import pytest
import torch

import recbole_pd
from recbole_pd import experiment
from recbole_pd.models.pd import PDAPlus
from recbole_pd.serving import refitting
from recbole_pd.training.trainer import PDTrainer
from tests.support import clicks

LOG = clicks()
NEWER = LOG[:300].assign(item_id=LOG.item_id[300:600].to_numpy(), timestamp=LOG.timestamp.max() + 1, label=1)


class Own(PDAPlus):
    pass


@pytest.fixture
def threads_that_train(monkeypatch):
    threads, train = set(), experiment.train

    def noted(*arguments):
        threads.add(threading.get_ident())
        return train(*arguments)

    monkeypatch.setattr(experiment, "train", noted)
    return threads


@pytest.mark.parametrize(
    ("log", "values"),
    [
        (LOG, {}),
        (LOG, {"repeatable": True}),
        (LOG, {"model": "PDA", "epochs": 1}),
        (LOG.drop(columns="timestamp"), {}),
        (LOG.assign(label=(LOG.index % 3 > 0) * 1), {"epochs": 1}),
    ],
)
def test_training_ahead_of_validation_changes_nothing(log, values, threads_that_train):
    in_turn = recbole_pd.fit(log, embedding_size=8, **values)
    torch.set_num_threads(2)
    ahead = recbole_pd.fit(log, embedding_size=8, **values)
    assert len(threads_that_train) == torch.get_num_threads() == 2
    assert (ahead.validation, ahead.settings) == (in_turn.validation, in_turn.settings)
    assert list(ahead.validation) == list(in_turn.validation)
    for lists_of in (lambda model: model.recommend(), lambda model: model.update(NEWER).recommend()):
        pd.testing.assert_frame_equal(lists_of(ahead), lists_of(in_turn))


@pytest.mark.parametrize("values", [{"model": "PD", "epochs": 2}, {"model": f"{__name__}:Own"}])
def test_an_open_number_of_epochs_or_a_class_of_ones_own_waits_for_validation(values, threads_that_train):
    torch.set_num_threads(2)
    recbole_pd.fit(LOG, embedding_size=8, **values)
    assert threads_that_train == {threading.get_ident()}


def test_an_interruption_ends_the_training_that_went_ahead(monkeypatch):
    started, steps, step = threading.Event(), [], PDTrainer._step

    def noted(self, batch):
        started.set()
        steps.append(batch)
        return step(self, batch)

    def interrupted(*_):
        started.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(PDTrainer, "_step", noted)
    monkeypatch.setattr(refitting, "choose", interrupted)
    torch.set_num_threads(2)
    with pytest.raises(KeyboardInterrupt):
        recbole_pd.fit(LOG, embedding_size=8, train_batch_size=2)
    assert 0 < sum(map(len, steps)) < len(LOG)
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize(
    ("log", "values"),
    [
        (LOG, {}),
        (LOG, {"eval_step": 0}),
        (LOG, {"model": "PDA", "epochs": 4}),
        (pd.concat([LOG, LOG[::2].assign(timestamp=LOG.timestamp + 300)]), {"repeatable": True}),
        (LOG.assign(label=(LOG.index % 3 > 0) * 1), {"epochs": 2}),
    ],
)
def test_the_validation_that_is_reported_is_that_of_the_final_choices(log, values, monkeypatch):
    first, train = [], experiment.train_to_choose
    monkeypatch.setattr(experiment, "train_to_choose", lambda *given: first.append(train(*given)) or first[0])
    reported = recbole_pd.fit(log, embedding_size=8, **values).validation[values.get("model", "PDAPlus")]
    assert reported == first[0].evaluate(first[0].valid_data).metrics
