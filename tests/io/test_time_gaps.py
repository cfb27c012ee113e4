import numpy as np
import pandas as pd
import pytest

from recbole_pd import InputError
from recbole_pd.io.logs import LogOptions, read_log
from recbole_pd.io.time_gaps import find_time_limit

DAY = 86_400
TIMES = 1_700_000_000 + np.sort(np.random.default_rng(0).random(5000)) * 60 * DAY


def build_log(times):
    return pd.DataFrame({"user": range(len(times)), "item": "a", "time": times})


@pytest.mark.parametrize(
    "times",
    [
        TIMES // (30 * DAY),
        TIMES[TIMES // DAY % 7 < 5],
        np.r_[TIMES[TIMES % DAY < 8 * 3600][:135], TIMES[-1] - 52 * DAY],
        np.r_[TIMES[:50], TIMES[-1]],
    ],
    ids=["months", "weekends", "first weekend", "few rows"],
)
def test_regular_gaps_are_not_abnormal(times):
    assert find_time_limit(np.sort(times), np.median(times)) == np.inf


def test_a_few_rows_far_ahead_are_dropped_and_counted():
    log = read_log(build_log(np.r_[TIMES, TIMES[:2] + 365 * DAY, TIMES[0] + 3650 * DAY]))
    assert log.rows["time"].max() == TIMES[-1] and log.reading.span[1].startswith("2024-01-13")
    assert log.reading.left_out == {"dated far ahead of the others": 3}


def test_many_rows_far_ahead_need_a_decision():
    log = build_log(np.r_[TIMES, TIMES[-100:] + 365 * DAY])
    with pytest.raises(InputError, match="100 rows are dated far ahead of the others, from 2025-01.*--force"):
        read_log(log, LogOptions(where="time > 0"))
    assert len(read_log(log, LogOptions(force=True)).rows) == len(log)
    assert len(read_log(build_log(np.r_[TIMES, TIMES[-100:] + 20 * DAY])).rows) == len(log)
