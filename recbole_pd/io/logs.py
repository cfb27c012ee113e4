"""A user's own log: which column is which, and which rows count."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_pd.errors import InputError
from recbole_pd.io import conditions
from recbole_pd.io.columns import (
    find_column,
    get_name_if_present,
    list_columns,
    listed,
    plain_name,
    require_columns,
    usual_columns,
)
from recbole_pd.io.ids import as_text, find_id_lists, one_spelling
from recbole_pd.io.reading import Reading, span_of, without_blanks
from recbole_pd.io.sources import Source, read_table
from recbole_pd.io.table import RawTable, as_numbers, blank_to_null, encoded
from recbole_pd.io.time_gaps import find_time_limit, is_outlier_count
from recbole_pd.io.times import Times, holds_dates, read_times

ROLES = ("user", "item", "time", "label", "quantity", "market")
ID_ROLES = ("user", "item", "market")
REPEATS = "repeats of a user and item, which --repeatable=true would count"
TIME_WORDS = re.compile(r"(?i:time|date|when|stamp|[\W_](at|on|ts|dt)$|^day$)|[a-z](At|On)$")
VAGUE_TIMES = ("date", "created", "createdat")  # These may as well be the user's or the item's.
MAX_MISDATED_FRACTION = 0.1  # A gap that more rows follow is a pause.
MAX_PAUSE_FRACTION = 0.5  # So is a gap that is shorter than this fraction of the log before it.
ROUNDED = r"^\d\.\d+E\+\d\d$"


@dataclass(frozen=True)
class Log:
    rows: pd.DataFrame  # user and item as text, and where the log has them, time in seconds, a 0/1 label and market.
    reading: Reading

    def keeping(self, kept: NDArray, reason: str) -> Log:
        """The rows where `kept` is true. The others are counted under `reason`."""
        if kept.all():
            return self
        return Log(self.rows[kept].reset_index(drop=True), self.reading.leaving_out({reason: (~kept).sum()}))

    def clicks(self) -> Log:
        return self.keeping(self.rows["label"].to_numpy() == 1, "labelled 0") if "label" in self.rows else self


@dataclass(frozen=True)
class LogOptions:
    """How to read a log. The first five name columns: unset looks for a usual name, and "" asks for none."""

    user: str | None = None
    item: str | None = None
    time: str | None = None
    label: str | None = None
    quantity: str | None = None
    time_format: str | None = None
    encoding: str | None = None
    where: str | None = None
    columns: str | Sequence[str] | None = None
    market: str | None = None  # A column that has no usual name.
    force: bool | None = None  # Whether to accept times or ids that look wrong. Updates do not inherit it.

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> LogOptions:
        """Removes from `options` those that it takes."""
        return cls(**{key: options.pop(key) for key in vars(cls()) if key in options and key != "market"})

    @property
    def header(self) -> list[str] | None:
        if not self.columns:
            return None
        return [name.strip() for name in (self.columns.split(",") if isinstance(self.columns, str) else self.columns)]

    def get_given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def choose(self, header: list[str], preferred_columns: Mapping[str, str]) -> dict[str, int]:
        """Return each role's column index. Unless an option names it, a role has its preferred or a usual name."""
        names = {role: get_name_if_present(header, preferred_columns.get(role)) for role in ROLES} | self.get_given()
        chosen = require_columns(header, {role: names[role] for role in ROLES[:2]})
        for role in ROLES[2:]:
            if (position := find_column(header, role, names[role])) is not None:
                chosen[role] = position
        if len(set(chosen.values())) < len(chosen):
            raise InputError(f"one column would serve two of {', '.join(chosen)}. {list_columns(header)}")
        hints = {f"{kind}: {header[n]}": n for kind in ("event", "rating") for n in usual_columns(header, kind)}
        hints = {role: n for role, n in hints.items() if n not in chosen.values()}
        return chosen | hints | conditions.named_columns(self.where, header)


def read_log(source: Source, options: LogOptions | None = None) -> Log:
    """The rows that count, and the account of all the others. Repeats of a pair at other times are still there."""
    options = options or LogOptions()
    log = _read_rows(source, options)
    log = log if options.force else _drop_future_rows(log)
    return _drop_label(log) if "label" in log.rows and log.rows["label"].all() else log


def read_batch(source: Source, options: LogOptions, previous: Reading | None) -> Log:
    """Read a continuation of the log that `previous` describes, with its options unless `options` overrides them.

    A user, item or time column may also have a usual name, as the model can check their values.
    """
    if previous is None:
        return _read_rows(source, options)
    stored = {name: value for name, value in previous.options.items() if name not in ROLES[:3] or not value}
    stored = LogOptions(**stored, where=previous.where).get_given()
    inherited = {name: value for name, value in stored.items() if name not in options.get_given()}
    try:
        return _read_rows(source, replace(options, **inherited), previous.columns)
    except InputError as error:
        if not any(inherited.values()):
            raise
        flags = ", ".join(f"--{name.replace('_', '-')} {value!r}" for name, value in inherited.items() if value)
        raise InputError(f"{error} As in `fit`, it was read with {flags}. Give an option as '' to unset it.") from None


def _read_rows(source: Source, options: LogOptions, preferred_columns: Mapping[str, str] | None = None) -> Log:
    preferred_columns = preferred_columns or {}
    choose = partial(options.choose, preferred_columns=preferred_columns)
    table = read_table(source, choose, options.encoding or None, names=options.header)
    columns = {role: table.names[role] for role in ROLES if role in table.names}
    given = replace(options, where=None, force=None, columns=options.header).get_given()
    reading = Reading(table.name, len(table), columns, where=options.where, options=given)
    if table.title_lines:
        reading = reading.noting(f"Lines above the header, which were skipped: {table.title_lines}.")
    _refuse_second_header(table)
    everything, matches = table, np.ones(len(table), dtype=bool)
    if options.where:
        result = conditions.evaluate_condition(table, options.where, options.time_format, "--where")
        matches, null_count = result.is_true, result.is_null.sum()
        counts = {"that fail --where": (~matches).sum() - null_count, result.describe_nulls("--where"): null_count}
        table, reading = table.keeping(matches), reading.leaving_out(counts)
    reading = reading.noting(*_event_notes(table), *_rating_notes(table))

    log = Log(pd.DataFrame({role: _ids(table, role) for role in ID_ROLES if role in columns}), reading)
    times = _times(everything, matches, options.time_format) if "time" in columns else None
    is_time_certain = times and (
        columns["time"] == preferred_columns.get("time")
        or (times.are_dates and plain_name(columns["time"]) not in VAGUE_TIMES)
    )
    if options.time is None and not is_time_certain:
        _refuse_overlooked_dates(table, options.time_format)
    if times:
        log.rows["time"] = times.seconds
    if "label" in columns:
        log = _with_label(log, table)

    returns = _returns(table, log.rows)
    log = log.keeping(~returns, "returns, with a quantity of 0 or less")
    if times:
        log = log.keeping(~times.placeholder[~returns], "with a placeholder for a time, such as 9999-12-31")
    complete, blanks = without_blanks(log.rows, {role: role for role in log.rows})
    log = _without_duplicates(Log(complete, log.reading.leaving_out(blanks)))
    if log.rows.empty:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in log.reading.left_out.items())
        raise InputError(f"{table.name} has no complete row that counts. Left out: {reasons or 'none'}.")
    span = span_of(log.rows["time"].to_numpy(), times.are_dates) if times else None
    return Log(log.rows.astype({role: object for role in ID_ROLES if role in columns}), replace(log.reading, span=span))


def _ids(table: RawTable, role: str) -> pd.Categorical:
    """As a categorical, in which blanks and duplicates are quick to find."""
    distinct, codes = encoded(table.columns[role])
    texts = np.array([as_text(value) for value in distinct.to_pylist()], dtype=object)
    rounded = pc.match_substring_regex(pa.array(texts, pa.string()), ROUNDED).fill_null(False).to_numpy(False)
    problem = "was rounded by a spreadsheet, so it may stand for several ids. Export ids as text."
    table.refuse(role, np.r_[rounded, False][codes], problem)
    problem = "is a list of ids, as are many others in its column. Give each id a row of its own."
    table.refuse(role, np.r_[find_id_lists(texts), False][codes], problem)
    merged, ids = pd.factorize(one_spelling(texts))
    return pd.Categorical.from_codes(np.r_[merged, -1][codes], pd.Index(ids, dtype=object), validate=False)


def _times(table: RawTable, kept: NDArray, time_format: str | None) -> Times:
    """The kept rows' times. The others may settle whether the day comes first, but need not be readable."""
    try:
        times = read_times(table, time_format)
    except InputError:
        if kept.all():
            raise
        return read_times(table.keeping(kept), time_format)
    return Times(times.seconds[kept], times.placeholder[kept], times.are_dates)


def _refuse_second_header(table: RawTable) -> None:
    """Files joined end to end repeat their header, which would be read as a user and an item."""
    if all(table.columns[role].type == pa.string() for role in ("user", "item")):
        user, item = (pc.ends_with(table.columns[role], table.names[role]) for role in ("user", "item"))
        exact = pc.or_(*(pc.equal(table.columns[role], table.names[role]) for role in ("user", "item")))
        again = pc.and_(pc.and_(user, item), exact).fill_null(False).to_numpy()
        table.refuse("user", again, "repeats the header. Remove that line, or give the folder that holds the parts.")


def _hints(table: RawTable, kind: str) -> dict[str, pa.ChunkedArray]:
    """The plain columns whose names say that they hold events or ratings."""
    found = {table.names[role]: column for role, column in table.columns.items() if role.startswith(f"{kind}: ")}
    return {name: column for name, column in found.items() if not pa.types.is_nested(column.type)}


def _event_notes(table: RawTable) -> list[str]:
    """A view, a purchase and a removal are not all likes, so the user must say which count."""
    notes = []
    for name, column in _hints(table, "event").items():
        counts = blank_to_null(column).to_pandas().value_counts()
        kinds = listed([f"{kind!r} ({count:,})" for kind, count in counts.items()])
        if len(counts) > 1 and conditions.PREFIX + name not in table.columns:
            example = ", ".join("'" + kind.replace("'", "''") + "'" for kind in counts.index[:2])
            raise InputError(
                f"{table.name}: the column {name!r} holds several types of event: {kinds}. Say which are likes, as in "
                f'--where "{conditions.quoted(name)} in ({example})".'
            )
        if len(counts):
            notes.append(f"The events in {name!r} that count: {kinds}.")
    return notes


def _rating_notes(table: RawTable) -> list[str]:
    notes = []
    for name, column in _hints(table, "rating").items():
        ratings = pd.Series(as_numbers(column)[0]).dropna()
        if ratings.nunique() > 1 and conditions.PREFIX + name not in table.columns and "label" not in table.columns:
            high = ratings.min() + 0.75 * (ratings.max() - ratings.min())
            notes.append(
                f"Every rating from {ratings.min():g} to {ratings.max():g} counts as a like. To keep only the high "
                f'ones, add --where "{conditions.quoted(name)} >= {ratings[ratings >= high].min():g}".'
            )
    return notes


def _refuse_overlooked_dates(table: RawTable, time_format: str | None) -> None:
    """For a log whose time column is in doubt: it has none, or one that is no sure choice."""
    used = {table.names[role] for role in ROLES if role in table.names}
    spare = {n: name for n, name in enumerate(table.header) if name not in used}
    rows = table.first_rows() if spare else []
    dated = [name for n, name in spare.items() if holds_dates([row[n] for row in rows if n < len(row)])]
    if "time" in table.names:
        if dated:
            raise InputError(
                f"{table.name}: {table.names['time']!r} and {dated[0]!r} could each be the time. Name one with --time."
            )
    elif (likely := dated or [name for name in spare.values() if TIME_WORDS.search(name)]) or time_format:
        guess = f", though {likely[0]!r} may be one" if likely else ""
        raise InputError(
            f"{table.name}: found no time column{guess}. {list_columns(table.header)} "
            "Name it with --time, or use --time '' for none."
        )


def _with_label(log: Log, table: RawTable) -> Log:
    ignore = "To ignore that column, use --label ''."
    label = table.numbers("label", f" A label is 0 or 1, true or false, or yes or no. {ignore}")
    blank = np.isnan(label)
    values = np.unique(label[~blank])
    if len(values) == 1 and blank.any():
        table.refuse(
            "label", blank, f"is blank, and all others are {values[0]:g}. Fill in what a blank means. {ignore}"
        )
    if len(values) <= 1 and not np.isin(values, (0, 1)).any():
        return _drop_label(log)
    table.refuse("label", ~blank & ~np.isin(label, (0, 1)), f"must be 0 or 1. {ignore}")
    return Log(log.rows.assign(label=label), log.reading)


def _drop_label(log: Log) -> Log:
    columns = dict(log.reading.columns)
    note = f"The column {columns.pop('label')!r} does not vary, so it is no label, and every row counts as a like."
    return Log(log.rows.drop(columns="label", errors="ignore"), replace(log.reading, columns=columns).noting(note))


def _drop_future_rows(log: Log) -> Log:
    """Drop a few rows that are dated far ahead. More may follow a real pause, so after a long one the user decides."""
    if "time" not in log.rows:
        return log
    times, has_dates = np.sort(log.rows["time"].to_numpy()), log.reading.has_dates
    time_limit = find_time_limit(times, times[int(len(times) * (1 - MAX_MISDATED_FRACTION))])
    if not len(future_times := times[times > time_limit]):
        return log
    span = span_of(times[times <= time_limit], has_dates)
    if is_outlier_count(len(future_times), len(times)):
        log = log.keeping(log.rows["time"].to_numpy() <= time_limit, "dated far ahead of the others")
        return replace(log, reading=replace(log.reading, span=span))
    if future_times[0] - time_limit < MAX_PAUSE_FRACTION * (time_limit - times[0]):
        return log
    raise InputError(
        f"{log.reading.source}: {len(future_times):,} rows are dated far ahead of the others, from "
        f"{span_of(future_times, has_dates)[0]} on, with no row since {span[1]}. If they are misdated, correct them or "
        "drop them with --where. If the log really paused, give --force."
    )


def _returns(table: RawTable, rows: pd.DataFrame) -> NDArray:
    """Whether each row has a quantity of 0 or less. An impression that was not clicked rightly has none."""
    if "quantity" not in table.columns:
        return np.zeros(len(rows), dtype=bool)
    # Only the sign matters, which spares us the many ways to write 1,200.5. Accounts write −1 as (1) or 1-.
    distinct, codes = encoded(table.columns["quantity"])
    written = blank_to_null(pa.chunked_array([distinct])).to_pandas()
    no_number, is_return = (
        np.r_[written.str.contains(pattern, na=False), False][codes] for pattern in (r"^\D*$", r"^[-−(]|-$|^[^1-9]*$")
    )
    table.refuse("quantity", no_number, "is not a number. Mend it, or ignore that column with --quantity ''.")
    return is_return & (rows["label"].to_numpy() != 0 if "label" in rows else True)


def _without_duplicates(log: Log) -> Log:
    """Rows that agree in every role count once, unless they are impressions that the times cannot tell apart."""
    duplicate = log.rows.duplicated().to_numpy()
    if "label" in log.rows and duplicate.any() and log.rows[~duplicate].drop(columns="label").duplicated().any():
        note = "Identical impressions all count: some differ in their label alone, so the times cannot tell them apart."
        return replace(log, reading=log.reading.noting(note))
    return log.keeping(~duplicate, "exact duplicates")
