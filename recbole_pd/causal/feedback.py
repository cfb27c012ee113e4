"""Logs of clicks in which the rich get richer, so that the shares without popularity's pull are known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from recbole_pd.causal.simulator import DIMENSIONS, LIMIT, check_sizes
from recbole_pd.errors import InputError

TRUTH_USERS, SEASONS = 200_000, 10
MOST_ITEMS = 5000
HALF_LIFE = 0.02  # Of the shape `recency`, as a share of a market's users.


@dataclass(frozen=True)
class Markets:
    """Users come one by one, and take a few items with chances ∝ appeal · taste · m^γ. Each market has its own m."""

    markets: int = 4
    users: int = 500  # In each market.
    items: int = 300
    clicks: float = 4.0  # For each user, on average.
    gamma: float = 0.3
    shape: str = "rank"  # m is 1 / rank, or 1 + the `count`, or 1 + the decayed count (`recency`).
    appeal: float = 0.5  # The standard deviation of its log.
    interest: float = 1.5  # The standard deviation of log taste, which is u·v.
    fashion: float = 0.0  # That of a passing part of log appeal. Above 0, it breaks an assumption of `effects`.
    seed: int = 0

    def __post_init__(self) -> None:
        check_sizes(vars(self), {"markets": 1, "users": 1, "items": 2, "clicks": 1})
        if self.items > MOST_ITEMS or self.markets * self.users * self.items > LIMIT:
            raise InputError(f"items may be at most {MOST_ITEMS:,}, and markets × users × items {LIMIT:,}. Use fewer.")
        if self.shape not in ("rank", "count", "recency"):
            raise InputError(f"shape must be rank, count or recency, got {self.shape!r}")


@dataclass(frozen=True)
class Clicks:
    market: NDArray
    user: NDArray
    item: NDArray
    time: NDArray


def simulate_markets(world: Markets) -> tuple[Clicks, NDArray]:
    """The log, and each item's share of the clicks in a very large market where popularity is hidden."""
    random = np.random.default_rng(world.seed)
    log_appeal, vectors = random.normal(0, world.appeal, world.items), random.normal(size=(DIMENSIONS, world.items))

    by_season = log_appeal + world.fashion * random.normal(size=(SEASONS, world.items))

    def arrivals(n_users: int, progress: float) -> tuple[NDArray, NDArray]:
        """How each user values each item, noise included, and how many items they take."""
        taste = random.normal(0, world.interest / np.sqrt(DIMENSIONS), (n_users, DIMENSIONS)) @ vectors
        values = by_season[int(progress * SEASONS)] + taste + random.gumbel(size=taste.shape)
        return values, random.geometric(1 / world.clicks, n_users)

    popularity, rows = np.zeros((world.markets, world.items)), []
    for turn in range(world.users):
        values, sizes = arrivals(world.markets, turn / world.users)
        m = 1 / rankdata(-popularity, axis=1) if world.shape == "rank" else 1 + popularity
        market, place, item = _best(values + world.gamma * np.log(m), sizes)
        popularity *= 2 ** (-1 / (HALF_LIFE * world.users)) if world.shape == "recency" else 1
        popularity[market, item] += 1
        rows.append([market, turn * world.markets + market, item, turn * world.items + place])
    hidden = np.concatenate([_best(*arrivals(TRUTH_USERS // 200, n / 200))[2] for n in range(200)])
    return Clicks(*np.concatenate(rows, axis=1)), np.bincount(hidden, minlength=world.items) / len(hidden)


def _best(values: NDArray, sizes: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Each user's `sizes` best items, as the user, the item's place among them, and the item."""
    user, place = np.nonzero(np.arange(values.shape[1]) < sizes[:, None])
    return user, place, np.argsort(-values, axis=1)[user, place]
