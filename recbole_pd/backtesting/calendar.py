"""When a backtest starts, and when its lists are made anew."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_pd.errors import InputError
from recbole_pd.io.reading import span_of
from recbole_pd.settings import as_moment

PERIODS, MOST_PERIODS = 10, 1000
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class Calendar:
    starts: NDArray  # [period] Those with no row are left out.
    parts: list[NDArray]  # Each period's rows.
    has_dates: bool
    period_length: float

    @classmethod
    def of(cls, time: NDArray, start: Any, every: Any, has_dates: bool) -> Calendar:
        """`time` is sorted. A row at the start of a period belongs to it."""
        first = time[len(time) * 9 // 10] if start is None else parse_time("--from", start, has_dates)
        if not time[0] < first <= time[-1]:
            earliest, latest = span_of(time, has_dates)
            asked = "The last tenth of the rows" if start is None else f"--from {start}"
            raise InputError(f"{asked} must leave rows before it and after it. They run from {earliest} to {latest}.")
        rows = np.flatnonzero(time >= first)
        length = _compute_period_length(np.r_[first, time[rows]]) if every is None else _duration(every, has_dates)
        numbers, firsts = np.unique((time[rows] - first) // length, return_index=True)
        if len(numbers) > MOST_PERIODS:
            raise InputError(f"--every {every} makes {len(numbers):,} periods, over {MOST_PERIODS:,}. Lengthen it.")
        return cls(first + numbers * length, np.split(rows, firsts[1:]), has_dates, length)

    @property
    def labels(self) -> Any:
        return pd.to_datetime(self.starts.round(), unit="s") if self.has_dates else self.starts


def _compute_period_length(times: NDArray) -> float:
    """Return a tenth of the span of `times`, not counting a gap that takes up most of it."""
    span, longest_gap = times[-1] - times[0], np.diff(times).max()
    return (span - longest_gap if span / 2 < longest_gap < span else span) / PERIODS * (1 + 1e-9) or 1


def parse_time(option: str, value: Any, has_dates: bool) -> float:
    try:
        return datetime.fromisoformat(as_moment(str(value))).timestamp() if has_dates else float(value)
    except ValueError, TypeError:
        expected = "a date such as 2024-01-15" if has_dates else "a number, as the log's times are"
        raise InputError(f"{option} must be {expected}, got {value!r}") from None


def _duration(every: Any, has_dates: bool) -> float:
    text = f"{every.total_seconds()}s" if isinstance(every, timedelta) else str(every)
    found = re.fullmatch(r"(\d+\.?\d*) ?([a-z]*)", text.strip().lower())
    units = SECONDS if has_dates else {"": 1}
    if not found or found[2] not in units or not float(found[1]):
        wanted = f"such as 7d, in one of {', '.join(SECONDS)}" if has_dates else "a number, as the log's times are"
        raise InputError(f"--every must be above 0, and {wanted}, got {every!r}")
    return float(found[1]) * units[found[2]]
