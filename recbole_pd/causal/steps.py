"""A log of clicks as choices among the items on offer, in steps so short that popularity stands still within one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from recbole_pd.causal.popularity import stage_counts
from recbole_pd.causal.shapes import Shape
from recbole_pd.errors import InputError

CELLS, MOST_CELLS = 4_000_000, 40_000_000  # Steps × items, over all markets: as a rule, and at the limit.
FEWEST_STEPS, MOST_STEPS = 20, 1500  # In one market.
UNLIKELY = 10.0  # An absence in which this many rows were to be expected means that an item was not on offer.


@dataclass(frozen=True)
class Steps:
    """The markets' steps, one market after the other."""

    counts: NDArray  # [step, item]
    offered: NDArray  # [step, item]
    open: NDArray  # [step, item] The share of the step's rows whose user could choose the item.
    ends: NDArray  # [market] Where its steps end.

    @classmethod
    def of(cls, user: NDArray, item: NDArray, time: NDArray, market: NDArray, n_items: int) -> Steps:
        """Markets are numbered from 0. The rows are first choices, so a user cannot choose an item that they have."""
        sizes = np.bincount(market)
        if FEWEST_STEPS * len(sizes) * n_items > MOST_CELLS:
            raise InputError(
                f"Markets × items may be at most {MOST_CELLS // FEWEST_STEPS:,}, got {len(sizes):,} × {n_items:,}. "
                "Merge markets, or keep fewer items with --where."
            )
        budgets = np.clip(CELLS // n_items * sizes // len(user), FEWEST_STEPS, MOST_STEPS)
        runs = np.split(np.lexsort((time, market)), sizes.cumsum()[:-1])
        steps = [_cut(time[rows], int(budget)) for rows, budget in zip(runs, budgets, strict=True)]
        counts = [stage_counts(step, item[rows], n_items) for rows, step in zip(runs, steps, strict=True)]
        totals = np.array([each.sum(axis=0) for each in counts])
        least_share = np.where(totals > 0, totals / sizes[:, None], np.inf).min(axis=0)
        offered = [_offered(each, least_share) for each in counts]
        # An item's first row is what tells us that it has come on offer, so that step is no evidence of its appeal.
        is_open = np.concatenate([np.r_[each[:1], each[:-1]] for each in offered]).astype(np.float32)
        is_open *= 1 - np.concatenate(
            [_had(user[rows], item[rows], step, n_items) for rows, step in zip(runs, steps, strict=True)]
        )
        return cls(np.concatenate(counts), np.concatenate(offered), is_open, np.cumsum([len(c) for c in counts]))

    def log_popularity(self, shape: Shape) -> NDArray:
        """[step, item]: log m, from earlier steps of the same market alone."""
        markets = zip(np.split(self.counts, self.ends[:-1]), np.split(self.offered, self.ends[:-1]), strict=True)
        return np.concatenate([shape(counts, offered) for counts, offered in markets])


def _cut(time: NDArray, most: int) -> NDArray:
    """Each row's step. Early steps are the shortest, as the charts move fastest then. No cut falls inside a tie."""
    places = np.arange(len(time)) if len(time) <= most else (np.arange(most) / most) ** 1.5 * len(time)
    return np.searchsorted(np.unique(time[places.astype(int)]), time, side="right") - 1


def _offered(counts: NDArray, least_share: NDArray) -> NDArray:
    """Every item is on offer throughout, unless it is absent for longer than chance explains before its first row.

    Its rate is that of its rows from then on, or if it has none here, its least share of any other market.
    """
    sizes, totals = counts.sum(axis=1), counts.sum(axis=0)
    has_come = np.logical_or.accumulate(counts > 0, axis=0)
    since = (sizes.astype(np.float32) @ has_come).clip(min=1)
    missed = np.where(totals > 0, (totals - 1) * np.log(sizes.sum() / since), least_share * sizes.sum())
    return has_come | (missed < UNLIKELY)


def _had(user: NDArray, item: NDArray, step: NDArray, n_items: int) -> NDArray:
    """[step, item]: the share of the step's rows whose user had the item from an earlier step."""
    user = np.unique(user, return_inverse=True)[1]
    by_user = np.argsort(user, kind="stable")
    starts = np.r_[0, np.bincount(user).cumsum()]
    owned = csr_array((np.zeros(len(user), dtype=np.float32), item[by_user], starts), (len(starts) - 1, n_items))
    place, shares = np.argsort(by_user), []
    for rows in np.split(np.arange(len(user)), np.flatnonzero(np.diff(step)) + 1):
        users, sizes = np.unique(user[rows], return_counts=True)
        shares.append((sizes.astype(np.float32) @ owned[users]) / np.float32(len(rows)))
        owned.data[place[rows]] = 1
    return np.array(shares)
