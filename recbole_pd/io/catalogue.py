"""A user's table of items, with whatever columns they keep on each."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from logging import getLogger

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_pd.errors import InputError, did_you_mean
from recbole_pd.io import conditions
from recbole_pd.io.columns import (
    find_column,
    get_name_if_present,
    list_columns,
    plain_name,
    require_columns,
    untyped_name,
    usual_columns,
)
from recbole_pd.io.ids import as_text, bare
from recbole_pd.io.sources import Source, read_table
from recbole_pd.io.table import RawTable

COLUMN = "column "  # Starts the role of each column, and is followed by its position.
OUR_COLUMNS = ("user_id", "query_id", "item_id", "rank", "score", "source", "because")


@dataclass(frozen=True, eq=False)
class ItemTable:
    """A row for each item."""

    raw: RawTable

    @cached_property
    def ids(self) -> NDArray:
        return self.raw.text("item")

    @cached_property
    def columns(self) -> pa.Table:
        """All but the id, to be joined to lists. One that shares a name with a column of ours starts with item_."""
        names = {role: untyped_name(name) for role, name in self.raw.names.items() if role != "item"}
        return pa.table(
            {"item_" * (name in OUR_COLUMNS) + name: _flat(self.raw.columns[role]) for role, name in names.items()}
        )

    def matching(self, condition: str) -> NDArray:
        """[row]"""
        named = conditions.named_columns(condition, self.raw.header)
        roles = {role: f"{COLUMN}{n}" if f"{COLUMN}{n}" in self.raw.columns else "item" for role, n in named.items()}
        table = replace(
            self.raw,
            names=self.raw.names | {role: self.raw.names[own] for role, own in roles.items()},
            columns=self.raw.columns | {role: self.raw.columns[own] for role, own in roles.items()},
        )
        result = conditions.evaluate_condition(table, condition, None, "--only")
        if null_count := result.is_null.sum():
            getLogger("recbole_pd").warning(f"Left out: {null_count:,} items {result.describe_nulls('--only')}.")
        return result.is_true

    def groups(self, name: str) -> NDArray:
        """[row]: the place of its value among the column's sorted values, or −1 for a blank."""
        found = [column for column in self.columns.column_names if plain_name(name) == plain_name(column)]
        if not found:
            names = self.columns.column_names
            raise InputError(
                f"{self.raw.name} has no column {name!r}.{did_you_mean(name, names)} {list_columns(names)}"
            )
        column = self.columns[name if name in found else found[0]]
        values = (pc.utf8_normalize(column, "NFC") if column.type == pa.string() else column).to_pandas()
        return pd.factorize(values.where(values != ""), sort=True)[0]


def read_items(source: Source, id_column: str | None = None, encoding: str | None = None) -> ItemTable:
    """The ids are in `id_column` if there is one, or else in a column with a usual name, or in `id`."""

    def choose(header: list[str]) -> dict[str, int]:
        names = [plain_name(name) for name in header]
        if get_name_if_present(header, id_column):
            position = find_column(header, "item", id_column, has_option=False)
        elif "id" in names and not usual_columns(header, "item"):
            position = names.index("id")
        else:
            position = require_columns(header, {"item": None}, has_options=False)["item"]
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"it has two columns called {repeated[0]!r}. Rename one.")
        return {"item": position or 0} | {f"{COLUMN}{n}": n for n, name in enumerate(header) if name and n != position}

    table = read_table(source, choose, encoding)
    table = table.keeping(pd.notna(table.text("item")))
    if not len(table):
        raise InputError(f"{table.name} lists no item.")
    ids = pd.Series(map(bare, table.text("item")))
    if ids.duplicated().any():
        is_new = ~ItemTable(table).columns.to_pandas().assign(item_id=ids).duplicated().to_numpy()
        table = table.keeping(is_new)
        table.refuse("item", ids[is_new].duplicated().to_numpy(), "is listed again, with other values. Keep one row.")
    getLogger("recbole_pd").info(f"Read {len(table):,} items from {table.name}, column {table.names['item']!r}.")
    return ItemTable(table)


def _flat(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The column in a type that a CSV file can hold."""
    kind = column.type
    if pa.types.is_nested(kind):
        cells = (
            None if cell is None else json.dumps(cell, default=str, ensure_ascii=False) for cell in column.to_pylist()
        )
        return pa.array(cells, pa.string())
    if pa.types.is_primitive(kind) and not pa.types.is_null(kind) or pa.types.is_decimal(kind):
        return column
    return pa.array(np.array([as_text(cell) for cell in column.to_pylist()], dtype=object), pa.string())
