"""The learned forecast: a small network from an item's activity to its share of the rows to come.

It is fitted by likelihood at many moments of the training rows. One moment alone would teach it that period's hits.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from recbole_pd.causal.activity import N_FEATURES, Activity
from recbole_pd.causal.forecasts import widened
from recbole_pd.causal.popularity import relative

FAR, NEAR = 0.15, 0.01
"""Horizons, as shares of the training rows: for a model that stands as it is, and for one that is kept up to date."""

MOMENTS, ITEMS_PER_MOMENT, HIDDEN, STEPS = 16, 3000, 16, 100
RECENT = 2  # Which of the activity's half-lives stands for what is popular now.
HEDGE = 0.1  # The share left to a plain counter, so that a surge unlike any in the log is still seen.
PRIOR = 1.0  # The pull towards the starting weights, in rows' worth of evidence.


class Moment(NamedTuple):
    """A sample of the items that had a row by then."""

    features: NDArray  # [feature, item]
    chance: NDArray  # [item] Of being in the sample.
    coming: NDArray  # [item] Its rows within the horizon, over that chance.


def learn(user: NDArray, item: NDArray, time: NDArray, n_items: int, horizon: float) -> NDArray:
    """The network's weights. Where the times allow no lesson, they are those of a mean of the decayed counts."""
    from scipy.optimize import minimize  # It would slow the start of every `recommend`, which only predicts.

    random = np.random.default_rng(0)
    linear = np.r_[np.full(N_FEATURES - 1, 1 / (N_FEATURES - 1)), 0]
    start = np.r_[linear, np.zeros(HIDDEN), random.normal(0, 0.25, (N_FEATURES + 1) * HIDDEN)]
    if not (moments := list(_moments(user, item, time, n_items, horizon, random))):
        return start
    features, chance, coming = map(_stacked, zip(*moments, strict=True))
    log_chance = np.log(chance, out=np.full_like(chance, np.inf), where=chance > 0)
    rows = coming.sum(axis=1, dtype=float)

    def loss(weights: NDArray) -> tuple[float, NDArray]:
        single = weights.astype(np.float32)  # Three times as fast, and exact enough for this many steps.
        scores, hidden = _forward(single, features)
        logits = (scores - log_chance).astype(float)
        shares = softmax(logits, axis=1)
        log_totals = logits.max(axis=1) - np.log(shares.max(axis=1))
        value = rows @ log_totals - (coming * scores).sum(dtype=float) + PRIOR * np.square(weights - start).sum()
        gradient = _backward(single, features, hidden, (rows[:, None] * shares - coming).astype(np.float32))
        return value / rows.sum(), (gradient + 2 * PRIOR * (weights - start)) / rows.sum()

    # Beyond what the log has shown only the linear part goes on, and there more rows must not mean fewer to come.
    bounds = [(0 if n < N_FEATURES - 1 else None, None) for n in range(len(start))]
    with threadpool_limits(1):  # More threads would round differently, and gain nothing at this size.
        return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": STEPS}).x


def predict(weights: NDArray, activity: Activity) -> NDArray:
    """m̃: [item], over its largest, and 0 for an item with no row."""
    scores = np.where(activity.has_row, _forward(weights, activity.features())[0], -np.inf)
    counts = activity.decayed[RECENT]
    return relative((1 - HEDGE) * softmax(scores) + HEDGE * counts / counts.sum())


def _moments(
    user: NDArray, item: NDArray, time: NDArray, n_items: int, horizon: float, random: np.random.Generator
) -> Iterator[Moment]:
    """Spread over the later half of the rows, and never inside a tie."""
    order = np.argsort(time, kind="stable")
    user, item, time, size = user[order], item[order], time[order], len(order)
    places = (np.linspace(0.5, 1 - horizon / 2, MOMENTS) * size).astype(int)
    cuts = np.unique(np.searchsorted(time, time[places.clip(max=size - 1)]))
    activity, known = Activity.empty(n_items, size), 0
    for cut in cuts[cuts > 0]:
        activity, known = activity.after(item[known:cut], time[known:cut]), cut
        end = np.searchsorted(time, time[min(cut + int(horizon * size), size - 1)], side="right")
        # Metrics weigh users alike, so a user's rows count for less the more of them there are.
        coming = np.bincount(item[cut:end], np.bincount(user[cut:end])[user[cut:end]] ** -0.75, n_items)
        interest = activity.has_row * (0.1 + activity.decayed[RECENT] + coming)
        chance = np.minimum(1, ITEMS_PER_MOMENT * interest / interest.sum())
        chance = activity.has_row * 1.0 if activity.has_row.sum() <= ITEMS_PER_MOMENT else chance
        drawn = random.random(n_items) < chance
        if coming[drawn].any():
            yield Moment(activity.features()[:, drawn], chance[drawn], coming[drawn] / chance[drawn])


def _stacked(arrays: Sequence[NDArray]) -> NDArray:
    """[moment, ..., item]. A moment with fewer items than the others ends in zeros."""
    n_items = max(array.shape[-1] for array in arrays)
    return np.array([widened(array, n_items) for array in arrays], dtype=np.float32)


def _layers(weights: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The linear part, the hidden layer's output weights, and its input weights with the biases last."""
    linear, outer, inner = np.split(weights, [N_FEATURES, N_FEATURES + HIDDEN])
    return linear, outer, inner.reshape(N_FEATURES + 1, HIDDEN)


def _forward(weights: NDArray, features: NDArray) -> tuple[NDArray, NDArray]:
    """From [..., feature, item] to the scores [..., item] and the hidden layer [..., unit, item]."""
    linear, outer, inner = _layers(weights)
    hidden = inner[:-1].T @ features
    hidden += inner[-1][:, None]
    np.tanh(hidden, out=hidden)
    return linear @ features + outer @ hidden, hidden


def _backward(weights: NDArray, features: NDArray, hidden: NDArray, slopes: NDArray) -> NDArray:
    """The gradient of the weights, given that of the scores [moment, item]."""
    outer, column = _layers(weights)[1], slopes[:, :, None]
    steepness = 1 - hidden * hidden
    inputs = np.concatenate([features * slopes[:, None], slopes[:, None]], axis=1)
    by_layer = features @ column, hidden @ column, inputs @ steepness.swapaxes(1, 2) * outer
    return np.concatenate([gradient.sum(axis=0, dtype=float).ravel() for gradient in by_layer])
