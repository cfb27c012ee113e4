"""The shares that items would have had, were it not for popularity's pull."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
from threadpoolctl import threadpool_limits

from recbole_pd.causal.appeal import Appeal
from recbole_pd.causal.pull import ALLOWANCE, Pull, weigh
from recbole_pd.causal.steps import Steps

Z = 1.96


@dataclass(frozen=True)
class Effects:
    """All are [item]."""

    observed: NDArray
    deconfounded: NDArray
    low: NDArray
    high: NDArray
    appeal: NDArray  # The chance of being a user's first choice, if all items were on offer and none were popular.
    pull: Pull


def estimate(user: NDArray, item: NDArray, time: NDArray, market: NDArray, n_items: int) -> Effects:
    """Every item must have a row. The result is a mean over shapes and strengths, weighted by their evidence.

    Only each user's first choice of an item is evidence: repeats follow the user's own history, which looks like
    conformity. An item's shares are then scaled by its interactions for each first choice.
    """
    order = np.argsort(time, kind="stable")
    first_indices = np.sort(order[np.unique((user * n_items + item)[order], return_index=True)[1]])
    repeat_factors = np.bincount(item) / np.bincount(item[first_indices])
    user, item, time, market = (
        user[first_indices],
        item[first_indices],
        time[first_indices],
        np.unique(market[first_indices], return_inverse=True)[1],
    )
    with threadpool_limits(1):  # More threads would round differently.
        steps = Steps.of(user, item, time, market, n_items)
        pull, answers = weigh(steps)
        appeal, low, high = _mixed(answers.appeals, answers.chances)
        # An answer that lost only by the benefit of the doubt is not ruled out, so the intervals hold it too.
        _, open_low, open_high = _mixed(answers.appeals, answers.open_chances)
        low, high = np.minimum(low, open_low), np.maximum(high, open_high)
        on_offer = (steps.counts.sum(axis=1) / (steps.offered @ appeal)) @ steps.offered / len(item)
    first = appeal * on_offer
    shares = _without_repeats(first, np.bincount(user))
    observed, order = np.bincount(item) / len(item), np.argsort(first)

    def margin(end: NDArray) -> NDArray:
        """From the shares to this end of the appeals' interval, as a factor. The pull's allowance widens it."""
        reached = end * on_offer * np.interp(end * on_offer, first[order], (shares / first)[order])
        return np.exp(np.hypot(np.log(reached / shares), ALLOWANCE * np.log(observed / shares)))

    observed_total, total = (values * repeat_factors / (values @ repeat_factors) for values in (observed, shares))
    return Effects(observed_total, total, total / margin(low), (total * margin(high)).clip(max=1), appeal, pull)


def _mixed(appeals: list[Appeal], chances: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The mean of each item's share of all appeal, and the ends of its interval."""
    mean, square = 0.0, 0.0
    for appeal, chance in zip(appeals, chances, strict=True):
        log_shares = appeal.mean - logsumexp(appeal.mean + appeal.variance / 2)
        shares = np.exp(log_shares)
        variance = appeal.variance * (1 - 2 * shares) + shares**2 @ appeal.variance  # The total is uncertain too.
        mean, square = mean + chance * log_shares, square + chance * (log_shares**2 + variance)
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    shares = softmax(mean + deviation**2 / 2)
    return shares, np.minimum(np.exp(mean - Z * deviation), shares), np.maximum(np.exp(mean + Z * deviation), shares)


def _without_repeats(first: NDArray, user_rows: NDArray) -> NDArray:
    """The shares of all rows, given those of first choices. A user's later choices are among what they have left."""
    left, rows = np.ones(len(first)), np.zeros(len(first))
    for users in np.bincount(user_rows)[::-1].cumsum()[::-1][1:]:  # Those who make a first choice, a second and so on.
        chances = np.minimum(first * left / max(first @ left, 1e-300), left)
        left, rows = left - chances, rows + users * chances
    return rows / rows.sum()
