"""Intervals and paired tests over users. Values are per user, averaged over seeds; NaN marks a user without one."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import stats

ALPHA = 0.05
VERDICTS = {1: "better", -1: "worse", 0: "unclear"}


def cluster_by_user(values: NDArray, users: NDArray) -> NDArray:
    """Return a value for each distinct user, whose mean is that of `values` and whose standard error is clustered.

    `values` [list] may have several entries for one user, which are not independent.
    """
    is_present = ~np.isnan(values)
    positions = np.unique(users[is_present], return_inverse=True)[1]
    mean = values[is_present].mean()
    totals = np.bincount(positions, values[is_present] - mean)
    return mean + totals * len(totals) / len(positions)


def half_width(values: NDArray) -> float:
    """Half the width of the mean's 95% t interval."""
    values = values[~np.isnan(values)]
    return float(stats.t.ppf(1 - ALPHA / 2, len(values) - 1) * stats.sem(values)) if len(values) > 1 else np.nan


def paired_p(first: NDArray, second: NDArray) -> float:
    """The two-sided p-value of a paired t-test."""
    difference = (first - second)[~np.isnan(first - second)]
    if len(difference) < 2 or not difference.any():
        return 1.0
    error = difference.std(ddof=1) / np.sqrt(len(difference))
    return float(2 * stats.t.sf(abs(difference.mean()) / error, len(difference) - 1)) if error else 0.0


def holm(p: Mapping[str, float]) -> dict[str, float]:
    """Holm's correction: the n-th smallest of m p-values is multiplied by m − n + 1, and none may fall."""
    names = sorted(p, key=p.__getitem__)
    scaled = np.maximum.accumulate([p[name] * (len(p) - n) for n, name in enumerate(names)])
    return {name: min(1.0, float(value)) for name, value in zip(names, scaled, strict=True)}


def against(merits: Mapping[str, NDArray], reference: str) -> dict[str, tuple[int, float]]:
    """For each other row: 1 if it is significantly above the reference, −1 if below, else 0; and its corrected p."""
    p = holm({name: paired_p(values, merits[reference]) for name, values in merits.items() if name != reference})
    return {
        name: (int(np.sign(np.nanmean(merits[name] - merits[reference]))) if p[name] < ALPHA else 0, p[name])
        for name in p
    }


def winner(merits: Mapping[str, NDArray]) -> str | None:
    """The row that is significantly above every other, if there is one."""
    if len(merits) < 2:
        return None
    best = max(merits, key=lambda name: np.nanmean(merits[name]))
    return best if all(sign < 0 for sign, _ in against(merits, best).values()) else None


def verdict(sign: int, p: float) -> str:
    return f"{VERDICTS[sign]} (p < 0.001)" if p < 0.001 else f"{VERDICTS[sign]} (p = {p:.3f})"
