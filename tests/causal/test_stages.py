import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_pd import InputError
from recbole_pd.causal.stages import cut_stages, later_rows


def test_count_stages_are_equal_and_time_stages_are_equally_long():
    times = np.array([0, 1, 2, 3, 4, 100.0])
    assert cut_stages(times, 2, "count").tolist() == [0, 0, 0, 1, 1, 1]
    assert cut_stages(times, 2, "time").tolist() == [0, 0, 0, 0, 0, 1]


def test_seconds_that_float32_would_merge_stay_apart():
    assert cut_stages(1.7e9 + np.arange(4.0), 4, "count", "n_stages").tolist() == [0, 1, 2, 3]


@given(st.lists(st.integers(0, 12), min_size=1, max_size=60), st.integers(1, 15), st.sampled_from(["count", "time"]))
def test_stages_follow_time_keep_ties_and_are_never_empty(times, stages, by):
    times = np.array(times, dtype=float)
    stage = cut_stages(times, stages, by)
    assert (np.diff(stage[np.argsort(times)]) >= 0).all()
    assert all(len(set(stage[times == time])) == 1 for time in times)
    assert np.bincount(stage).all()
    assert by == "time" or stage.max() + 1 == min(stages, len(set(times)))


@pytest.mark.parametrize(("stages", "by", "message"), [(4, "count", "only 3 distinct"), (3, "time", "stage 2 empty")])
def test_a_number_of_stages_that_was_asked_for_must_be_met(stages, by, message):
    with pytest.raises(InputError, match=f"n_stages is {stages}.*{message}"):
        cut_stages(np.array([0, 1, 100.0]), stages, by, "n_stages")


def test_tied_rows_share_an_age():
    assert later_rows(np.array([5, 1, 5, 9])).tolist() == [1.5, 3, 1.5, 0]
