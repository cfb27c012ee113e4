"""TIDE (Zhao et al., TKDE)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.data.batches import Batch
from recbole_pd.data.rows import Rows
from recbole_pd.data.tally import Tally
from recbole_pd.models.bpr import BPRSettings, FastBPR
from recbole_pd.ranking.lookup import Lookup, Table
from recbole_pd.ranking.weights import Weigh
from recbole_pd.settings import Positive


class TIDE(FastBPR):
    """tanh(q_i + β_i Σ_earlier exp(−Δt / τ)) · softplus(u·v): lasting quality, passing conformity, and match."""

    defaults_name = "TIDE"
    match = "softplus"

    class Settings(BPRSettings):
        learning_rate: Positive
        tide_tau: Positive
        tide_tau_share: Positive | None = None
        tide_learning_rate: Positive

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        rate = self.settings.tide_learning_rate / self.settings.learning_rate
        self.quality_and_beta = Table(self.n_items, 2, fill=-1.0, penalised=False, rate=rate)
        self.quality_and_beta.weight.data[:, 1] = -4.0
        # Items take turns on one time line, too far apart to affect each other, so one running sum serves all.
        rows = self.data.rows
        self.tau = (self.settings.tide_tau_share or 0) * float(np.ptp(rows.time)) or self.settings.tide_tau
        clock = (rows.time - rows.time.min()) / self.tau
        self.gap = float(clock.max()) + 40
        events = np.r_[-np.inf, np.sort(rows.item * self.gap + clock)]
        self.clock, self.events, self.log_sums = (
            torch.from_numpy(values).to(self.device) for values in (clock, events, np.logaddexp.accumulate(events))
        )

    def conformity(self, batch: Batch) -> Tensor:
        """Σ exp(−Δt / τ) over each item's rows before the row's time: [1 + negatives, row]."""
        now = batch.items.double() * self.gap + self.clock[batch.rows]
        return (self.log_sums.take(torch.searchsorted(self.events, now) - 1) - now).float().exp()

    def scores(self, batch: Batch, lookup: Lookup) -> Tensor:
        quality, beta = F.softplus(lookup.rows(self.quality_and_beta, batch.items)).unbind(dim=-1)
        return self.appeal(batch, quality, beta * self.conformity(batch)) * F.softplus(super().scores(batch, lookup))

    def appeal(self, batch: Batch, quality: Tensor, conformity: Tensor) -> Tensor:
        return (quality + conformity).tanh()

    def weigh(self) -> Weigh:
        quality, beta = F.softplus(self.quality_and_beta.weight.detach().cpu().double()).numpy().T
        return Appeal(quality, beta, self.tau)


@dataclass(frozen=True)
class Appeal:
    """TIDE's weights after the latest row."""

    quality: NDArray  # [item]
    beta: NDArray  # [item]
    tau: float

    def __call__(self, tally: Tally, choices: Mapping[str, Any]) -> NDArray:
        return np.tanh(self.quality + self.conformity(tally.rows()))

    def conformity(self, rows: Rows) -> NDArray:
        return self.beta * np.bincount(rows.item, np.exp((rows.time - rows.time.max()) / self.tau), len(self.beta))
