"""DICE (Zheng et al., WWW 2021)."""

from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from recbole_pd.data.batches import Batch
from recbole_pd.models.bpr import BPRSettings, FastBPR
from recbole_pd.ranking.lookup import Lookup
from recbole_pd.settings import Count, NonNegative, Positive


class DICE(FastBPR):
    """The first half of each vector learns interest and the second conformity; the score is their sum."""

    defaults_name = "DICE"

    class Settings(BPRSettings):
        embedding_size: Annotated[Count, Field(multiple_of=2)]
        dice_weight: NonNegative
        dice_discrepancy: NonNegative
        dice_margin: NonNegative | None
        dice_decay: Positive
        dice_pool: Count = 40

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.totals = self.constant(self.data.counts.sum(axis=0))
        self.by_count = self.totals[1:].argsort(stable=True) + 1
        self.seen = self.data.rows.sets(self.n_users, self.n_items).to(self.device)
        self.start_epoch(0)

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        decay = self.settings.dice_decay**epoch
        self.side_weight, margin = self.settings.dice_weight * decay, (self.settings.dice_margin or 0) * decay
        ordered = self.totals[self.by_count]
        rarer = torch.searchsorted(ordered, self.totals / 2)
        commoner = len(ordered) - torch.searchsorted(ordered, self.totals + margin, right=True)
        self.n_rarer, self.n_commoner = (n * (n >= self.settings.dice_pool) for n in (rarer, commoner))

    def with_margin(self, batch: Batch) -> Tensor:
        """The batch's items, with negatives redrawn to be under half as popular as the positive, or a margin more.

        A side with too few items is skipped. If both are, or the draw is the user's own, the sampler's negative stays.
        """
        negatives = batch.items[1:]
        rarer, commoner = self.n_rarer[batch.items[0]], self.n_commoner[batch.items[0]]
        coin, place = torch.rand(2, *negatives.shape, generator=self.random, device=self.device, dtype=torch.float32)
        upward = (commoner > 0) & ((coin < 0.5) | (rarer == 0))
        drawn = self.by_count[torch.where(upward, -1 - (place * commoner).long(), (place * rarer).long())]
        own = self.seen.contains(batch.users.repeat(len(drawn)), drawn.ravel()).view_as(drawn)
        return torch.cat([batch.items[:1], torch.where(own | (rarer + commoner == 0), negatives, drawn)])

    def row_losses(self, batch: Batch, lookup: Lookup) -> Tensor:
        items = batch.items if self.settings.dice_margin is None else self.with_margin(batch)
        return self.losses_of(batch, items, lookup)

    def losses_of(self, batch: Batch, items: Tensor, lookup: Lookup) -> Tensor:
        user_vectors, item_vectors = (
            v.unflatten(-1, (2, -1)) for v in self.backbone.encode(batch, items, lookup, self.random)
        )
        dots = (user_vectors * item_vectors).sum(dim=-1)
        interest, conformity = (dots[1:] - dots[0]).unbind(dim=-1)  # How far each negative leads the positive.
        commoner = self.totals[items[1:]] > self.totals[items[0]]
        click = F.softplus(interest + conformity)
        sides = commoner * F.softplus(interest) + F.softplus(torch.where(commoner, -conformity, conformity))
        distance = _distance(user_vectors) + _distance(item_vectors).mean(dim=0)
        return (click + self.side_weight * sides).mean(dim=0) - self.settings.dice_discrepancy * distance


def _distance(halves: Tensor) -> Tensor:
    """The mean squared difference between interest and conformity."""
    interest, conformity = halves.unbind(dim=-2)
    return (interest - conformity).square().mean(dim=-1)
