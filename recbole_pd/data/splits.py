"""Which rows train, validate and test. Each function returns the row numbers of each part."""

from collections.abc import Callable
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_pd.causal.stages import cut_stages
from recbole_pd.data.itemlists import stable_order
from recbole_pd.data.rows import Rows
from recbole_pd.errors import InputError
from recbole_pd.io.reading import epoch_span
from recbole_pd.io.times import epoch_seconds
from recbole_pd.settings import TimeSplit, UniformSplit, ValidationSplit

PAPER_VALIDATION_SHARE = 0.3
VALIDATION_FRACTION = 0.1


def by_time(rows: Rows, split: TimeSplit, seed: int) -> list[NDArray]:
    """`paper` divides the last stage's users. The others validate on the last stage but one, and test on the last."""
    if split.training_stages < 1:
        raise InputError(f"time_split.stages is {split.stages}, but the {split.protocol} protocol needs at least 3.")
    if split.at:
        return _at_dates(rows.time, split)
    stage = cut_stages(rows.time, split.stages, split.by, "time_split.stages")
    train, last = stage < split.training_stages, stage == split.stages - 1
    if split.protocol != "paper":
        valid = ~train & ~last
    else:
        users = np.random.default_rng(seed).permutation(np.intersect1d(rows.user[last], rows.user[train]))
        valid = last & np.isin(rows.user, users[: max(1, round(PAPER_VALIDATION_SHARE * len(users)))])
    return [np.flatnonzero(part) for part in (train, valid, last & ~valid)]


def _at_dates(time: NDArray, split: TimeSplit) -> list[NDArray]:
    """A row at a cut belongs to the later part."""
    if split.protocol == "paper":
        raise InputError("time_split.at starts a validation period, which the paper protocol lacks. Use forward.")
    starts = [_in_unit_of(time, moment) for moment in split.at or ()]
    cuts_passed = sum(time >= start for start in starts)
    parts = [np.flatnonzero(cuts_passed == n) for n in range(3)]
    if starts[0] >= starts[1] or not all(map(len, parts)):
        first, last = epoch_span(time)
        raise InputError(
            f"time_split.at is {split.at}, but it must rise, and leave rows for training, validation and test. "
            f"The rows run from {first} to {last}."
        )
    return parts


def _in_unit_of(time: NDArray, moment: float | str) -> float:
    """Epoch times may count seconds, or any thousandth of them."""
    if not isinstance(moment, str):
        return moment
    if not np.isfinite(seconds := epoch_seconds(latest := time.max(keepdims=True))):
        raise InputError(f"time_split.at has the date {moment}, but times such as {latest[0]:g} are none. Use numbers.")
    return datetime.fromisoformat(moment).timestamp() * round(latest[0] / seconds[0])


def uniform_over_items(item: NDArray, split: UniformSplit, seed: int) -> list[NDArray]:
    """Validation and test hold about as many rows of each item (Zheng et al., WWW 2021; Wei et al., KDD 2021)."""
    shares, random = np.array([split.train, split.valid, split.test]), np.random.default_rng(seed)
    if shares.sum() >= split.cap:
        raise InputError(f"uniform_split's train, valid and test must add up to less than its cap, {split.cap}.")
    is_drawn = random.random(len(item)) < even_chances(item, shares.sum(), split.cap)
    part = is_drawn * random.choice(len(shares), len(item), p=shares / shares.sum())
    return [np.flatnonzero(part == n) for n in range(len(shares))]


def select_validation_rows(rows: Rows, method: ValidationSplit, seed: int) -> NDArray:
    """Return a mask of about a tenth of the training `rows`. Every user and item keeps a row outside it."""
    if method == "latest":
        stage = cut_stages(rows.time, round(1 / VALIDATION_FRACTION), "count")
        is_selected = stage == stage.max()
    else:
        probability = (
            even_chances(rows.item, VALIDATION_FRACTION, UniformSplit().cap)
            if method == "uniform"
            else VALIDATION_FRACTION
        )
        is_selected = np.random.default_rng(seed).random(len(rows)) < probability
    for indices in (rows.user, rows.item):
        is_selected &= np.isin(indices, indices[~is_selected])
    return is_selected


def even_chances(item: NDArray, share: float, cap: float) -> NDArray:
    """[row]: min(cap, c / the item's number of rows), with the c at which they average `share`."""
    counts = np.bincount(item)
    ordered = np.sort(counts[counts > 0]) * cap
    # Each item gives c rows, or all that the cap allows. So c is the largest level at which the rarest are capped.
    levels = (share * len(item) - ordered.cumsum() + ordered) / np.arange(len(ordered), 0, -1)
    return np.minimum(cap, levels.max() / counts[item])


def by_group(keys: NDArray, sizes_of: Callable[[int], list[int]]) -> list[NDArray]:
    """Cut each group's rows into consecutive parts of `sizes_of(group size)`, in the order that RecBole gives them."""
    group = pd.factorize(keys)[0]
    order = stable_order(group)
    totals, kind = np.unique(np.bincount(group), return_inverse=True)
    sizes = np.array([sizes_of(int(total)) for total in totals])[kind]
    n_parts = sizes.shape[1]
    part = np.repeat(np.tile(np.arange(n_parts, dtype=np.int8), len(sizes)), sizes.ravel())
    return [order[part == n] for n in range(n_parts)]


def first_of_each_pair(user: NDArray, item: NDArray) -> NDArray:
    """Whether each row is the first with its user and item."""
    return ~pd.Series(user * (item.max(initial=0) + 1) + item).duplicated().to_numpy()
