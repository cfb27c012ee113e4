"""The user's own recommendations (`--against`), as a baseline of a backtest."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.backtesting.calendar import Calendar
from recbole_pd.data.periods import Period
from recbole_pd.errors import InputError
from recbole_pd.io.ids import IdIndex


def index_lists(lists: pd.DataFrame, ids: Mapping[str, IdIndex], calendar: Calendar, k: int) -> pd.DataFrame:
    """Return the first `k` items of each list, best first, as user, item and the time at which the list was complete.

    `lists` is from `read_lists`. Without times, they date from −inf. An item that is not in `ids` becomes index 0.
    """
    lists = lists.assign(time=_assign_list_times(lists, calendar.period_length) if "time" in lists else -np.inf)
    lists = lists.sort_values(["time", "order"], kind="stable").drop_duplicates(["user", "item", "time"])
    for role, index in ids.items():
        example, lists[role] = lists[role].iloc[0], index.positions(lists[role].to_numpy()) + 1
        if not lists[role].any():
            raise InputError(f"None of the {role}s in --against, such as {example!r}, is in the log. Check the ids.")
    if lists.time.min() > calendar.starts[-1]:
        raise InputError(
            "Every list in --against is dated after the last period starts, so it may have seen the replayed rows. "
            "Give lists that were made before --from."
        )
    return lists[lists.user > 0].groupby(["user", "time"]).head(k)


def _assign_list_times(lists: pd.DataFrame, period_length: float) -> pd.Series:
    """Return the latest timestamp of each row's list. The rows of one list may have been written at different times.

    A gap in a user's timestamps starts a new list if it is at least half as long as the shortest time after which one
    of their ranks recurs. Without ranks, that is the time after which an item recurs, or at most `period_length`.
    """
    key = "rank" if "rank" in lists else "item"
    rows = lists.sort_values("time", kind="stable")
    recurrences = rows.groupby(["user", key]).time.diff()
    intervals = recurrences.where(recurrences > 0).groupby(rows.user).transform("min").fillna(np.inf)
    min_gaps = (intervals if key == "rank" else intervals.clip(upper=period_length)) / 2
    list_numbers = (rows.groupby("user").time.diff() >= min_gaps).groupby(rows.user).cumsum()
    return rows.time.groupby([rows.user, list_numbers]).transform("max")


def select_current_lists(
    lists: pd.DataFrame, start_times: NDArray, periods: list[Period], fallback: list[Tensor]
) -> tuple[list[Tensor], float]:
    """Return each period's [user, k], and the fraction of those users who had a list. The others get `fallback`."""
    selected, covered_count = [], 0
    for start_time, period, default in zip(start_times, periods, fallback, strict=True):
        rows = lists[(lists.time <= start_time) & lists.user.isin(period.queries.users.numpy())]
        rows = rows[rows.time == rows.groupby("user").time.transform("max")]
        positions = torch.searchsorted(period.queries.users, torch.tensor(rows.user.to_numpy()))
        selected.append(default.index_fill(0, positions, 0))
        selected[-1][positions, rows.groupby("user").cumcount().to_numpy()] = torch.tensor(rows.item.to_numpy())
        covered_count += rows.user.nunique()
    return selected, covered_count / sum(map(len, fallback))
