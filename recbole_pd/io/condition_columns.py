"""Converting a column to the type in which a condition compares it, whatever the format of its table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_pd.io.condition_syntax import Usage
from recbole_pd.io.ids import as_text, bare
from recbole_pd.io.table import RawTable, as_numbers, blank_to_null, cast_if_possible, encoded
from recbole_pd.io.times import holds_dates, parse_times

TIMESTAMP = pa.timestamp("us", "UTC")  # DuckDB ignores a literal's offset unless the column has a time zone.
FORMATTED_NUMBER = r"^[-−+(\p{Sc}\pZ]*[.,]?\d[\d.,'’\pZ]*[-)%\p{Sc}\pZ]*$"
SAMPLE_SIZE = 100


def convert_column(table: RawTable, role: str, usage: Usage, is_id: bool, time_format: str | None) -> pa.ChunkedArray:
    """Return the column of `role` in the type that `usage` needs. NaN and empty text become null."""
    column = table.columns[role]
    if pa.types.is_nested(column.type):
        return column
    if usage is Usage.TEXT or (is_id and usage is Usage.KEY):
        return _convert_to_text(column, usage)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return column.cast(TIMESTAMP, safe=False)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _normalize_numbers(column)
    if column.type not in (pa.string(), pa.large_string()):
        return column
    return _parse_text(table, role, usage, time_format)


def _convert_to_text(column: pa.ChunkedArray, usage: Usage) -> pa.ChunkedArray:
    values, codes = encoded(column)
    texts = [as_text(value) for value in values.to_pylist()]
    texts = [text and bare(text) for text in texts] if usage is Usage.KEY else texts
    return pa.chunked_array([pa.array(texts, pa.large_string()).take(pa.array(codes, mask=codes < 0))])


def _normalize_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers become int64, so that `//` and overflow do not depend on the stored type."""
    column = pc.if_else(pc.is_nan(column), None, column)
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column


def _parse_text(table: RawTable, role: str, usage: Usage, time_format: str | None) -> pa.ChunkedArray:
    column, name = table.columns[role], table.names[role]
    cells = blank_to_null(column)
    numbers, is_not_number = as_numbers(cells)
    if not is_not_number.any():
        if usage is Usage.KEY:
            return _convert_to_text(cells, usage)
        if (np.abs(numbers[np.isfinite(numbers)]) >= 2**53).any():
            return cast_if_possible(cells, pa.decimal128(38, 6)) or pa.chunked_array([numbers])
        return _normalize_numbers(pa.chunked_array([numbers]))
    values = cells.unique().drop_null()
    if pc.all(pc.is_in(pc.utf8_lower(values), pa.array(["true", "false"]))).as_py():
        return pc.equal(pc.utf8_lower(cells), "true")
    is_time = name == table.names.get("time")
    if is_time or holds_dates(values[:SAMPLE_SIZE].to_pylist(), any_year=True):
        seconds = parse_times(replace(table, columns={"time": column}), time_format if is_time else None).seconds
        microseconds = pa.array(np.round(seconds * 1e6), from_pandas=True).cast(pa.int64(), safe=False)
        return pa.chunked_array([microseconds.cast(TIMESTAMP)])
    if usage is Usage.VALUE and pc.mean(pc.match_substring_regex(values, FORMATTED_NUMBER)).as_py() >= 0.5:
        replace(table, columns={name: column}).refuse(
            name,
            is_not_number,
            "is not a plain number such as 1200.75, so the condition cannot compare it. Correct the cell, or write "
            "try_cast(... as double) to treat such cells as null, or cast(... as text) to compare text.",
        )
    return _convert_to_text(column, usage)
