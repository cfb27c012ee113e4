"""What a ranking evaluation asks: whom to make lists for, from which items, and what they should hold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.data.candidates import Candidates
from recbole_pd.data.itemlists import ItemSets

SAMPLED_SCORES, SAMPLED_USERS = 400_000_000, (2_000, 20_000)


@dataclass(frozen=True, eq=False)
class Queries:
    """A list is made from all items but the user's `hidden` ones, or else from their `candidates`."""

    blocks: list[Tensor]  # The users who have a positive.
    positives: ItemSets
    popularity: NDArray  # [item] What the measures of bias take for each item's number of rows.
    hidden: ItemSets | None = None
    candidates: Candidates | None = None

    @cached_property
    def users(self) -> Tensor:
        return torch.cat([torch.arange(0), *self.blocks])

    def sample(self, seed: int, size: int | None = None) -> Queries:
        """These, or if they are many, those of some of the users: enough to compare many rankings quickly."""
        size = size or int(np.clip(SAMPLED_SCORES // self.positives.n_items, *SAMPLED_USERS))
        if len(self.users) <= size:
            return self
        drawn = torch.zeros(len(self.positives.sizes()), dtype=torch.bool)
        drawn[np.random.default_rng(seed).choice(self.users.numpy(), size, replace=False)] = True
        if self.candidates is None:
            return replace(self, blocks=list(self.users[drawn[self.users]].split(len(self.blocks[0]))))
        return replace(self, blocks=[kept for block in self.blocks if len(kept := block[drawn[block]])])
