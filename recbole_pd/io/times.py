"""A column of times, as seconds since 1970. A time is read right or refused. One without a zone is taken as UTC."""

import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_pd.errors import InputError
from recbole_pd.io import dates
from recbole_pd.io.table import RawTable, as_numbers, blank_to_null, cast_if_possible, encoded

UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
SERIAL = "serial"  # A spreadsheet's count of days.
EARLIEST = 631_152_000  # 1990. From here to `LATEST`, a number's size gives its unit.
LATEST = max(2**31 - 1, time.time() + 365 * dates.DAY)  # The first is in 2038, and is itself a common placeholder.

PACKED = ("%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
"""Dates of digits alone that cannot be taken for anything else."""

DOUBTFUL = (
    *("%y%m%d", "%d%m%y", "%m%d%y", "%Y%m%d%H", "%y%m%d%H", "%y%m%d%H%M%S"),
    *(date + clock for date in ("%d%m%Y", "%m%d%Y") for clock in ("", "%H%M", "%H%M%S")),
)

_NO_YEAR = r"(?:000[01]|1753|2[2-9]\d\d|[3-9]\d\d\d)"
NO_DATE = rf"^(?:{_NO_YEAR}[-/.]\d\d?[-/.]\d|\w+[-/. ]\w+[-/., ]+{_NO_YEAR}\b|00?[-/.]00?[-/.]0|-?infinity$|(?:0+|-1)$)"
NO_PACKED_DATE = r"^(?:9999|00010101|3112999|1231999|0+$|-1$)"
FORMAT_ADVICE = "say how times are written with --time-format"

type Refuse = Callable[[NDArray, str], None]
"""Stops at the first row that holds one of the distinct values marked true."""


class Times(NamedTuple):
    seconds: NDArray  # NaN for a blank.
    placeholder: NDArray  # Whether the row holds what stands for no time, such as 9999-12-31.
    are_dates: bool  # Or else plain rising numbers.


def read_times(table: RawTable, time_format: str | None = None) -> Times:
    """Return the times of a log, with NaN for each placeholder."""
    seconds, is_placeholder, are_dates = parse_times(table, time_format)
    return _without_placeholders(np.where(is_placeholder, np.nan, seconds), is_placeholder, are_dates)


def parse_times(table: RawTable, time_format: str | None = None) -> Times:
    """Return the times as written. A placeholder that is a valid date, such as 9999-12-31, keeps its value."""
    column = table.columns["time"]
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        seconds = dates.seconds(pd.to_datetime(column.to_pandas(date_as_object=False), utc=True))
        return Times(seconds, np.zeros(len(seconds), dtype=bool), are_dates=True)
    distinct, codes = _to_parse(column, as_written=bool(time_format))

    def refuse(bad: NDArray, problem: str) -> None:
        table.refuse("time", np.r_[bad, False][codes], problem)

    seconds, is_placeholder, are_dates = _read_distinct(distinct, time_format, refuse)
    return Times(np.r_[seconds, np.nan][codes], np.r_[is_placeholder, False][codes], are_dates)


def _to_parse(column: pa.ChunkedArray, as_written: bool) -> tuple[pa.Array, NDArray]:
    """Values without blanks, and each row's position among them. Text is slow to parse, so each comes once."""
    if not as_written and (floats := cast_if_possible(column, pa.float64())) is not None:
        numbers = floats.to_numpy()
        filled = ~np.isnan(numbers)
        return pa.array(numbers[filled]), np.where(filled, filled.cumsum() - 1, -1)
    return encoded(blank_to_null(column))


def holds_dates(cells: list[Any], any_year: bool = False) -> bool:
    """Whether most of these cells could be dates, however they are written: since 1990, unless `any_year` is set."""
    texts = blank_to_null(pa.chunked_array([pa.array([str(cell) for cell in cells], pa.string())])).drop_null()
    numbers = as_numbers(texts)[0]
    readings = [epoch_seconds(numbers), *(_as_packed(numbers, layout) for layout in PACKED)]
    readings += dates.readings(texts.combine_chunks()).values()
    return any(2 * (reading >= (-np.inf if any_year else EARLIEST)).sum() > len(texts) for reading in readings)


def _without_placeholders(seconds: NDArray, is_placeholder: NDArray, are_dates: bool) -> Times:
    """Where most dates are of our own age, the first day of 1970 or before and the far future stand for none."""
    recent = (seconds > dates.DAY) & (seconds < LATEST)
    if are_dates and recent.any() and seconds[recent].max() >= EARLIEST:
        others = np.unique(seconds[~recent & ~np.isnan(seconds)])
        if len(others) <= 3 or len(others) <= len(np.unique(seconds[recent])) / 10:
            is_placeholder = is_placeholder | (~recent & ~np.isnan(seconds))
    return Times(np.where(is_placeholder, np.nan, seconds), is_placeholder, are_dates)


def _read_distinct(values: pa.Array, time_format: str | None, refuse: Refuse) -> Times:
    if time_format and time_format not in (*UNITS, SERIAL):
        return _from_format(values, time_format, refuse)
    if pa.types.is_large_string(values.type) and not time_format and _matches(values, dates.THREE_PARTS).any():
        return _from_dates(values, refuse)
    numbers = as_numbers(pa.chunked_array([values]))[0]
    refuse(~np.isfinite(numbers), f"is not a time. Mend it, or {FORMAT_ADVICE}.")
    if time_format == SERIAL:
        seconds, are_dates = _from_serial(numbers), True
    elif time_format:
        seconds = numbers / UNITS[time_format]
        are_dates = bool(len(seconds) and np.median(seconds) >= EARLIEST)
    else:
        seconds, are_dates = _from_numbers(numbers, refuse)
    return Times(seconds, np.isnan(seconds), are_dates)


def _from_format(values: pa.Array, time_format: str, refuse: Refuse) -> Times:
    texts = values.to_pandas()
    no_date = texts.str.match(NO_DATE)
    if (example := datetime(2000, 1, 1, tzinfo=UTC).strftime(time_format)).isdigit():
        # A column of numbers loses leading zeros, and strptime would take 1022024 for the 10th.
        texts = texts.str.removesuffix(".0").str.zfill(len(example))
        no_date |= texts.str.match(NO_PACKED_DATE)
    try:
        seconds = dates.seconds(pd.to_datetime(texts, format=time_format, utc=True, errors="coerce"))
    except ValueError as error:
        raise InputError(f"--time-format is {time_format!r}, which is no strptime format: {error}") from None
    refuse(np.isnan(seconds) & ~no_date.to_numpy(), f"does not match --time-format {time_format!r}.")
    return Times(seconds, no_date.to_numpy(), are_dates=True)


def _from_dates(texts: pa.Array, refuse: Refuse) -> Times:
    """The one order of year, month and day that fits every date."""
    no_date = _matches(texts, NO_DATE)
    readings = dates.readings(pc.if_else(no_date, None, texts))
    fits = {order: ~np.isnan(seconds) for order, seconds in readings.items()}
    n_fits = np.sum(list(fits.values()), axis=0)
    refuse(
        (n_fits == 0) & ~no_date,
        f"is not a time like the others, or has a zone that is no offset such as +01:00. Mend it, or {FORMAT_ADVICE}.",
    )
    # A date that names its month or starts with a four-digit year needs no help from the others.
    doubtful = _matches(texts, dates.DOUBTFUL_ORDER) & ~no_date
    orders = sorted(readings, key=lambda order: -fits[order][doubtful].sum())
    refuse(doubtful & ~fits[orders[0]], f"does not have the {orders[0]} first, as other dates do. Write them alike.")
    for other in orders[1:]:
        if fits[other][doubtful].all():
            refuse(
                doubtful & (readings[other] != readings[orders[0]]),
                f"could have the {orders[0]} or the {other} first. Say which with --time-format, "
                "such as '%d/%m/%Y %H:%M'.",
            )
    seconds = np.where(doubtful, readings[orders[0]], np.fmax.reduce(list(readings.values())))
    if no_date.any():  # They are parsed apart, as 0000-00-00 would force the slow parser on all dates.
        seconds[no_date] = np.fmax.reduce(list(dates.readings(texts.filter(no_date)).values()))
    return Times(seconds, no_date, are_dates=True)


def _from_numbers(numbers: NDArray, refuse: Refuse) -> tuple[NDArray, bool]:
    """Dates such as 20240131, epoch times, or else plain rising numbers."""
    for layout in PACKED:
        if 2 * np.isfinite(_as_packed(_spread(numbers), layout)).sum() >= max(len(_spread(numbers)), 1):
            seconds = _as_packed(numbers, layout)
            unread = np.isnan(seconds) & (numbers > 0) & ~_starts_with_no_year(numbers, layout)
            refuse(unread, "is not a date like the others. Mend it, or for plain numbers use --time-format s.")
            return seconds, True
    for layout in DOUBTFUL:
        if len(numbers) > 1 and all(
            np.isfinite(_as_packed(part, layout)).all() for part in (_spread(numbers), numbers)
        ):
            refuse(
                numbers > 0, f"could be a date. If so {FORMAT_ADVICE}, such as '{layout}'; if not, use --time-format s."
            )
    if _is_recent(_from_serial(numbers[numbers > 0])).all():
        refuse(numbers > 0, "could be a spreadsheet's date. If so use --time-format serial; if not, --time-format s.")
    seconds = epoch_seconds(numbers)
    if np.isnan(seconds).all():
        return numbers, False
    unit = np.nanmin(numbers / seconds)
    refuse(
        np.isnan(seconds) & (numbers > 0) & (numbers < LATEST * unit),
        "is too small for an epoch time like the others. Mend it, or give the unit: --time-format s, ms, us or ns.",
    )
    return seconds, True


def _matches(texts: pa.Array, pattern: str) -> NDArray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _spread(numbers: NDArray) -> NDArray:
    """A few of the numbers, from all over."""
    return numbers[:: len(numbers) // 100 + 1]


def epoch_seconds(numbers: NDArray) -> NDArray:
    """Each number in the one unit that makes it a time of our own age, or else NaN."""
    scaled = [numbers / unit for unit in UNITS.values()]
    return np.select([_is_recent(seconds) for seconds in scaled], scaled, np.nan)


def _is_recent(seconds: NDArray) -> NDArray:
    return (seconds >= EARLIEST) & (seconds < LATEST)


def _from_serial(days: NDArray) -> NDArray:
    """A spreadsheet counts 25,569 days to the start of 1970, and is exact to about a millisecond."""
    return np.round((days - 25_569) * dates.DAY, 3)


def _width(layout: str) -> int:
    return len(datetime(2000, 1, 1).strftime(layout))


def _as_packed(numbers: NDArray, layout: str) -> NDArray:
    """Numbers whose digits follow `layout`, but for lost leading zeros, as seconds. Any other is NaN."""
    width = _width(layout)
    fits = (numbers > 0) & (numbers < 10**width) & (numbers % 1 == 0)
    if not (fits & (numbers >= 10 ** (width - 2))).any():
        return np.full(len(numbers), np.nan)
    rest = np.where(fits, numbers, 0).astype(np.int64)
    field: dict[str, Any] = defaultdict(int)
    for code in reversed(layout.split("%")[1:]):
        rest, field[code] = np.divmod(rest, 10_000 if code == "Y" else 100)
    year = field["Y"] if "Y" in field else dates.full_year(field["y"])
    seconds = dates.midnight(year, field["m"], field["d"]) + dates.clock(field["H"], field["M"], field["S"])
    return np.where((year >= 1900) & (year < 2100), seconds, np.nan)


def _starts_with_no_year(numbers: NDArray, layout: str) -> NDArray:
    year = numbers // 10 ** (_width(layout) - 4)
    return (year == 1) | ((year >= 2100) & (year <= 9999))
