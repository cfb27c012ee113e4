"""Interventions on popularity. Each gives one weight per item, and items rank by match(u, i) · weight(i)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from recbole_pd.causal.popularity import iterate_popularity, rank_bands, relative
from recbole_pd.errors import InputError, did_you_mean

INTERVENTIONS = ("deconfounded", "backdoor", "observed", "forecast")


def check_intervention(name: str) -> str:
    """`name`, if it is an intervention or a file."""
    if name not in INTERVENTIONS and not Path(name).is_file():
        raise InputError(
            f"intervention must be {', '.join(INTERVENTIONS)} or a file of items and their popularity, "
            f"got {name!r}.{did_you_mean(name, INTERVENTIONS)}"
        )
    return name


@dataclass(frozen=True)
class Confounder:
    """Popularity Z as a trained model knows it."""

    counts: Iterable[NDArray]  # [item] for each stage. They are read once.
    gamma: float
    smoothing: float
    carry: float
    is_probability: bool
    drops: Sequence[float] = ()  # By rank band, the log of what an item loses there, beside m^γ.

    def weights(self, intervention: str) -> NDArray:
        """weight: [item], for an intervention that averages over the stages. The others are `impose`.

        backdoor      Σ_t P(t) m[t,i]^γ, with 0^0 = 1
        observed      Σ_t P(t | i) m[t,i]^γ. An item with no row has the same effect in every stage.
        deconfounded  E[z^γ] under one prior for all items. That is a constant, which only a probability needs.
        """
        if intervention == "deconfounded" and not self.is_probability:
            return np.ones(len(next(iter(self.counts))))
        totals = backdoor = observed = np.zeros(1)
        for counts, m in iterate_popularity(self.counts, self.smoothing, self.carry):
            effect = impose(m, self.gamma, self.drops)
            totals, backdoor, observed = totals + counts, backdoor + counts.sum() * effect, observed + counts * effect
        backdoor = backdoor / totals.sum()
        if intervention == "deconfounded":
            return np.full(len(totals), backdoor[totals > 0].mean())
        return backdoor if intervention == "backdoor" else np.where(totals > 0, observed / totals.clip(min=1), backdoor)


def impose(z: NDArray, power: float, drops: Sequence[float] = ()) -> NDArray:
    """z[i]^γ̃, the weight of do(Z = z). Values above 1 are taken for counts, and scaled as a stage's are."""
    weights = (relative(z) if z.max() > 1 else z) ** power
    return weights * np.exp(-np.array(drops))[rank_bands(z, len(drops))] if len(drops) else weights
