"""Forecasts m̃ of the popularity to come."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recbole_pd.causal.popularity import relative, stage_counts
from recbole_pd.causal.stages import cut_stages, later_rows


def decayed_counts(item: NDArray, age: NDArray, half_life: float, n_items: int) -> NDArray:
    """Σ 2^(−age / half_life) over each item's rows."""
    return np.bincount(item, np.exp2(-age / half_life), minlength=n_items)


def widened(values: NDArray, n_items: int) -> NDArray:
    """[..., item], with zeros for new items."""
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, n_items - values.shape[-1])])


@dataclass(frozen=True)
class Trend:
    """All that a forecast needs to know of the past. Newer rows can be added without the older ones."""

    recent: NDArray  # [the last one or two stages, item] counts
    decayed: NDArray  # [item]
    half_life: float  # in rows
    stage_rows: float

    def forecast(self, method: str, alpha: float) -> NDArray:
        """m̃: [item].

        last    m[T]
        linear  m[T] + α(m[T] − m[T−1]), clipped to [1e-9, 1]
        decay   the decayed counts, over their largest
        """
        if method == "decay":
            return relative(self.decayed)
        previous, last = relative(self.recent)[[0, -1]]
        return last if method == "last" else np.clip(last + alpha * (last - previous), 1e-9, 1)

    def with_items(self, n_items: int) -> Trend:
        return Trend(widened(self.recent, n_items), widened(self.decayed, n_items), self.half_life, self.stage_rows)

    def after(self, item: NDArray, time: NDArray) -> Trend:
        """The trend once these newer rows are known. Too few for half a stage join the last one."""
        if not len(item):
            return self
        n_items = len(self.decayed)
        stages = round(len(item) / self.stage_rows)
        stage = cut_stages(time, max(stages, 1), "count")
        kept = stage >= stage.max() - 1
        counts = stage_counts(stage[kept] - stage[kept].min(), item[kept], n_items)
        recent = [self.recent, counts] if stages else [self.recent[:-1], self.recent[-1:] + counts]
        decayed = self.decayed * np.exp2(-len(item) / self.half_life)
        decayed += decayed_counts(item, later_rows(time), self.half_life, n_items)
        return Trend(np.concatenate(recent)[-2:], decayed, self.half_life, self.stage_rows)
