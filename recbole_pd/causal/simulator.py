"""Logs drawn from the causal graph, so that the effect of showing an item is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from recbole_pd.causal.popularity import relative
from recbole_pd.errors import InputError

DIMENSIONS = 4
DAY = 86_400
LIMIT = 50_000_000


def check_sizes(world: dict[str, Any], least: dict[str, int]) -> None:
    """Every number must be finite, and at least 0 or what `least` says."""
    for key, value in world.items():
        if not isinstance(value, str) and not least.get(key, 0) <= value < np.inf:
            raise InputError(f"{key} must be at least {least.get(key, 0)}, got {value}")


@dataclass(frozen=True)
class World:
    users: int = 500
    items: int = 300
    stages: int = 10
    impressions: int = 2_000_000
    gamma: float = 0.3  # Conformity: the chance of a click is multiplied by m^γ.
    interest: float = 1.5  # The standard deviation of u·v.
    exposure: float = 1.0  # Items are shown in proportion to popularity^exposure.
    drift: float = 0.5  # The share of log popularity's variance that is new in each stage.
    personalised: float = 0.0  # Above 0, exposure also follows exp(personalised · u·v), against the graph.
    conformity: str = "power"  # "threshold" replaces m^γ by one step at the stage's median.
    seed: int = 0

    def __post_init__(self) -> None:
        check_sizes(vars(self), {"users": 1, "items": 2, "stages": 1, "impressions": 10 * self.stages})
        if self.drift > 1:
            raise InputError(f"drift must be at most 1, got {self.drift}")
        if self.conformity not in ("power", "threshold"):
            raise InputError(f"conformity must be power or threshold, got {self.conformity!r}")
        if max(self.users * self.items, self.stages * self.items, self.impressions) > LIMIT:
            raise InputError(f"users × items, stages × items and impressions may each be at most {LIMIT:,}. Use fewer.")


@dataclass(frozen=True)
class Impressions:
    user: NDArray
    item: NDArray
    time: NDArray
    label: NDArray


@dataclass(frozen=True)
class Simulation:
    log: Impressions
    random_test: Impressions  # do(I): items shown at random, in the same stages.
    effect: NDArray  # [user, item]: E[C(i) | U=u]


def simulate(world: World) -> Simulation:
    """Z → I, Z → C, I → C, U → C. Each stage has one timestamp and an equal share of the impressions."""
    random = np.random.default_rng(world.seed)
    affinity = random.normal(size=(world.users, DIMENSIONS)) @ random.normal(size=(DIMENSIONS, world.items))
    affinity *= world.interest / np.sqrt(DIMENSIONS)
    match = expit(affinity + random.normal(0, 0.5, world.items))

    log_z = random.normal(size=(world.stages, world.items))
    for t in range(1, world.stages):
        log_z[t] = np.sqrt(1 - world.drift) * log_z[t - 1] + np.sqrt(world.drift) * log_z[t]
    m = relative(np.exp(log_z))
    if world.conformity == "threshold":
        m = np.where(m > np.median(m, axis=1, keepdims=True), 1.0, m.min())
    conformity = m**world.gamma

    def clicks(user: NDArray, item: NDArray, stage: NDArray) -> Impressions:
        return Impressions(
            user, item, stage * DAY, random.random(len(user)) < match[user, item] * conformity[stage, item]
        )

    stage = np.arange(world.impressions) * world.stages // world.impressions
    shown = []
    for t, size in enumerate(np.bincount(stage)):
        chance = softmax(world.exposure * log_z[t] + world.personalised * affinity, axis=1) / world.users
        shown.append(random.choice(chance.size, size, p=chance.ravel()))
    log = clicks(*np.divmod(np.concatenate(shown), world.items), stage)
    at_random = (random.integers(n, size=world.impressions // 10) for n in (world.users, world.items, world.stages))
    return Simulation(log, clicks(*at_random), match * conformity.mean(axis=0))
