from itertools import product

import numpy as np
from numpy.testing import assert_allclose

from recbole_pd.causal.interventions import Confounder, impose

COUNTS = np.array([[8, 2, 0], [1, 4, 2], [5, 5, 10]])
MATCH = np.array([[0.9, 0.2, 0.5], [0.1, 0.7, 0.3]])
GAMMA = 0.4


def confounder(gamma=GAMMA, is_probability=True):
    return Confounder(COUNTS, gamma, 0.0, 0.0, is_probability)


def enumerate_world(exposure):
    """P(C=1 | u, i) from the joint distribution of Z, U, I and C, where `exposure[z, i]` is P(I=i | z)."""
    joint = np.zeros((2, 3, 2))
    for z, u, i, c in product(range(3), range(2), range(3), range(2)):
        click = MATCH[u, i] * (COUNTS[z, i] / COUNTS[z].max()) ** GAMMA
        joint[u, i, c] += COUNTS[z].sum() / COUNTS.sum() * 0.5 * exposure[z, i] * (click if c else 1 - click)
    return joint[..., 1] / joint.sum(axis=-1)


EXPOSURE = COUNTS / COUNTS.sum(axis=1, keepdims=True)


def test_backdoor_is_the_click_rate_in_a_world_where_exposure_ignores_popularity():
    assert_allclose(MATCH * confounder().weights("backdoor"), enumerate_world(np.full((3, 3), 1 / 3)))


def test_observed_is_the_click_rate_in_the_world_as_logged():
    assert_allclose(MATCH * confounder().weights("observed"), enumerate_world(EXPOSURE))


def test_the_two_differ_exactly_by_the_exposure_term():
    prior = COUNTS.sum(axis=1, keepdims=True) / COUNTS.sum()
    terms = prior * (COUNTS / COUNTS.max(axis=1, keepdims=True)) ** GAMMA
    assert_allclose(confounder().weights("backdoor"), terms.sum(axis=0))
    assert_allclose(confounder().weights("observed"), (terms * EXPOSURE / (prior * EXPOSURE).sum(axis=0)).sum(axis=0))


def test_deconfounded_keeps_its_constant_only_in_a_probability():
    assert_allclose(confounder().weights("deconfounded"), [confounder().weights("backdoor").mean()] * 3)
    assert confounder(is_probability=False).weights("deconfounded").tolist() == [1, 1, 1]


def test_gamma_zero_weighs_even_absent_items_by_one():
    for name in ("deconfounded", "backdoor", "observed"):
        assert_allclose(confounder(gamma=0.0).weights(name), 1)


def test_an_imposed_popularity_is_scaled_if_it_is_counts_and_raised_to_its_own_power():
    assert_allclose(impose(np.array([0.5, 0.1, 0]), 2), [0.25, 0.01, 0])
    assert_allclose(impose(np.array([50, 10, 0]), 2), [1, 0.04, 0])
