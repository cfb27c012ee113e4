"""Spreadsheet workbooks."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineWorkbook

from recbole_pd.errors import InputError
from recbole_pd.io.columns import Chooser
from recbole_pd.io.ids import as_text
from recbole_pd.io.sheets import (
    FIRST_ROWS,
    LINES_SEARCHED_FOR_HEADER,
    NothingToRead,
    Sheet,
    find_header,
    refuse_header,
    trimmed,
)

ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")


class Worksheet(Sheet):
    """`names` is the header of a sheet that has none."""

    def __init__(self, title: str, grid: list[list[Any]], choose: Chooser, names: list[str] | None) -> None:
        self.title = title
        filled = [(number, row) for number, row in enumerate(grid, 1) if any(str(cell).strip() for cell in row)]
        if names and filled:
            if len(names) != len(grid[0]):
                raise InputError(f"--columns names {len(names)} fields, but sheet {title!r} has {len(grid[0])}.")
            refuse_header(trimmed(filled[0][1]), choose)
            self.header, self._rows = names, filled
        else:
            candidates = ((trimmed(row), n) for n, (_, row) in enumerate(filled[:LINES_SEARCHED_FOR_HEADER]))
            self.header, self.title_lines = find_header(candidates, choose)
            self._rows = filled[self.title_lines + 1 :]

    def read(self, chosen: dict[str, int]) -> dict[int, pa.ChunkedArray]:
        def column(n: int) -> pa.ChunkedArray:
            cells = (row[n].strip() if isinstance(row[n], str) else row[n] for _, row in self._rows)
            return pa.chunked_array([pa.array(map(as_text, cells), pa.string())])

        return {n: column(n) for n in chosen.values()}

    def first_rows(self) -> list[list[Any]]:
        return [row for _, row in self._rows[:FIRST_ROWS]]

    def place(self, row: int) -> str:
        return f"sheet {self.title!r}, row {self._rows[row][0]}"


def open_workbook(path: Path, choose: Chooser, names: list[str] | None) -> Worksheet:
    """The only sheet with the columns that `choose` needs."""
    book = CalamineWorkbook.from_path(path)
    usable, refusals = [], []
    for title in book.sheet_names:
        try:
            grid = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
            usable.append(Worksheet(title, grid, choose, names))
        except InputError as error:
            refusals.append(error)
    if len(usable) > 1:
        titles = " and ".join(repr(sheet.title) for sheet in usable)
        raise InputError(
            f"the sheets {titles} could each be the table. Keep one, or to read them all, save each as a file and "
            "give their folder."
        )
    if not usable:
        raise min(refusals, key=lambda error: isinstance(error, NothingToRead))
    return usable[0]
