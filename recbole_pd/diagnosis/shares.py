"""`effects`: from a user's log to each item's share, with and without popularity's pull."""

from logging import getLogger
from typing import Any

import numpy as np
import pandas as pd

from recbole_pd.causal.effects import estimate
from recbole_pd.causal.pull import Pull
from recbole_pd.data import influence
from recbole_pd.errors import InputError
from recbole_pd.io.logs import REPEATS, Log, LogOptions, read_log
from recbole_pd.io.sources import Source

SHAPES = {
    "rank": "An item twice as high in the charts",
    "count": "An item with twice the rows so far",
    "recency": "An item with twice the recent rows",
    "rank and recency": "An item twice as high in the charts, with twice the recent rows,",
}
CANNOT_TELL = "This log cannot tell appeal from popularity."


def effects(log: Source, market: str | None = None, *, repeatable: bool = False, **columns: Any) -> pd.DataFrame:
    """Each item's share of the rows: item_id, observed, deconfounded, and the low and high of its 95% interval.

    `market` names a column of stores, regions or worlds that each have their own popularity. `repeatable` counts a
    user's repeats of an item, and `columns` are as in `fit`. The result's `attrs["pull"]` holds the pull's strength.
    """
    read = counted(read_log(log, LogOptions(market=market, **columns)), repeatable)
    read.reading.announce()
    shares = shares_of(read)
    if shares.attrs["pull"].doubts:
        getLogger("recbole_pd").warning(in_words(shares.attrs["pull"]))
    return shares


def counted(log: Log, repeatable: bool) -> Log:
    """The clicks in time order, less those that `fit` leaves out too."""
    _check_times(log)
    log = log.clicks()
    if log.rows["item"].nunique() < 2:
        raise InputError(f"{log.reading.source} has clicks of fewer than two items, so there are no shares to compare.")
    codes = {
        role: pd.factorize(log.rows[role], sort=True)[0] for role in ("market", "item", "user") if role in log.rows
    }
    order = np.lexsort((*codes.values(), log.rows["time"]))
    user, item, time = codes["user"][order], codes["item"][order], log.rows["time"].to_numpy()[order]
    log, stretch_rows = Log(log.rows.take(order).reset_index(drop=True), log.reading), len(order) / influence.STRETCHES
    if repeatable:
        kept, reason = ~influence.hammering(user, item, time, stretch_rows), influence.HAMMERED
    else:
        kept, reason = ~pd.DataFrame({"user": user, "item": item}).duplicated().to_numpy(), REPEATS
    floods = influence.flooding(user[kept], time[kept], np.bincount(user[kept]), stretch_rows)
    log = log.keeping(kept, reason).keeping(~floods, influence.OUTSIZED)
    _check_times(log)
    return log


def _check_times(log: Log) -> None:
    if "time" not in log.rows or log.rows["time"].nunique() < 3:
        raise InputError(
            f"{CANNOT_TELL} Popularity is read as it stood before each row, which needs a time column (--time) with 3 "
            "or more distinct times among the rows that count."
        )


def shares_of(log: Log) -> pd.DataFrame:
    """For a log that has been `counted`. The items come in the order of their deconfounded shares."""
    rows = log.rows
    (item, ids), user = pd.factorize(rows["item"]), pd.factorize(rows["user"])[0]
    market = pd.factorize(rows["market"])[0] if "market" in rows else np.zeros(len(rows), dtype=int)
    found = estimate(user, item, rows["time"].to_numpy(), market, len(ids))
    columns = {name: getattr(found, name) for name in ("observed", "deconfounded", "low", "high")}
    shares = pd.DataFrame({"item_id": ids} | columns)
    shares = shares.sort_values("deconfounded", ascending=False, kind="stable", ignore_index=True)
    shares.attrs["pull"] = found.pull
    return shares


def in_words(pull: Pull) -> str:
    if pull.doubts:
        return " ".join([CANNOT_TELL, *pull.doubts])
    interval = f"95% interval {pull.low:.2f} to {pull.high:.2f}"
    if pull.shape == "none":
        return f"The log shows no pull of popularity: its strength is most likely 0 ({interval})."
    return (
        f"Popularity pulls by {pull.shape}, with a strength of {pull.strength:.2f} ({interval}). "
        f"{SHAPES[pull.shape]} is {2**pull.strength:.2f} times as likely to be chosen."
    )
