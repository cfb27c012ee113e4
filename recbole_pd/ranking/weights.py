"""weight(i): what popularity does to an item's score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_pd.causal import learned
from recbole_pd.causal.forecasts import widened
from recbole_pd.causal.interventions import Confounder, impose
from recbole_pd.data.tally import Tally
from recbole_pd.ranking.choices import FIRST_FORECAST

type Weigh = Callable[[Tally, Mapping[str, Any]], NDArray]
"""Each item's weight, from the rows so far and the choices that need no retraining."""

NO_INTERVENTION = FIRST_FORECAST | {"intervention": "deconfounded", "intervention_gamma": None}
"""The choices that `Intervening` reads. `intervention` is a name, or a popularity [item] to impose."""


@dataclass(frozen=True)
class Intervening:
    """The weights of the PD family. At γ = 0 all are 1, as for a model that knows nothing of popularity."""

    gamma: float = 0.0
    smoothing: float = 0.0
    carry: float = 0.0
    drops: Sequence[float] = ()
    corrections: Sequence[float] = ()  # By item, the log of a factor on its weight. Later items have none.
    is_probability: bool = False
    is_choice: bool = False  # Whether match · weight, over its sum for all items, is the chance of each being chosen.

    def __call__(self, tally: Tally, choices: Mapping[str, Any]) -> NDArray:
        weights = self._of_popularity(tally, choices)
        return weights * np.exp(widened(np.array(self.corrections), len(weights)))

    def _of_popularity(self, tally: Tally, choices: Mapping[str, Any]) -> NDArray:
        intervention, power = choices["intervention"], choices["intervention_gamma"]
        if isinstance(intervention, str) and intervention != "forecast":
            form = self.gamma, self.smoothing, self.carry, self.is_probability, self.drops
            return Confounder(tally.data.iterate_counts(), *form).weights(intervention)
        popularity = forecast(tally, choices) if isinstance(intervention, str) else intervention
        return impose(popularity, self.gamma, self.drops) if power is None else impose(popularity, power)


def forecast(tally: Tally, choices: Mapping[str, Any]) -> NDArray:
    """m̃: [item]"""
    if choices["forecast"] == "learned":
        return learned.predict(tally.network(choices["forecast_horizon"]), tally.activity)
    return tally.trend(choices["forecast_half_life"]).forecast(choices["forecast"], choices["forecast_alpha"])
