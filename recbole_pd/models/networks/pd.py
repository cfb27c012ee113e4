"""The model that any preset of the PD family becomes when its backbone is one of RecBole's networks."""

import random
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_pd.data.batches import Batch
from recbole_pd.data.sampler import epoch_seed
from recbole_pd.models.networks.fitted import NetworkFitted
from recbole_pd.models.networks.network import Network
from recbole_pd.models.pd import PD, ConditioningSettings
from recbole_pd.ranking.backbones import MF
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.lookup import Lookup
from recbole_pd.ranking.taste import Taste
from recbole_pd.settings import TrainingSettings


class NetworkPD(PD):
    class Settings(TrainingSettings, ConditioningSettings):
        backbone: str

    def new_backbone(self, config: Any, dataset: Any) -> Network:
        return Network(config, dataset)

    def start_epoch(self, epoch: int) -> None:
        """Networks draw from the global generators. Seeding those here lets a resumed run draw as an unbroken one."""
        super().start_epoch(epoch)
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(epoch_seed(self.seed, epoch, stream=2))

    def batch_loss(self, batch: Batch, reader: Any = Lookup) -> Tensor:
        """The network has penalties of its own."""
        return self.backbone.loss(batch, lambda scores: self.weighted_losses(batch, scores, Lookup(0.0)))

    @classmethod
    def is_plain(cls) -> bool:
        return False

    def taste(self) -> Taste:
        blanks = (torch.zeros(size, 1, device=self.device) for size in (self.n_users, self.n_items))
        return Taste(MF.of(*blanks), self.loss.item_biases())

    def snapshot(self) -> Fitted:
        part = self.backbone.inputs.dataset.followed_by(None)
        return NetworkFitted(**vars(super().snapshot()), network=self.backbone.frozen(), part=part)

    def fitted_for(self, part: Any) -> Fitted:
        fitted = super().fitted_for(part)
        assert isinstance(fitted, NetworkFitted)
        return replace(fitted, part=part)
