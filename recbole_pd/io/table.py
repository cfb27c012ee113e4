"""The columns read from a user's table, and turning their cells into text and numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_pd.errors import InputError
from recbole_pd.io.ids import as_text

NO_VALUE = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"]
TRUTH = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(("false", "f", "no", "n"), "0")


@dataclass(frozen=True)
class RawTable:
    name: str
    header: list[str]
    names: dict[str, str]  # By role.
    columns: dict[str, pa.ChunkedArray]  # By role, unparsed.
    place: Callable[[int], str]  # Such as "log.csv, line 5".
    first_rows: Callable[[], list[list[Any]]]  # With every column.
    title_lines: int
    uneven_rows: int

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def keeping(self, kept: NDArray) -> RawTable:
        """The rows where `kept` is true. They remember their places."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        columns = {role: column.take(rows) for role, column in self.columns.items()}
        return replace(self, columns=columns, place=lambda row: self.place(int(rows[row])))

    def refuse(self, role: str, bad: NDArray, problem: str) -> None:
        """Stop at the first row where `bad` is true, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            value = self.columns[role][row].as_py()
            raise InputError(f"{self.place(row)}: the {role}{'' if value is None else f' {value!r}'} {problem}")

    def text(self, role: str) -> NDArray:
        """Strings, with None for a blank. Equal strings are one object, so they hash quickly and take little room."""
        distinct, codes = encoded(self.columns[role])
        return np.array([*map(as_text, distinct.to_pylist()), None], dtype=object)[codes]

    def numbers(self, role: str, advice: str = "") -> NDArray:
        """Floats, with NaN for a blank. True and yes are 1; false and no are 0."""
        numbers, unread = as_numbers(self.columns[role], TRUTH)
        self.refuse(role, unread, f"is not a number.{advice}")
        return numbers


def encoded(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray]:
    """The distinct values, and each row's position among them, which is −1 for a blank."""
    coded = pc.dictionary_encode(column).combine_chunks()
    return coded.dictionary, coded.indices.fill_null(-1).to_numpy()


def as_numbers(column: pa.ChunkedArray, words: dict[str, str] | None = None) -> tuple[NDArray, NDArray]:
    """Floats with NaN for what is not one, and whether each cell holds something other than a number or a blank."""
    if (floats := cast_if_possible(column, pa.float64())) is not None:
        return floats.to_numpy(), np.zeros(len(column), dtype=bool)
    distinct, codes = encoded(blank_to_null(column))
    text = pc.utf8_lower(distinct).to_pandas().replace(words or {})
    numbers = np.r_[pd.to_numeric(text, errors="coerce").astype(float), np.nan][codes]
    return numbers, np.isnan(numbers) & (codes >= 0)


def cast_if_possible(column: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> Any:
    """The column as `kind`, or None unless every cell can be."""
    try:
        column[:100].cast(kind, safe=False)  # Arrow takes long to fail on many cells.
        return column.cast(kind, safe=False)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def blank_to_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trimmed text, without the spellings of a missing number or time."""
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(NO_VALUE)), None, text)
