"""Cutting time into stages."""

import numpy as np
from numpy.typing import NDArray

from recbole_pd.errors import InputError


def cut_stages(times: NDArray, stages: int, by: str, key: str | None = None) -> NDArray:
    """Each row's stage, from 0. Rows that share a timestamp share a stage.

    `key` names the setting that asked for exactly this many stages. Without one, empty stages are left out.
    """
    ordered = np.sort(times)
    first_rows = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    if key and stages > len(first_rows):
        raise InputError(
            f"{key} is {stages}, but the rows have only {len(first_rows)} distinct times. Set it to that or less."
        )
    if by == "time":
        cuts = np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], stages + 1)[1:-1])
    else:
        cuts = _nearest_cuts(first_rows, len(times), min(stages, len(first_rows)))
    filled = np.diff(np.r_[0, cuts, len(times)]) > 0
    if key and not filled.all():
        raise InputError(
            f"{key} is {stages}, which by time leaves stage {np.argmin(filled) + 1} empty. "
            "Use fewer stages, or cut by count."
        )
    return np.searchsorted(ordered[np.unique(cuts[cuts > 0])], times, side="right").astype(np.int32)


def _nearest_cuts(first_rows: NDArray, n_rows: int, stages: int) -> NDArray:
    """The boundaries between timestamps that lie nearest to equal counts, with no boundary used twice."""
    steps = np.arange(1, stages)
    nearest = np.searchsorted((first_rows[1:] + first_rows[:-1]) / 2, steps * n_rows / stages)
    slack = np.maximum.accumulate(np.clip(nearest - steps, 0, len(first_rows) - stages))
    return first_rows[steps + slack]


def later_rows(times: NDArray) -> NDArray:
    """Each row's age, counted in rows. Tied rows share the age of their middle."""
    _, moment, size = np.unique(times, return_inverse=True, return_counts=True)
    return (len(times) - np.cumsum(size) + (size - 1) / 2)[moment]
