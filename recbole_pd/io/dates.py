"""Dates written as text, such as 2024-01-15T10:00:00Z, 1/15/24 10:00 AM or Mon, 15 Jan 2024."""

from collections.abc import Callable
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_pd.io.table import cast_if_possible

DAY = 86_400
_WEEKDAY = r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
THREE_PARTS = _WEEKDAY + r"\w+[-/. ]+\w+[-/., ]+\d"
DOUBTFUL_ORDER = _WEEKDAY + r"\d\d?[-/. ]+\d\d?[-/., ]+\d"
DATE = _WEEKDAY + (
    r"(?P<first>\d{1,4}|[a-z]{3,9})[-/. ]+(?P<second>\d\d?|[a-z]{3,9})[-/., ]+(?P<third>\d{1,4})"
    r"(?:[T ,_]+(?P<hour>\d\d?)(?::(?P<minute>\d\d))?(?::(?P<seconds>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m\b)?)?"
    r" ?(?P<zone>(?:[-+a-z].*)?)$"
)
OFFSET = r"(?i)^(?:z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?)?(?: utc| gmt)?$"
MONTHS = "january february march april may june july august september october november december"
MONTH_OF_NAME = {name[:size]: n for n, name in enumerate(MONTHS.split(), 1) for size in (3, 4, len(name))}
ORDERS = {
    "year": ("first", "second", "third"),
    "day": ("third", "second", "first"),
    "month": ("third", "first", "second"),
}
"""For what may be written first: which parts are then the year, the month and the day."""


def readings(texts: pa.Array) -> dict[str, NDArray]:
    """For each of `ORDERS`, the texts as seconds since 1970, with NaN where that reading gives no time."""
    for zone in (None, "UTC"):  # ISO 8601 is by far the commonest, and Arrow reads it many times as fast.
        if (iso := cast_if_possible(texts, pa.timestamp("us", zone))) is not None:
            return {"year": iso.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6}
    matched = pc.extract_regex(texts, DATE)
    parts = {
        field.name: part.dictionary_encode().to_pandas()
        for field, part in zip(matched.type, matched.flatten(), strict=True)
    }
    time_of_day = _time_of_day(parts)
    named_month = _each(parts["second"], lambda text: text.str.isalpha()) == 1
    found = {}
    for order, (year, month, day) in ORDERS.items():
        local = midnight(_each(parts[year], _year), _each(parts[month], _month), _each(parts[day], _day)) + time_of_day
        if order == "year":  # 31 Jan 24 is never in 2031.
            local[named_month & (_each(parts[year], lambda text: text.str.len()) < 4)] = np.nan
        found[order] = _to_utc(local, parts["zone"])
    return found


def _each(part: pd.Series, read: Callable[[pd.Series], pd.Series]) -> NDArray:
    """`read` applied to a categorical's few distinct values."""
    values = read(pd.Series(part.cat.categories, dtype=object))
    return np.r_[np.asarray(values, dtype=float), np.nan][part.cat.codes]


def _number(text: pd.Series) -> pd.Series:
    return pd.to_numeric(text.where(text.str.match(r"\d")), errors="coerce").astype(float)


def _year(text: pd.Series) -> pd.Series:
    number, digits = _number(text).to_numpy(), text.str.len()
    return pd.Series(np.select([digits == 4, digits == 2], [number, full_year(number)], np.nan))


def full_year(two_digits: NDArray) -> NDArray:
    """From 1969 to 2068, as for strptime."""
    return 1969 + (two_digits - 69) % 100


def _month(text: pd.Series) -> pd.Series:
    return _day(text).fillna(text.str.lower().map(MONTH_OF_NAME))


def _day(text: pd.Series) -> pd.Series:
    return _number(text).where(text.str.len() <= 2)


def midnight(year: NDArray, month: NDArray, day: NDArray) -> NDArray:
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, end = ((months + np.timedelta64(n, "M")).astype("datetime64[D]").astype(np.int64) for n in (0, 1))
    exists = ~np.isnan(year) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, (start + day - 1) * DAY, np.nan)


def clock(hour: NDArray, minute: NDArray, second: NDArray) -> NDArray:
    """Seconds since midnight."""
    return np.where((hour < 24) & (minute < 60) & (second < 61), 3600 * hour + 60 * minute + second, np.nan)


def _time_of_day(parts: dict[str, pd.Series]) -> NDArray:
    hour, minute, second = (np.nan_to_num(_each(parts[name], _number)) for name in ("hour", "minute", "seconds"))
    half = _each(parts["half"], lambda text: text.str.lower().map({"am": 0, "pm": 12}))
    return clock(np.select([np.isnan(half), hour <= 12], [hour, hour % 12 + half], np.nan), minute, second)


def _offset(zone: pd.Series) -> pd.Series:
    """Seconds ahead of UTC. An abbreviation has none: BST is in Britain, Bangladesh or Bougainville."""
    sign, hours, minutes = (column for _, column in zone.str.extract(OFFSET).items())
    size = 3600 * pd.to_numeric(hours).fillna(0) + 60 * pd.to_numeric(minutes).fillna(0)
    return size.where(sign != "-", -size).where(zone.str.match(OFFSET) & (size <= 14 * 3600))


def _to_utc(local: NDArray, zone: pd.Series) -> NDArray:
    times = local - _each(zone, _offset)
    for place in (name for name in zone.cat.categories if "/" in name and name in available_timezones()):
        there = (zone == place).to_numpy()
        clocks = pd.to_datetime(local[there], unit="s", errors="coerce")
        times[there] = seconds(pd.Series(clocks.tz_localize(place, ambiguous="NaT", nonexistent="NaT")))
    return times


def seconds(times: pd.Series) -> NDArray:
    """Since 1970, for times that have a zone."""
    return (times.dt.tz_convert(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
