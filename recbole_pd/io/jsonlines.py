"""JSON Lines, or one JSON list of objects. A field inside an object is a column too, named as `object.field`."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from recbole_pd.errors import InputError
from recbole_pd.io.sheets import FIRST_ROWS, NothingToRead, Sheet
from recbole_pd.io.textfiles import TextFile, database


class JsonLines(Sheet):
    def __init__(self, file: TextFile) -> None:
        self.file = file
        structures = self._query("select distinct json_structure(json)::varchar from objects order by all")[0]
        if not len(structures):
            raise NothingToRead("the file is empty.")
        pointers: dict[str, str] = {}
        self.nested = set()
        for structure in structures.to_pylist():
            for keys, value in _fields(json.loads(structure)):
                pointers[".".join(keys)] = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
                if isinstance(value, dict | list):
                    self.nested.add(".".join(keys))
        self.header, self._pointers = list(pointers), list(pointers.values())

    def read(self, chosen: dict[str, int]) -> dict[int, pa.ChunkedArray]:
        pointers = [self._pointers[n] for n in chosen.values()]
        rows = self._query("select json_extract_string(json, $pointers) from objects", pointers=pointers)[0]
        return {n: pc.list_element(rows, place) for place, n in enumerate(chosen.values())}

    def first_rows(self) -> list[list[Any]]:
        query = f"select json_extract_string(json, $pointers) from (from objects limit {FIRST_ROWS})"
        return self._query(query, pointers=self._pointers)[0].to_pylist()

    def place(self, row: int) -> str:
        for number, line in islice(self._lines(), row, row + 1):
            if _is_json(line) and line.lstrip().startswith("{") and _is_json(next(self._lines())[1]):
                return f"line {number}"
        return f"object {row + 1}"

    def _query(self, query: str, **values: Any) -> pa.Table:
        with self.file.plain_copy() as plain, database() as connection:
            objects = "with objects as (from read_json_objects($path, format = 'auto'))"
            try:
                return connection.sql(f"{objects} {query}", params=values | {"path": plain}).to_arrow_table()
            except duckdb.InvalidInputException:  # DuckDB's own count is not the line's number.
                for number, line in self._lines():
                    if not _is_json(line):
                        raise InputError(
                            f"line {number} is not JSON: {line.strip()[:100]!r}. Mend or remove it."
                        ) from None
                raise

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.file.open() as text:
            yield from ((number, line) for number, line in enumerate(text, 1) if line.strip())


def _fields(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Every field at any depth of objects, with the keys that lead to it."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield (*keys, key), inner
        yield from _fields(inner, (*keys, key))


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True
