"""Drawing negative items from a stage."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.causal.popularity import popularity
from recbole_pd.data.batches import Shared
from recbole_pd.data.itemlists import ItemSets
from recbole_pd.settings import Sampling

REDRAWS = 30


@dataclass(eq=False)
class Negatives:
    counts: NDArray  # [stage, item]
    settings: Sampling
    device: torch.device
    smoothing: float = 0.0
    _inclusions: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    @property
    def n_items(self) -> int:
        return self.counts.shape[1]

    def unseen(self, seen: ItemSets, users: Tensor, stages: Tensor, random: torch.Generator) -> Tensor:
        """One item for each user, outside their set. No user may have every item."""
        items = self._propose(stages, random)
        clashes = seen.contains(users, items).nonzero()[:, 0]
        for _ in range(REDRAWS):
            if not len(clashes):
                return items
            items[clashes] = proposed = self._propose(stages[clashes], random)
            clashes = clashes[seen.contains(users[clashes], proposed)]
        # These users have nearly all that their stage offers, so draw from what is left directly.
        for part in clashes.split(max(1, (1 << 22) // self.n_items)):
            unseen = torch.ones(len(part), self.n_items, device=self.device, dtype=torch.float32)
            unseen[seen.pairs(users[part])] = unseen[:, 0] = 0
            chance = unseen * self._chance[stages[part]]
            chance = torch.where(chance.sum(dim=1, keepdim=True) > 0, chance, unseen)
            items[part] = torch.multinomial(chance, 1, generator=random)[:, 0]
        return items

    def shared(self, stage: int, n_sets: int, random: torch.Generator) -> Shared:
        """Systematic sampling: each set has distinct items, each drawn with exactly its chance of inclusion."""
        if stage not in self._inclusions:
            self._inclusions[stage] = self._inclusion(self._chance[stage])
        items, cumulative = self._inclusions[stage]
        points = torch.arange(min(self.settings.shared, len(items)), device=self.device)
        points = points + uniform(n_sets, random)[:, None]
        drawn = torch.searchsorted(cumulative[1:], points, right=True).clamp_(max=len(items) - 1)
        return Shared(items[drawn].long(), (cumulative[drawn + 1] - cumulative[drawn]).log().float())

    def _propose(self, stages: Tensor, random: torch.Generator) -> Tensor:
        if self.settings.negatives == "uniform":
            return torch.randint(1, self.n_items, stages.shape, generator=random, device=self.device)
        points = stages + uniform(len(stages), random)
        return torch.searchsorted(self._cumulative, points, right=True) - stages * self.n_items

    @cached_property
    def _chance(self) -> Tensor:
        """[stage, item], in proportion to the chance of being proposed."""
        if self.settings.negatives == "popularity":
            m = popularity(self.counts, self.smoothing)
            chance = np.power(m, self.settings.power, out=m, where=m > 0)
        else:
            chance = (self.counts > 0) | (self.settings.negatives == "uniform")
        table = torch.tensor(chance, dtype=torch.float32, device=self.device)
        table[:, 0] = 0
        return table

    @cached_property
    def _cumulative(self) -> Tensor:
        """All stages' distribution functions in a row, with stage t's rising from t to t + 1."""
        sums = self._chance.double().cumsum(dim=1)
        return (sums / sums[:, -1:] + torch.arange(len(sums), device=self.device)[:, None]).ravel()

    def _inclusion(self, row: Tensor) -> tuple[Tensor, Tensor]:
        """A stage's items, and from 0, the running sum of their chances min(1, c · q) of being drawn."""
        items = row.nonzero()[:, 0]
        chance, size = row[items].double(), min(self.settings.shared, len(items))
        largest = chance.topk(size).values
        rest = chance.sum() - largest.cumsum(0) + largest
        scale = ((size - torch.arange(size, device=self.device)) / rest).max()
        return items.int(), torch.cat([chance.new_zeros(1), (chance * scale).clamp(max=1).cumsum(0)])


def uniform(size: int, random: torch.Generator) -> Tensor:
    """Draws in [0, 1), kept clear of the 1 that adding a stage's number could round them to."""
    return torch.rand(size, generator=random, device=random.device, dtype=torch.float64) * (1 - 1e-9)
