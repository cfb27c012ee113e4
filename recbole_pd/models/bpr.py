"""Matrix factorisation under the BPR loss, and two baselines that change one term of it."""

from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_pd.data.batches import Batch
from recbole_pd.models.base import Learner
from recbole_pd.models.formulas import bpr
from recbole_pd.models.losses import pairwise
from recbole_pd.ranking.backbones import BACKBONES
from recbole_pd.ranking.lookup import Lookup, Table, pick
from recbole_pd.ranking.scoring import with_columns
from recbole_pd.settings import Count, FactorSettings, NonNegative, Positive


class BPRSettings(FactorSettings):
    backbone: Literal["MF", "LightGCN"] = "MF"
    n_layers: Count = 2


class FastBPR(Learner):
    """BPR (Rendle et al., UAI 2009) on the fast path."""

    defaults_name = "FastBPR"
    Settings: type[FactorSettings] = BPRSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.backbone = BACKBONES[config["backbone"] or "MF"](self.data, self.settings, self.seed, self.device)
        self.sparse, self.formula = self.backbone.sparse, bpr

    def scores(self, batch: Batch, lookup: Lookup) -> Tensor:
        """[1 + negatives, row]"""
        return self.backbone.dots(batch, lookup, self.random)

    def row_losses(self, batch: Batch, lookup: Lookup) -> Tensor:
        return pairwise(self.scores(batch, lookup))

    def pair_factors(self, batch: Batch) -> Tensor:
        return torch.ones(3, len(batch), dtype=torch.float32)

    def vectors(self) -> tuple[Tensor, Tensor]:
        return self.backbone.vectors()


class IPS(FastBPR):
    """Weights each row by min((n_max / n[i])^η, clip), scaled to a mean of 1 (Schnabel et al., ICML 2016)."""

    defaults_name = "IPS"

    class Settings(BPRSettings):
        ips_power: NonNegative
        ips_clip: Positive

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        n = self.data.counts.sum(axis=0)
        weight = np.minimum((n.max() / n.clip(min=1)) ** self.settings.ips_power, self.settings.ips_clip)
        self.item_weight = self.constant(weight / np.average(weight, weights=n))

    def row_losses(self, batch: Batch, lookup: Lookup) -> Tensor:
        return super().row_losses(batch, lookup) * self.pair_factors(batch)[2]

    def pair_factors(self, batch: Batch) -> Tensor:
        return F.pad(pick(self.item_weight, batch.items[:1]), (0, 0, 2, 0), value=1.0)


class BPRTime(FastBPR):
    """u·v + (1 + b_u)(b_i + b_{i,t}), read at the last stage for ranking: BPRMF(t)-pop in Zhang et al., SIGIR 2021."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.user_bias = Table(self.n_users, 1, fill=0.0)
        self.item_bias = Table(self.n_items, 1, fill=0.0)
        self.stage_bias = Table(self.data.counts.size, 1, fill=0.0)

    def scores(self, batch: Batch, lookup: Lookup) -> Tensor:
        bias = lookup.values(self.item_bias, batch.items)
        bias = bias + lookup.values(self.stage_bias, batch.items.add(batch.stages, alpha=self.n_items))
        return super().scores(batch, lookup) + (1 + lookup.values(self.user_bias, batch.users)) * bias

    def vectors(self) -> tuple[Tensor, Tensor]:
        users, items = super().vectors()
        bias = self.item_bias.weight + self.stage_bias.weight[-self.n_items :]
        return with_columns(users, 1 + self.user_bias.weight), with_columns(items, bias)
