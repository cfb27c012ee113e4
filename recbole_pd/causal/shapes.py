"""The shapes that popularity's pull may have. Each gives m, and an item's chance is multiplied by m^γ."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

SHORT, LONG = 0.01, 0.05  # Half-lives of recency, as shares of a market's rows.

type Shape = Callable[[NDArray, NDArray], NDArray]
"""From one market's counts [step, item] and whether each item is on offer, to log m as it stood before each step."""


def earlier(counts: NDArray, half_life: float = np.inf) -> NDArray:
    """[step, item]: the decayed counts of the steps before. `half_life` is a share of the rows."""
    sizes = counts.sum(axis=1)
    fading = np.exp2(-sizes / (half_life * sizes.sum()))
    totals = np.zeros(counts.shape, dtype=np.float32)
    for t in range(1, len(counts)):
        totals[t] = totals[t - 1] * fading[t - 1] + counts[t - 1] * np.sqrt(fading[t - 1])
    return totals


def by_rank(counts: NDArray, offered: NDArray) -> NDArray:
    """m = 1 / the item's place in the charts. Tied items share the mean of their places."""
    return -np.log(rankdata(np.where(offered, -earlier(counts), 1), axis=1), dtype=np.float32)


def by_count(counts: NDArray, offered: NDArray, half_life: float = np.inf) -> NDArray:
    """m = (count + 1) / (the largest count + 1)"""
    logs = np.log1p(earlier(counts, half_life))
    return logs - logs.max(axis=1, keepdims=True)


def by_rank_and_recency(counts: NDArray, offered: NDArray) -> NDArray:
    """The geometric mean of the two. Where both pull, either alone would leave the other's work to appeal."""
    return (by_rank(counts, offered) + by_count(counts, offered, LONG)) / 2


SHAPES: list[tuple[str, Shape]] = [
    ("rank", by_rank),
    ("count", by_count),
    ("recency", partial(by_count, half_life=LONG)),
    ("recency", partial(by_count, half_life=SHORT)),
    ("rank and recency", by_rank_and_recency),
]
