import numpy as np
import pandas as pd
import pytest

import recbole_pd
from recbole_pd.causal.simulator import World, simulate
from tests.support import command

SMALL = {"users": 60, "items": 40, "stages": 6, "impressions": 120_000}


def test_random_exposure_shows_the_true_effect_and_the_log_overstates_it():
    drawn = simulate(World(**SMALL))
    assert drawn.random_test.label.mean() == pytest.approx(drawn.effect.mean(), abs=0.01)
    assert drawn.log.label.mean() > drawn.effect[drawn.log.user, drawn.log.item].mean() + 0.02


def test_only_personalised_exposure_depends_on_the_user():
    def gain(**changes):
        drawn = simulate(World(**SMALL, gamma=0, **changes))
        return drawn.log.label.mean() - drawn.effect.mean(axis=0)[drawn.log.item].mean()

    assert abs(gain()) < 0.005 < 0.1 < gain(personalised=1.0)


def estimate(world, **settings):
    """The learned γ, and the mean absolute per-item bias of the backdoor estimate."""
    drawn = simulate(world)
    model = recbole_pd.fit(pd.DataFrame(vars(drawn.log)), **settings)
    users, items = np.divmod(np.arange(drawn.effect.size), world.items)
    error = model.score(users, items, "backdoor").reshape(drawn.effect.shape) - drawn.effect
    return model.gamma, np.abs(error.mean(axis=0)).mean()


def test_the_backdoor_estimate_recovers_gamma_and_removes_most_of_the_bias():
    (gamma, bias), (fixed, naive_bias) = estimate(World(**SMALL)), estimate(World(**SMALL), gamma=0)
    assert gamma == pytest.approx(0.3, abs=0.04)
    assert fixed == 0
    assert bias < naive_bias / 3


def test_without_conformity_there_is_nothing_to_adjust():
    (gamma, bias), (_, naive_bias) = (estimate(World(**SMALL, gamma=0), **fixed) for fixed in ({}, {"gamma": 0}))
    assert gamma < 0.02
    assert bias == pytest.approx(naive_bias, abs=0.004)


@pytest.mark.parametrize(
    ("flags", "metric"), [([], "logloss"), (["--clicks-only", "--conformity=threshold"], "recall@10")]
)
def test_the_written_dataset_runs_under_every_intervention(flags, metric):
    command("simulate", "--out=world", "--users=40", "--items=200", "--impressions=8000", *flags)
    assert len(pd.read_csv("world/truth.csv")) == 40 * 200
    output = command("run", "--config_files=world/config.yaml", "--epochs=2")
    assert all(text in output for text in (metric, "PD: backdoor", "PD: observed", "PD: deconfounded", "PD: forecast"))


def test_an_impossible_world_is_refused():
    assert "gamma must be at least 0, got -1" in command("simulate", "--out=world", "--gamma=-1", fails=True)


def test_rank_bands_learn_a_step_that_no_power_fits():
    world = World(**SMALL, conformity="threshold")
    assert estimate(world)[1] < estimate(world, rank_bands=0)[1] / 2
