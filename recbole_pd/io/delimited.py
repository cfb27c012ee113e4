"""Delimited text: finding its header, and reading the rows below it so that none is lost."""

import csv
import re
from collections.abc import Iterator
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from recbole_pd.errors import InputError
from recbole_pd.io.columns import Chooser
from recbole_pd.io.sheets import FIRST_ROWS, LINES_SEARCHED_FOR_HEADER, Sheet, find_header, refuse_header, trimmed
from recbole_pd.io.textfiles import TextFile, database

SEPARATORS = ("\t", ",", ";", "|")
MOVIELENS = "::"
STAND_IN = "\x1f"  # Python's reader takes one character for a separator.
LONGEST_ROW = 2_000_000  # DuckDB's limit.
QUOTED_CELL = '"([^"]|"")*"'


class StrayQuoteError(InputError):
    """A quote in the file breaks the quoting rules of CSV."""


class Delimited(Sheet):
    """`names` is the header of a file that has none. With `separator` given, the file is read as RecBole's are:
    cells are not trimmed, a short row ends in blanks, and cells past the header's are dropped.
    """

    has_quoting = True  # Whether a quoted cell may contain separators and line breaks.

    def __init__(self, file: TextFile, choose: Chooser, separator: str | None, names: list[str] | None) -> None:
        self.file, self.is_atomic = file, separator is not None
        with file.open() as text:
            lines = [line.rstrip("\n") for line in islice(text, LINES_SEARCHED_FOR_HEADER)]
        if "\0" in "".join(lines):
            raise UnicodeError("it holds NUL bytes")
        if names:
            self.header, self.skip, self.separator = names, 0, _separator_for(names, lines, choose)
        else:
            self.header, (self.skip, self.separator) = find_header(_possible_headers(lines, separator), choose)
            self.title_lines = sum(bool(_cells(line, self.separator)) for line in lines[: max(self.skip - 1, 0)])

    def read(self, chosen: dict[str, int]) -> dict[int, pa.ChunkedArray]:
        try:
            return self._read_columns(chosen)
        except StrayQuoteError as error:
            if self.separator != "\t" or self.is_atomic:
                raise
            self.has_quoting = False  # In the TSV standard a quote is text, and each line is a row.
            try:
                return self._read_columns(chosen)
            except InputError:
                raise error from None

    def _read_columns(self, chosen: dict[str, int]) -> dict[int, pa.ChunkedArray]:
        every = [f"c{n}" for n in range(len(self.header))]
        cell = "c{0}" if self.is_atomic else "trim(c{0})"
        if not self.has_quoting:  # A well-formed quoted cell has the same value either way.
            cell = f"""if({cell} similar to '{QUOTED_CELL}', replace({cell}[2:-2], '""', '"'), {cell})"""
        with self.file.plain_copy() as plain, database() as connection:
            with Path(plain).open("rb") as lines:
                n_lines = sum(1 for _ in filterfalse(bytes.isspace, islice(lines, self.skip, None)))
            # DuckDB is told the layout: left to guess, it takes a malformed row for the header and "#4" for a comment.
            table = connection.sql(
                f"""select {", ".join(f"{cell.format(n)} as c{n}" for n in set(chosen.values()))}
                    from read_csv($path, auto_detect = false, header = false, skip = $skip, delim = $separator,
                                  quote = $quote, escape = $quote, columns = $columns, ignore_errors = true)
                    where trim(concat({", ".join(every)}), ' \t') != ''""",
                params={
                    "path": plain,
                    "skip": self.skip,
                    "separator": self.separator,
                    "quote": '"' * self.has_quoting,
                    "columns": dict.fromkeys(every, "VARCHAR"),
                },
            ).to_arrow_table()
        if len(table) == n_lines:
            return {n: table[f"c{n}"] for n in chosen.values()}
        n_rows = self._count_rows(chosen.get("time"))
        if self.uneven_rows:
            return self._read_slowly(set(chosen.values()))
        if n_rows != len(table):
            raise InputError(
                f"only {len(table):,} of its {n_rows:,} rows can be read. Check its quotes, or use Parquet."
            )
        return {n: table[f"c{n}"] for n in chosen.values()}

    def first_rows(self) -> list[list[Any]]:
        return [cells for _, cells, _ in islice(self._rows(), FIRST_ROWS)]

    def place(self, row: int) -> str:
        return f"line {next(islice(self._rows(), row, None))[0]}"

    def _read_slowly(self, positions: set[int]) -> dict[int, pa.ChunkedArray]:
        columns: dict[int, list[str | None]] = {n: [] for n in positions}
        for _, cells, _ in self._rows():
            for n, column in columns.items():
                column.append((cells[n] or None) if n < len(cells) else None)
        return {n: pa.chunked_array([pa.array(column, pa.string())]) for n, column in columns.items()}

    def _count_rows(self, time: int | None) -> int:
        """Account for every line: one that starts no row must be blank, or go on with a quoted cell."""
        width, n_rows = len(self.header), 0
        for number, cells, lines in self._rows():
            wide = [line for line in lines if line.count(self.separator) >= width - 1] if len(lines) > 1 else []
            if len(wide) > 1 and sum(self._is_whole_row(line, cells, time) for line in wide) > 1:
                problem = "has a stray quote, which would swallow the rows after it"
                raise StrayQuoteError(_describe_line(number, lines, problem))
            if len(cells) < width or any(cells[width:]):
                if not self.is_atomic:
                    raise InputError(_describe_line(number, lines, f"is a row without the header's {width} fields"))
                self.uneven_rows += 1
            n_rows += 1
        return n_rows

    def _is_whole_row(self, line: str, row: list[str], time: int | None) -> bool:
        """Whether one line of `row` could stand alone: it has every field, and its time is written as the row's is."""
        mark = re.escape(self.separator)
        cells = re.sub(rf'(^|{mark})"[^"]*"(?={mark}|$)', _without_inner_separators, line).split(self.separator)
        if len(cells) < len(self.header) or len(trimmed(cells)) > len(self.header):
            return False
        return time is None or time >= len(row) or _shape(cells[time]) == _shape(row[time])

    def _rows(self) -> Iterator[tuple[int, list[str], list[str]]]:
        """Each row that is not blank: the number of its first line, its cells, and its lines. This is slow."""
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        space_after_quote = re.compile(rf'" +(?={STAND_IN}|$)')
        number, lines = self.skip + 1, []

        def feed(text: Iterator[str]) -> Iterator[str]:
            for line in text:
                lines.append(line)
                line = line.replace(self.separator, STAND_IN)
                yield space_after_quote.sub('"', line) if '" ' in line else line

        with self.file.open() as text:
            below_header = feed(islice(text, self.skip, None))
            quoting: Any = csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE
            try:
                for cells in csv.reader(
                    below_header, delimiter=STAND_IN, skipinitialspace=not self.is_atomic, strict=True, quoting=quoting
                ):
                    if "".join(cells).strip(" \t"):
                        yield number, cells, lines
                    number, lines = number + len(lines), []
            except csv.Error:
                raise StrayQuoteError(_describe_line(number, lines, "has a stray quote")) from None


def _describe_line(number: int, lines: list[str], problem: str) -> str:
    return f"line {number} {problem}: {lines[0].strip()[:100]!r}. Correct or remove it."


def _without_inner_separators(quoted: re.Match) -> str:
    return quoted[1] + re.sub(r"[\t,;|]", " ", quoted[0].removeprefix(quoted[1]))


def _shape(cell: str) -> str:
    """How a time is written, whatever its digits and month: "3 Jan 2024" is "0 a 0"."""
    words = re.sub(r"[^\W\d]+", "a", cell.strip('" \n'))
    return re.sub(r"\d+(\.\d+)?", "0", words)


def _possible_headers(lines: list[str], separator: str | None) -> Iterator[tuple[list[str], tuple[int, str]]]:
    """Each reading of each line as a header, with the number of lines before the rows, and the separator."""
    for number, line in enumerate(lines):
        marks = [separator] if separator else SEPARATORS
        for mark in sorted(marks, key=lambda mark: (-len(_cells(line, mark)), -line.count(mark))):
            yield _cells(line, mark), (number + 1, mark)
        if MOVIELENS in line and not separator:
            cells = _cells(line, MOVIELENS)
            yield cells, (number + 1, MOVIELENS)
            has_rating = len(cells) > 3 or len(cells[-1]) <= len("10.0")
            yield ["user_id", "item_id", *["rating"] * has_rating, "timestamp"][: len(cells)], (number, MOVIELENS)


def _separator_for(names: list[str], lines: list[str], choose: Chooser) -> str:
    """The one that gives the first line a field for each name."""
    first = next((line for line in lines if line.strip()), "")
    for mark in (*SEPARATORS, MOVIELENS, " "):
        if len(_cells(first, mark)) <= len(names) <= first.count(mark) + 1:
            refuse_header(_cells(first, mark), choose)
            return mark
    raise InputError(f"--columns names {len(names)} fields, which its first line does not have: {first[:100]!r}.")


def _cells(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        return trimmed(line.split(separator))
    return trimmed(next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), []))
