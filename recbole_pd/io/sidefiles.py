"""The small inputs beside a log: lists of ids, and tables of item popularity."""

from collections.abc import Mapping
from logging import getLogger
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_pd.errors import InputError
from recbole_pd.io.columns import find_column, get_name_if_present, require_columns
from recbole_pd.io.delimited import SEPARATORS
from recbole_pd.io.ids import IdIndex, as_ids, bare, is_table
from recbole_pd.io.sheets import NothingToRead
from recbole_pd.io.sources import Source, names_its_columns, read_table
from recbole_pd.io.table import RawTable

logger = getLogger("recbole_pd")


def read_ids(
    source: Any, role: str, column_names: Mapping[str, str], encoding: str | None = None, may_be_empty: bool = False
) -> dict[str, NDArray]:
    """Return the ids under the key `role`, from one id, a sequence, a table in memory or the `Path` of a file.

    A table of items that also has a user column gives both keys. `column_names` has the log's name for each role.
    """
    if not isinstance(source, PathLike) and not is_table(source):
        return {role: as_ids(source, role)}
    try:
        table = _read_id_table(source, role, column_names, encoding)
    except NothingToRead:
        if not may_be_empty:
            raise
        return {role: as_ids([], role)}
    table = table.keeping(pd.notna(table.text(role)))
    ids = {name: table.text(name) for name in table.columns}
    if "user" in ids:
        table.refuse("user", pd.isna(ids["user"]), "is blank.")
    logger.info(f"Read {len(table):,} {'user-item pairs' if len(ids) > 1 else f'{role} ids'} from {table.name}.")
    return ids


def _read_id_table(source: Source, role: str, column_names: Mapping[str, str], encoding: str | None) -> RawTable:
    has_named_columns = False

    def choose_by_name(header: list[str]) -> dict[str, int]:
        nonlocal has_named_columns
        names = {each: get_name_if_present(header, column_names.get(each)) for each in ("user", "item")}
        chosen = require_columns(header, {role: names[role]}, has_options=False)
        has_named_columns = len(header) > 1
        user_index = find_column(header, "user", names["user"], has_option=False)
        return chosen if user_index is None else chosen | {"user": user_index}

    def choose_only_column(header: list[str]) -> dict[str, int]:
        return {role: 0} if len(header) == 1 and not set(SEPARATORS) & set(header[0]) else choose_by_name(header)

    try:
        table = read_table(source, choose_by_name, encoding)
        # In a single column, nothing tells a title from an id, so an id such as "item" is a header only at the top.
        if len(table.header) > 1 or not table.title_lines:
            return table
    except InputError:
        if has_named_columns:  # A malformed row, which must not make the table pass for a list.
            raise
        table = read_table(source, choose_only_column, encoding)
        if not isinstance(source, PathLike) or names_its_columns(source):
            return table
    header = ["listed id"]
    return read_table(source, lambda names: require_columns(names, {role: header[0]}), encoding, names=header)


def read_popularity(source: Source | Mapping | pd.Series, items: IdIndex, encoding: str | None = None) -> NDArray:
    """z: [item], with 0 for the items that the table leaves out. `items` holds ids 1 and up."""
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["item", "popularity"], dtype=object)
    roles = {"item": None, "popularity": None}
    table = read_table(source, lambda header: require_columns(header, roles, has_options=False), encoding)
    ids, values = table.text("item"), table.numbers("popularity")
    table.refuse("item", pd.isna(ids), "is blank.")
    table.refuse("item", pd.Index(map(bare, ids)).duplicated(), "is listed more than once.")
    table.refuse("popularity", ~(np.isfinite(values) & (values >= 0)), "must be a number, at least 0.")
    known = items.positions(ids) + 1
    if not values[known > 0].any():
        raise InputError(f"{table.name} gives no item of the model a popularity above 0. Check its ids.")
    logger.info(f"Read the popularity of {len(ids):,} items from {table.name}, column {table.names['popularity']!r}.")
    if not known.all():
        logger.warning(f"{table.name}: ignored {(known == 0).sum():,} items that the model does not know.")
    z = np.zeros(len(items) + 1)
    z[known[known > 0]] = values[known > 0]
    return z
