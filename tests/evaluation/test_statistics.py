import numpy as np
import pytest
from scipy import stats

from recbole_pd.evaluation.statistics import against, cluster_by_user, half_width, holm, paired_p, winner


def recalls(random, shifts, users=300):
    """Sparse per-user values that share each user's ease, as recalls do."""
    ease = random.random(users) * 0.3
    return {name: random.binomial(3, ease + shift) / 3 for name, shift in shifts.items()}


def test_the_test_and_the_correction_match_references():
    first, second = recalls(np.random.default_rng(0), {"a": 0, "b": 0.02}).values()
    assert paired_p(first, second) == pytest.approx(stats.ttest_rel(first, second).pvalue)
    assert paired_p(first, first) == 1
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03}) == pytest.approx({"a": 0.03, "b": 0.06, "c": 0.06})


def test_the_sign_points_the_right_way_and_only_a_clear_best_wins():
    values = recalls(np.random.default_rng(0), {"low": 0, "middle": 0.2, "high": 0.4})
    assert {name: sign for name, (sign, _) in against(values, "middle").items()} == {"low": -1, "high": 1}
    assert winner(values) == "high"
    assert winner(values | {"twin": values["high"][::-1]}) is None


def test_equal_models_are_called_different_at_most_one_time_in_twenty():
    random, equal = np.random.default_rng(0), dict.fromkeys("abcdef", 0)
    alarms = [any(sign for sign, _ in against(recalls(random, equal), "a").values()) for _ in range(1000)]
    assert 0.02 < np.mean(alarms) < 0.065


def test_intervals_cover_the_truth_nineteen_times_in_twenty():
    samples = (recalls(np.random.default_rng(seed), {"a": 0})["a"] for seed in range(1000))
    assert np.mean([abs(values.mean() - 0.15) < half_width(values) for values in samples]) == pytest.approx(
        0.95, abs=0.02
    )


def test_copies_of_a_users_list_do_not_narrow_the_interval():
    values = np.random.default_rng(0).random(30)
    clustered = cluster_by_user(np.repeat(values, 5), np.repeat(np.arange(30), 5))
    assert clustered == pytest.approx(values)
