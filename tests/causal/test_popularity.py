import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import jensenshannon

from recbole_pd import InputError
from recbole_pd.causal.forecasts import Trend, decayed_counts
from recbole_pd.causal.popularity import drift, head_items, popularity, popularity_groups, stage_counts

COUNTS = np.array([[4, 2, 0], [0, 1, 2]])


def test_popularity_is_count_over_the_largest_and_absence_is_zero():
    assert popularity(COUNTS).tolist() == [[1, 0.5, 0], [0, 0.5, 1]]


def test_smoothing_reaches_only_released_items():
    assert_allclose(popularity(COUNTS, 1.0), [[1, 0.6, 0], [1 / 3, 2 / 3, 1]])


def test_counts_can_carry_over_into_the_next_stage():
    assert_allclose(popularity(COUNTS, carry=0.25), [[1, 0.5, 0], [0.5, 0.75, 1]])


def test_drift_is_the_jensen_shannon_divergence():
    assert_allclose(drift(COUNTS), [jensenshannon(*COUNTS) ** 2])


def test_groups_hold_equal_shares_of_rows():
    totals = np.array([1, 4, 0, 2, 1])
    assert popularity_groups(totals, 2).tolist() == [1, 0, 1, 1, 1]
    assert head_items(totals, 0.5).tolist() == [False, True, False, True, False]


def test_too_large_a_table_is_refused():
    with pytest.raises(InputError, match="n_stages to 10 or less"):
        stage_counts(np.array([999]), np.array([0]), 10_000_000)


def test_the_three_forecasts():
    trend = Trend(COUNTS, decayed_counts(np.array([0, 1, 1]), np.array([0, 2, 4]), 2, 3), 2, 4)
    assert_allclose(trend.forecast("last", 0), [0, 0.5, 1])
    assert_allclose(trend.forecast("linear", 0.5), [1e-9, 0.5, 1])
    assert_allclose(Trend(np.array([[4, 1], [4, 2]]), trend.decayed, 2, 4).forecast("linear", 0.5), [1, 0.625])
    assert_allclose(trend.forecast("decay", 0), [1, 0.75, 0])


def test_newer_rows_make_a_stage_or_join_the_last():
    trend = Trend(COUNTS, np.array([4.0, 0, 0]), 2, 4)
    later = trend.after(np.array([1, 1, 1, 2]), np.arange(4.0))
    assert later.recent.tolist() == [[0, 1, 2], [0, 3, 1]]
    assert_allclose(later.decayed, [1, 2**-1.5 + 2**-1 + 2**-0.5, 1])
    assert trend.after(np.array([0]), np.zeros(1)).recent.tolist() == [[4, 2, 0], [1, 1, 2]]
