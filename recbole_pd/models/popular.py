"""Baselines that only count."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.data.tally import Tally
from recbole_pd.models.base import Ranker
from recbole_pd.ranking.choices import FIRST_FORECAST, HALF_LIVES, Axis, axis
from recbole_pd.ranking.repeats import by_own_count
from recbole_pd.ranking.weights import Weigh
from recbole_pd.settings import Auto, DataSettings, Positive

SHORT_HALF_LIVES = (0.0001, 0.0002, 0.0004, 0.001)  # For a counter of news that is kept up to date.


class MostPop(Ranker):
    """Ranks by each item's number of rows."""

    @staticmethod
    def counts(tally: Tally, choices: Mapping[str, Any]) -> NDArray:
        return np.bincount(tally.rows().item, minlength=tally.data.n_items)

    def vectors(self) -> tuple[Tensor, Tensor]:
        users = torch.zeros(self.n_users, 1, device=self.device, dtype=torch.float32)
        return users, users.new_zeros(self.n_items, 1)

    def weigh(self) -> Weigh:
        count = self.counts

        def by_rank(tally: Tally, choices: Mapping[str, Any]) -> NDArray:
            """1 / rank, with equal counts ranked by id, so that every evaluator makes the same list."""
            return 1 / (1 + np.argsort(np.argsort(-count(tally, choices), kind="stable")))

        return by_rank

    def choices(self) -> dict[str, Any]:
        return {}


class MostRecent(MostPop):
    """Ranks by the last stage's counts."""

    @staticmethod
    def counts(tally: Tally, choices: Mapping[str, Any]) -> NDArray:
        return tally.trend(1.0).recent[-1]


class Trending(MostPop):
    """Ranks by exponentially decayed counts."""

    defaults_name = "Trending"

    class Settings(DataSettings):
        forecast_half_life: Positive | Auto

    @staticmethod
    def counts(tally: Tally, choices: Mapping[str, Any]) -> NDArray:
        return tally.trend(choices["forecast_half_life"]).decayed

    def choices(self) -> dict[str, Any]:
        given = self.settings.forecast_half_life
        return {"forecast_half_life": FIRST_FORECAST["forecast_half_life"] if given == "auto" else given}

    def axes(self) -> list[Axis]:
        is_open = self.settings.forecast_half_life == "auto"
        return [axis("forecast_half_life", SHORT_HALF_LIVES + HALF_LIVES)] if is_open else []


class BuyAgain(Trending):
    """Ranks a user's own items first, by their own decayed counts, and then as `Trending` does."""

    defaults_name = "BuyAgain"
    repeats = staticmethod(by_own_count)

    class Settings(Trending.Settings):
        repeat_half_life: Positive | Auto

    def choices(self) -> dict[str, Any]:
        given = self.settings.repeat_half_life
        return super().choices() | {"repeat_half_life": 0.3 if given == "auto" else given}

    def axes(self) -> list[Axis]:
        is_open = self.settings.repeat_half_life == "auto"
        return [axis("repeat_half_life", (0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1.0, 100.0))] * is_open + super().axes()
