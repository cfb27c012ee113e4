"""Bounding what one user, such as a crawler, can do to popularity. A stretch is a hundredth of a log's rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_pd.causal.stages import cut_stages

STRETCHES = 100
FEWEST_ROWS = 50  # No user with fewer is outsized.
FREE_REPEATS = 3

OUTSIZED = "of users who flood the log, as a crawler does"
HAMMERED = "repeats of one item in quick succession"


def flooding(user: NDArray, time: NDArray, sizes: NDArray, stretch_rows: float) -> NDArray:
    """Whether each row's user has thrice the rows of a heavy user, and over a quarter of some stretch.

    `sizes` is each user's number of rows. A heavy user is one whom a hundredth of the users, or three, exceed.
    """
    ordered = np.sort(sizes[sizes > 0])[::-1]
    heavy = ordered[min(max(3, len(ordered) // 100), len(ordered) // 2)]
    if not (suspect := sizes[user] > max(3 * heavy, FEWEST_ROWS)).any():
        return suspect
    stretch = _stretches(time, stretch_rows)
    held = _group_sizes(user[suspect] * (stretch.max() + 1) + stretch[suspect])
    floods = 4 * held > np.maximum(np.bincount(stretch), stretch_rows)[stretch[suspect]]
    return np.isin(user, user[suspect][floods])


def hammering(
    user: NDArray, item: NDArray, time: NDArray, stretch_rows: float, is_counted: NDArray | None = None
) -> NDArray:
    """Whether each row is one too many: in a stretch, a user gets three rows of an item, or as many as all others have.

    Which of them count is drawn by lot, so that a rate of clicks stays as it was. Rows in the mask `is_counted`
    were accepted earlier, and use up the allowance first.
    """
    cell = pd.factorize(_stretches(time, stretch_rows) * (item.max() + 1) + item)[0]
    pair = cell * (user.max() + 1) + user
    own = _group_sizes(pair)
    allowed = np.maximum(FREE_REPEATS, _group_sizes(cell) - own)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(own > allowed))
    if is_counted is not None:
        drawn = drawn[np.argsort(~is_counted[drawn], kind="stable")]
    excess = np.zeros(len(user), dtype=bool)
    excess[drawn] = pd.Series(drawn).groupby(pair[drawn]).cumcount() >= allowed[drawn]
    return excess


def _stretches(time: NDArray, stretch_rows: float) -> NDArray:
    return cut_stages(time, max(1, round(len(time) / stretch_rows)), "count").astype(np.int64)


def _group_sizes(keys: NDArray) -> NDArray:
    """For each row, the number of rows with its key."""
    codes = pd.factorize(keys)[0]
    return np.bincount(codes)[codes]
