"""How strongly popularity pulls, and in what shape. Each answer, no pull among them, is weighed by its evidence."""

from dataclasses import dataclass
from math import hypot
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from recbole_pd.causal.appeal import Appeal, Choices
from recbole_pd.causal.shapes import SHAPES
from recbole_pd.causal.steps import Steps
from recbole_pd.causal.sway import with_own_pulls

GAMMAS = (-0.5, 2.5)  # It may fall below 0, so that an interval can hold 0 with room to spare.
GRID, ZOOMS, FINE_GRID = 9, 6, 200
NEGLIGIBLE = 8.0  # A loss of log evidence after which a γ no longer matters.
# In one market a count looks like steady appeal, and a recent count like passing appeal. So there any shape but rank
# needs this much more log evidence.
DECISIVE = np.log(100)
CLOSE = np.log(20)  # A rival with a smaller loss of log evidence is not ruled out.
ALLOWANCE = 0.07  # Tastes and the steps' length blur the pull. The interval allows this share of it for them.
WIDE = 0.5  # An interval of γ that says too little.


class Pull(NamedTuple):
    """Popularity m multiplies an item's chance by m^strength. `low` and `high` bound the 95% interval.

    It is a tuple because pandas writes a table's `attrs` to Parquet as JSON.
    """

    strength: float
    low: float
    high: float
    shape: str  # The likeliest name in `SHAPES`, or none if the log more likely has no pull.
    doubts: list[str]  # Why the log cannot tell appeal from popularity, if it cannot.


@dataclass(frozen=True)
class _Profile:
    """One shape's appeals, over the range of γ that the log allows."""

    shape: str
    gammas: NDArray
    appeals: list[Appeal]

    @property
    def log_density(self) -> NDArray:
        """Of γ, under a standard normal prior."""
        return np.array([appeal.log_evidence for appeal in self.appeals]) + norm.logpdf(self.gammas)

    @property
    def log_mass(self) -> NDArray:
        return self.log_density + np.log(self.gammas[1] - self.gammas[0])


@dataclass(frozen=True)
class Answers:
    """The appeals with no pull, and then under each shape and γ."""

    appeals: list[Appeal]
    chances: NDArray  # Where a pull was at first as likely as none.
    open_chances: NDArray  # Where each shape was as likely as none, and needed no more evidence than another.


def weigh(steps: Steps) -> tuple[Pull, Answers]:
    profiles, is_lone = [], len(steps.ends) == 1
    for name, shape in SHAPES:
        choices = Choices(steps, steps.log_popularity(shape))
        profiles.append(_profile(name, choices))
    unpulled = choices.appeal(0.0)
    masses = np.array([one.log_mass for one in profiles])
    open_chances = softmax(np.r_[unpulled.log_evidence, masses.ravel()])
    masses -= np.log(len(SHAPES)) + DECISIVE * np.array([[is_lone and one.shape != "rank"] for one in profiles])
    chances, by_shape = softmax(np.r_[unpulled.log_evidence, masses.ravel()]), logsumexp(masses, axis=1)

    low, strength, high = _quantiles(profiles, softmax(by_shape))
    best = profiles[by_shape.argmax()].shape
    if chances[0] > 0.5:
        best, strength, low, high = "none", 0.0, min(low, 0.0), max(high, 0.0)
    appeals = [unpulled, *(appeal for one in profiles for appeal in one.appeals)]
    count = next(one for one in profiles if one.shape == "count")
    stronger = [appeal.log_evidence for gamma, appeal in zip(count.gammas, count.appeals, strict=True) if gamma > high]
    doubts = {
        "No item has a second row.": steps.counts.sum(axis=0).max() < 2,
        "Items are chosen less after they were chosen, as if they sold out.": high < 0,
        "Its rows leave the strength of the pull too uncertain.": high - low > WIDE,
        "In one market, a stronger pull by total count would explain the rows about as well.": (
            is_lone and max(stronger, default=-np.inf) > max(appeal.log_evidence for appeal in appeals) - CLOSE
        ),
        "Total count explains it best, and in one market that grows with appeal too.": is_lone and best == "count",
        "Recent popularity explains it best, and appeal that changes with time would look the same.": "recency" in best,
    }
    pull = Pull(strength, low, high, best, [doubt for doubt, applies in doubts.items() if applies])
    if best != "none" and not is_lone:
        n, point = divmod(int(masses.argmax()), GRID)
        log_pull = np.float32(profiles[n].gammas[point]) * steps.log_popularity(SHAPES[n][1])
        appeals = with_own_pulls(appeals, steps, profiles[n].appeals[point], log_pull)
    return pull, Answers(appeals, chances, open_chances)


def _profile(shape: str, choices: Choices) -> _Profile:
    """Narrow a grid of γ until most of its points matter."""
    ends, nearest = GAMMAS, None
    for _ in range(ZOOMS):
        gammas, appeals = np.linspace(*ends, GRID), []
        for gamma in gammas:
            appeals.append(nearest := choices.appeal(gamma, nearest))
        profile = _Profile(shape, gammas, appeals)
        matters = np.flatnonzero(profile.log_density > profile.log_density.max() - NEGLIGIBLE)
        if len(matters) > GRID / 2:
            break
        ends = gammas[max(matters[0] - 1, 0)], gammas[min(matters[-1] + 1, GRID - 1)]
        nearest = appeals[matters[0]]
    return profile


def _quantiles(profiles: list[_Profile], chances: NDArray) -> tuple[float, float, float]:
    """γ's median if there is a pull, between the ends of its interval."""
    gammas = np.array([np.linspace(one.gammas[0], one.gammas[-1], FINE_GRID) for one in profiles])
    curves = [CubicSpline(one.gammas, one.log_density)(fine) for one, fine in zip(profiles, gammas, strict=True)]
    order = np.argsort(gammas.ravel())
    cumulative = (softmax(curves, axis=1) * chances[:, None]).ravel()[order].cumsum()
    low, median, high = np.interp([0.025, 0.5, 0.975], cumulative, gammas.ravel()[order]).tolist()
    return median - hypot(median - low, ALLOWANCE * median), median, median + hypot(high - median, ALLOWANCE * median)
