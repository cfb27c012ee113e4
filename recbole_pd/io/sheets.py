"""What every format offers: a header, and the unparsed cells below it."""

from collections.abc import Iterable, Set
from typing import Any

import pyarrow as pa

from recbole_pd.errors import InputError
from recbole_pd.io.columns import Chooser

LINES_SEARCHED_FOR_HEADER = 30
FIRST_ROWS = 100


class NothingToRead(InputError):
    """The file is empty."""


class Sheet:
    """One file, or one table in memory."""

    header: list[str]
    nested: Set[str] = frozenset()  # The columns that hold objects or lists.
    title_lines = 0  # Lines above the header that are not blank.
    uneven_rows = 0  # Rows that `read` has padded or cut to the header's width.

    def read(self, chosen: dict[str, int]) -> dict[int, pa.ChunkedArray]:
        """The chosen columns, by position."""
        raise NotImplementedError

    def first_rows(self) -> list[list[Any]]:
        """Up to `FIRST_ROWS` whole rows."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        """Where a person would look for a row, such as "line 5"."""
        return f"row {row + 1}"


def find_header[T](candidates: Iterable[tuple[list[str], T]], choose: Chooser) -> tuple[list[str], T]:
    """The first candidate whose names `choose` accepts. If none is, its objection to the widest is raised."""
    refusal: InputError = NothingToRead("the file is empty.")
    widest = 0
    for names, where in candidates:
        try:
            choose(names)
            return names, where
        except InputError as error:
            if len(names) > widest:
                refusal, widest = error, len(names)
    raise refusal


def trimmed(cells: Iterable[Any]) -> list[str]:
    """The cells without spaces around them, up to the last that is not blank."""
    texts = [str(cell).strip() for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def refuse_header(first_row: list[str], choose: Chooser) -> None:
    """For a file said to have no header."""
    try:
        choose(first_row)
    except InputError:
        return
    raise InputError(f"its first row is a header ({', '.join(first_row)}). Leave out --columns.")
