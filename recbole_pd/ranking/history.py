"""A user's vector as a weighted sum over their latest items."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_pd.data.itemlists import ItemLists

RANK_POWER = 0.4


@dataclass(frozen=True)
class Window:
    """Several users' latest items, flat, latest first."""

    owners: Tensor  # [entry] The position of the entry's user.
    firsts: Tensor  # [user] Each user's first entry.
    items: Tensor  # [entry]
    weights: Tensor  # [entry]

    def sum_of(self, vectors: Tensor) -> Tensor:
        """[user, dimension]"""
        return F.embedding_bag(self.items, vectors, self.firsts, mode="sum", per_sample_weights=self.weights)


def window(
    timelines: ItemLists,
    users: Tensor,
    ends: Tensor,
    length: int,
    dropout: float = 0.0,
    random: torch.Generator | None = None,
) -> Window:
    """Up to `length` items just before position `ends` of each user's timeline.

    The weight at rank r is (1 + r)^−0.4, or 0 with the chance `dropout`. Each user's weights are scaled to unit norm.
    """
    sizes = (ends - timelines.starts[users]).clamp(max=length)
    owners, firsts = torch.repeat_interleave(sizes), sizes.cumsum(0) - sizes
    rank = torch.arange(len(owners), device=users.device) - firsts.index_select(0, owners)
    weights = (torch.arange(1.0, length + 1, device=users.device, dtype=torch.float32) ** -RANK_POWER).index_select(
        0, rank
    )
    if dropout:
        weights *= torch.rand(len(owners), generator=random, device=users.device, dtype=torch.float32) >= dropout
    norms = weights.new_zeros(len(users)).index_add_(0, owners, weights.square()).sqrt().clamp(min=1e-12)
    items = timelines.items.index_select(0, (ends - 1).index_select(0, owners) - rank).long()
    return Window(owners, firsts, items, weights / norms.index_select(0, owners))


def latest_sum(timelines: ItemLists, users: Tensor, vectors: Tensor, length: int) -> Tensor:
    """[user, dimension]: the weighted sum of `vectors` at the end of each user's timeline."""
    parts = users.split(1 << 14)
    return torch.cat([window(timelines, part, timelines.starts[part + 1], length).sum_of(vectors) for part in parts])
