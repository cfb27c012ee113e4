"""Item popularity by stage, and what it says about a log."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from recbole_pd.errors import InputError

MAX_CELLS = 100_000_000


def stage_counts(stage: NDArray, item: NDArray, n_items: int) -> NDArray:
    """counts: [stage, item]."""
    n_stages = int(stage.max()) + 1
    if n_stages * n_items > MAX_CELLS:
        raise InputError(
            f"{n_stages:,} stages of {n_items:,} items exceed the limit of {MAX_CELLS:,} cells in the popularity "
            f"table. Set n_stages to {MAX_CELLS // n_items} or less."
        )
    cells = np.bincount(stage.astype(np.int64) * n_items + item, minlength=n_stages * n_items)
    return cells.reshape(n_stages, n_items).astype(np.int32)


def relative(counts: NDArray) -> NDArray:
    """m = count / the largest count, along the last axis."""
    largest = counts.max(axis=-1, keepdims=True)
    return counts / np.where(largest > 0, largest, 1)


def popularity(counts: NDArray, smoothing: float = 0.0, carry: float = 0.0) -> NDArray:
    """m: [stage, item], from `counts` [stage, item]. See `iterate_popularity`."""
    stages = (m for _, m in iterate_popularity(counts, smoothing, carry))
    return np.fromiter(stages, np.dtype((float, counts.shape[1:])), len(counts))


def iterate_popularity(counts: Iterable[NDArray], smoothing: float, carry: float) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield each stage's counts [item] and m [item]. The paper's m is an item's count over the stage's largest.

    Each stage's counts gain `carry` times the stage before's, and `smoothing` from the stage of the item's first row
    on. Before that stage, m is 0.
    """
    carried, is_released = np.zeros(1), np.zeros(1, dtype=bool)
    for stage_counts in counts:
        carried, is_released = stage_counts + carry * carried, is_released | (stage_counts > 0)
        yield stage_counts, relative(carried + smoothing * is_released)


def rank_bands(m: NDArray, n_bands: int) -> NDArray:
    """Each item's band, from 0 at the top of the charts, along the last axis. Bands share the items with m > 0."""
    from scipy.stats import rankdata  # It would slow the start of every `recommend`.

    present = (m > 0).sum(axis=-1, keepdims=True).clip(min=1)
    return ((rankdata(-m, axis=-1) - 0.5) * n_bands // present).clip(max=n_bands - 1).astype(np.int64)


def drift(counts: NDArray) -> NDArray:
    """The Jensen-Shannon divergence, in nats, between the item shares of each stage and the next."""
    shares = counts / counts.sum(axis=1, keepdims=True)

    def entropy(p: NDArray) -> NDArray:
        return -(p * np.log(np.where(p > 0, p, 1))).sum(axis=1)

    return entropy((shares[1:] + shares[:-1]) / 2) - (entropy(shares[1:]) + entropy(shares[:-1])) / 2


def popularity_groups(totals: NDArray, groups: int = 10) -> NDArray:
    """Each item's group, most popular first, where the groups hold about equal shares of all rows."""
    order = np.argsort(-totals, kind="stable")
    rows_before = np.cumsum(totals[order]) - totals[order]
    group = np.empty(len(totals), dtype=np.int64)
    group[order] = np.minimum(rows_before * groups // totals.sum(), groups - 1)
    return group


def head_items(totals: NDArray, share: float = 0.2) -> NDArray:
    """Whether each item is among the most popular `share` of the items that have a row."""
    head = np.zeros(len(totals), dtype=bool)
    head[np.argsort(-totals, kind="stable")[: max(1, round(share * np.count_nonzero(totals)))]] = True
    return head
