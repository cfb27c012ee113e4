"""Rel-MF (Saito et al., WSDM 2020)."""

from typing import Annotated, Any

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from recbole_pd.causal.popularity import relative
from recbole_pd.data.batches import Batch
from recbole_pd.models.bpr import BPRSettings, FastBPR
from recbole_pd.ranking.lookup import Lookup, pick
from recbole_pd.settings import NonNegative, Positive


class RelMF(FastBPR):
    """The log loss of relevance, whose label is click / θ, for the chance θ = max((n / n_max)^η, clip) of being seen.

    The negatives stand for the pairs with no click, whose label is 0.
    """

    defaults_name = "RelMF"

    class Settings(BPRSettings):
        relmf_power: NonNegative
        relmf_clip: Annotated[Positive, Field(le=1)]

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        seen = relative(self.data.counts.sum(axis=0)) ** self.settings.relmf_power
        self.label = self.constant(1 / seen.clip(min=self.settings.relmf_clip))

    def row_losses(self, batch: Batch, lookup: Lookup) -> Tensor:
        scores, label = self.scores(batch, lookup), pick(self.label, batch.items[0])
        clicked = label * F.softplus(-scores[0]) + (1 - label) * F.softplus(scores[0])
        return clicked + F.softplus(scores[1:]).sum(dim=0)
