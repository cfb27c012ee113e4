"""CausE (Bonner and Vasile, RecSys 2018)."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field
from torch import Tensor

from recbole_pd.data.batches import Batch
from recbole_pd.data.splits import even_chances
from recbole_pd.models.bpr import FastBPR
from recbole_pd.models.losses import binary
from recbole_pd.ranking.lookup import Lookup, Table, pick
from recbole_pd.settings import FactorSettings, NonNegative, Share


class CausE(FastBPR):
    """An item has a control vector for the log as it is, and a treatment vector for a sample that is even over items.

    A penalty ties the two. It ranks by the control vectors, which did best in the paper.
    """

    defaults_name = "CausE"

    class Settings(FactorSettings):
        cause_share: Annotated[Share, Field(gt=0)]
        cause_discrepancy: NonNegative

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.treatment = Table(self.n_items, self.settings.embedding_size)
        chances = even_chances(self.data.rows.item, self.settings.cause_share, cap=1.0)
        self.is_treated = self.constant(np.random.default_rng(self.seed).random(len(chances)) < chances)

    def row_losses(self, batch: Batch, lookup: Lookup) -> Tensor:
        users, control = self.backbone.encode(batch, batch.items, lookup, self.random)
        treatment = lookup.rows(self.treatment, batch.items)
        items = control.lerp(treatment, pick(self.is_treated, batch.rows)[:, None])
        discrepancy = (control - treatment).square().sum(dim=-1).mean(dim=0)
        return binary((users * items).sum(dim=-1)) + self.settings.cause_discrepancy * discrepancy
