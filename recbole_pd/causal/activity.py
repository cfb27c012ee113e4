"""What a learned forecast knows of each item: its counts over several spans, and its age. Time is counted in rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recbole_pd.causal.forecasts import decayed_counts, widened
from recbole_pd.causal.stages import later_rows

HALF_LIVES = np.array([0.0004, 0.003, 0.015, 0.08, np.inf])
"""As shares of the training rows. News needs the shortest, and a shop the longer ones."""

N_FEATURES = len(HALF_LIVES) + 1


@dataclass(frozen=True)
class Activity:
    decayed: NDArray  # [half-life, item]
    age: NDArray  # [item] The rows since its first, or 0 if it has none.
    n_rows: int  # Of training.

    @classmethod
    def empty(cls, n_items: int, n_rows: int) -> Activity:
        return cls(np.zeros((len(HALF_LIVES), n_items)), np.zeros(n_items), n_rows)

    @property
    def has_row(self) -> NDArray:
        return self.decayed[-1] > 0

    def with_items(self, n_items: int) -> Activity:
        return Activity(widened(self.decayed, n_items), widened(self.age, n_items), self.n_rows)

    def after(self, item: NDArray, time: NDArray) -> Activity:
        """Once these newer rows are known."""
        half_lives, ages = HALF_LIVES * self.n_rows, later_rows(time)
        fresh = [decayed_counts(item, ages, half_life, len(self.age)) for half_life in half_lives]
        age = np.where(self.has_row, self.age + len(item), 0)
        np.maximum.at(age, item, ages)
        return Activity(self.decayed * np.exp2(-len(item) / half_lives)[:, None] + fresh, age, self.n_rows)

    def features(self) -> NDArray:
        """[feature, item]: the log of each decayed count, then that of the age, which is scaled to be near 0."""
        return np.log(np.r_[self.decayed + 0.1, [50 * (self.age / self.n_rows + HALF_LIVES[0])]])
