"""From a file, a folder or pattern of files, or a table in memory, to the columns that a reader chooses."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from recbole_pd.errors import InputError
from recbole_pd.io import workbooks
from recbole_pd.io.columns import Chooser, listed
from recbole_pd.io.delimited import Delimited
from recbole_pd.io.frames import FILE_FORMATS, ArrowSheet, PandasSheet
from recbole_pd.io.jsonlines import JsonLines
from recbole_pd.io.paths import files_of
from recbole_pd.io.sheets import Sheet
from recbole_pd.io.table import RawTable
from recbole_pd.io.textfiles import COMPRESSIONS, TextFile, format_of
from recbole_pd.runtime.memory import check_fits

type Source = str | PathLike | pd.DataFrame | pa.Table
"""A table in memory may also be Polars', or any other with Arrow's stream interface."""

JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
PACKED_ENDINGS = (*COMPRESSIONS, *FILE_FORMATS, *workbooks.ENDINGS)


def read_table(
    source: Source,
    choose: Chooser,
    encoding: str | None = None,
    separator: str | None = None,
    names: list[str] | None = None,
) -> RawTable:
    """The columns that `choose` picks. `names` is the header of text or a workbook that has none."""
    if not isinstance(source, str | PathLike):
        with _explained("The table", encoding):
            return _read_part("The table", _in_memory(source), choose, {})
    paths = files_of(source)
    size = sum(path.stat().st_size * (10 if path.suffix.lower() in PACKED_ENDINGS else 2) for path in paths)
    check_fits(size, f"Reading {source}", "Use a shorter stretch of the log.")
    parts = []
    for path in paths:
        keys = {} if path == Path(source) else _partition_keys(path)
        with _explained(str(path), encoding):
            sheet = _open(TextFile(path, encoding), _also(list(keys), choose), separator, names)
            parts.append(_read_part(str(path), sheet, choose, keys))
    return _joined(str(source), parts)


def names_its_columns(path: str | PathLike) -> bool:
    """Whether the format always has a header, as text and workbooks need not."""
    return format_of(files_of(path)[0]) in (*FILE_FORMATS, *JSON_ENDINGS)


def _in_memory(source: Any) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return PandasSheet(source)
    if hasattr(source, "__arrow_c_stream__"):
        return ArrowSheet.of_table(source)
    raise InputError(f"give a path, or a pandas, Arrow or Polars table, not a {type(source).__name__}.")


def _open(file: TextFile, choose: Chooser, separator: str | None, names: list[str] | None) -> Sheet:
    """The file's ending gives its format. Any other ending means delimited text."""
    ending = format_of(file.path)
    if ending in (".zip", ".tar", ".xz", ".7z"):
        raise InputError("it is an archive. Unpack it first.")
    if ending in workbooks.ENDINGS:
        return workbooks.open_workbook(file.path, choose, names)
    if not names_its_columns(file.path):
        return Delimited(file, choose, separator, names)
    if names:
        raise InputError("it names its own columns. Leave out --columns.")
    return JsonLines(file) if ending in JSON_ENDINGS else ArrowSheet.of_file(file.path, ending)


def _partition_keys(path: Path) -> dict[str, str]:
    """Spark and its kin move a column into the names of folders, such as date=2024-01-15."""
    return dict(unquote(folder).split("=", 1) for folder in path.parent.parts if "=" in folder)


def _with_keys(header: list[str], keys: list[str]) -> list[str]:
    return [*header, *(key for key in keys if key not in header)]


def _also(keys: list[str], choose: Chooser) -> Chooser:
    return lambda header: choose(_with_keys(header, keys))


def _read_part(name: str, sheet: Sheet, choose: Chooser, keys: dict[str, str]) -> RawTable:
    header = _with_keys(sheet.header, list(keys))
    chosen = choose(header)
    for role in ("user", "item", "time", "label", "market"):
        if role in chosen and (column := header[chosen[role]]) in sheet.nested:
            fields = [field for field in header if field.startswith(f"{column}.")]
            fix = f"Name a field of it with --{role}: {listed(fields)}." if fields else "Give each a row of its own."
            raise InputError(f"{column!r} holds objects or lists, and an object or a list is no {role}. {fix}")
    own = sheet.read({role: n for role, n in chosen.items() if n < len(sheet.header)} or {"any": 0})
    size = len(next(iter(own.values())))
    constants = [keys[key] for key in header[len(sheet.header) :]]
    return RawTable(
        name,
        header,
        names={role: header[n] for role, n in chosen.items()},
        columns={
            role: own[n] if n in own else pa.chunked_array([pa.repeat(keys[header[n]], size)])
            for role, n in chosen.items()
        },
        place=lambda row: f"{name}, {sheet.place(row)}",
        first_rows=lambda: [[*row[: len(sheet.header)], *constants] for row in sheet.first_rows()],
        title_lines=sheet.title_lines,
        uneven_rows=sheet.uneven_rows,
    )


def _joined(name: str, parts: list[RawTable]) -> RawTable:
    first = parts[0]
    for part in parts:
        if part.names != first.names:
            raise InputError(
                f"{part.name} has the columns {listed(list(part.names.values()))}, but {first.name} has "
                f"{listed(list(first.names.values()))}. Give every part the same header."
            )
    starts = np.cumsum([0, *map(len, parts)])

    def place(row: int) -> str:
        n = int(np.searchsorted(starts, row, side="right")) - 1
        return parts[n].place(row - starts[n])

    def column(role: str) -> pa.ChunkedArray:
        pieces = [part.columns[role] for part in parts]
        if len({piece.type for piece in pieces}) > 1:
            pieces = [pa.chunked_array([pa.array(part.text(role), pa.string())]) for part in parts]
        return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pieces[0].type)

    columns = {role: column(role) for role in first.columns}
    return replace(first, name=name, columns=columns, place=place, title_lines=sum(part.title_lines for part in parts))


@contextmanager
def _explained(name: str, encoding: str | None) -> Iterator[None]:
    """Turn a library's error into one that names the file and the fix."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{name} cannot be read as {encoding or 'UTF-8'} ({error}). "
            "Name its encoding with --encoding, such as cp1252 or utf-16."
        ) from None
    except MemoryError, duckdb.OutOfMemoryException:
        raise InputError(f"{name} does not fit in memory. Use a shorter stretch of the log.") from None
    except (duckdb.Error, pa.ArrowException, CalamineError, csv.Error, OSError) as error:
        if getattr(error, "errno", None):  # Such as a full disk, or no permission.
            raise InputError(f"{name}: {error}") from None
        cause = re.sub(r' in file ".*?",', "", str(error).splitlines()[0])
        raise InputError(f"{name} is damaged, or is not what its ending says ({cause}). Export it again.") from None
