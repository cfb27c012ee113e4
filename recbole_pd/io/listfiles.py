"""A file of the lists that a service shows today."""

from logging import getLogger

import numpy as np
import pandas as pd

from recbole_pd.errors import InputError
from recbole_pd.io.columns import find_column, get_name_if_present, require_columns
from recbole_pd.io.sources import Source, read_table
from recbole_pd.io.times import read_times

ROLES = ("user", "item", "time", "rank", "score")


def read_lists(source: Source, like: dict[str, str], encoding: str | None) -> pd.DataFrame:
    """Return user, item, order (lowest is best), and the file's time and rank if it has them.

    Without a rank or a score, the order is the file's. A column may have a usual name, or the one in `like`.
    """

    def choose(header: list[str]) -> dict[str, int]:
        named = {role: get_name_if_present(header, like.get(role)) for role in ROLES}
        chosen = require_columns(header, {role: named[role] for role in ROLES[:2]}, has_options=False)
        optional = {role: find_column(header, role, named[role], has_option=False) for role in ROLES[2:]}
        return chosen | {role: position for role, position in optional.items() if position is not None}

    table = read_table(source, choose, encoding)
    table = table.keeping(pd.notna(table.text("user")) | pd.notna(table.text("item")))
    if not len(table):
        raise InputError(f"{table.name} holds no list.")
    lists = pd.DataFrame({role: table.text(role) for role in ROLES[:2]})
    if "time" in table.columns:
        lists["time"] = read_times(table).seconds
    order = next((role for role in ("rank", "score") if role in table.columns), None)
    lists["order"] = table.numbers(order) * (1 if order == "rank" else -1) if order else np.arange(len(lists))
    for column in lists:
        table.refuse({"order": order or ""}.get(column, column), lists[column].isna().to_numpy(), "is blank.")
    getLogger("recbole_pd").info(
        f"Read the lists of {lists.user.nunique():,} users from {table.name}, in the order of "
        f"{repr(table.names[order]) if order else 'its rows'}."
    )
    return lists.assign(rank=lists["order"]) if order == "rank" else lists
