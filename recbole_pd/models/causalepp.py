"""CausalEPP (Tan et al., KDD 2025), with the scalings of its authors' code."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from recbole_pd.causal.popularity import relative
from recbole_pd.data.batches import Batch
from recbole_pd.data.rows import Rows
from recbole_pd.models.tide import TIDE, Appeal
from recbole_pd.ranking.choices import Axis, axis
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.lookup import Lookup
from recbole_pd.ranking.scoring import Scorer, with_columns
from recbole_pd.settings import Auto, NonNegative, Positive

STEPS = 100  # Into which the training rows' span is cut.
MOVING_AVERAGE = 10  # In steps.
POPULAR = 0.8  # The quantile of a window's counts above which an item is popular.
SMOOTHING = 256  # Added to a user's number of rows.


@dataclass(frozen=True)
class Windows:
    length: float  # In the unit of time, as `step` is.
    step: float
    n_users: int
    n_items: int

    def levels(self, rows: Rows, end: float) -> tuple[NDArray, NDArray]:
        """Each user's taste for popular items and each item's popularity, from 0 to 1, in the window up to `end`."""
        rows = rows[(rows.time <= end) & (rows.time >= end - self.length)]
        counts = np.bincount(rows.item, minlength=self.n_items)
        is_popular = counts > np.quantile(counts[counts > 0] if len(rows) else counts, POPULAR)
        rows = rows[rows.user < self.n_users]
        popular, all_own = (np.bincount(rows.user, each, self.n_users) for each in (is_popular[rows.item], None))
        return relative(popular / (all_own + SMOOTHING)).astype(np.float32), relative(counts).astype(np.float32)

    def forecast(self, rows: Rows, ahead: float) -> list[NDArray]:
        """The latest `levels`, moved on by `ahead` steps of their moving averages' slopes."""
        latest, earlier = (self.levels(rows, rows.time.max() - back * self.step) for back in (0, MOVING_AVERAGE))
        moved = (now + ahead * (now - then) / MOVING_AVERAGE for now, then in zip(latest, earlier, strict=True))
        return [levels.clip(0, 1) for levels in moved]


def _appeal(quality: Tensor, conformity: Tensor, taste: Tensor, popularity: Tensor, alpha: float) -> Tensor:
    return (quality + conformity * (-alpha * (taste - popularity).abs()).exp()).tanh()


class CausalEPP(TIDE):
    """TIDE, in which conformity counts for more where the item's popularity of late suits the user's taste for it.

    Quality is scaled by the item's count, and is also trained to rank items as their counts do.
    """

    defaults_name = "CausalEPP"

    class Settings(TIDE.Settings):
        epp_alpha: NonNegative
        epp_window: Annotated[Positive, Field(le=1)]
        epp_quality_weight: NonNegative
        epp_ahead: NonNegative | Auto

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        rows, totals = self.data.rows, self.data.counts.sum(axis=0)
        span = float(np.ptp(rows.time))
        self.windows = Windows(self.settings.epp_window * span, span / STEPS, self.n_users, self.n_items)
        ends = np.linspace(rows.time.min(), rows.time.max(), STEPS + 1)
        self.step = torch.from_numpy(np.searchsorted(ends, rows.time)).to(self.device)
        by_step = zip(*(self.windows.levels(rows, end) for end in ends), strict=True)
        self.taste_at, self.popularity_at = (self.constant(np.stack(levels)) for levels in by_step)
        low, median, high = np.quantile(totals[1:], [0.25, 0.5, 0.75])
        self.totals = self.constant(totals)
        self.standing = self.constant(((totals - median) / max(high - low, 1)).clip(1e-3, 1))

    def appeal(self, batch: Batch, quality: Tensor, conformity: Tensor) -> Tensor:
        step = self.step[batch.rows]
        levels = self.taste_at[step, batch.users], self.popularity_at[step, batch.items]
        return _appeal(quality * self.standing[batch.items], conformity, *levels, self.settings.epp_alpha)

    def row_losses(self, batch: Batch, lookup: Lookup) -> Tensor:
        quality, totals = lookup.rows(self.quality_and_beta, batch.items)[..., 0], self.totals[batch.items]
        disorder = F.softplus((totals[0] - totals[1:]).sign() * (quality[1:] - quality[0])).mean(dim=0)
        return super().row_losses(batch, lookup) + self.settings.epp_quality_weight * disorder

    def choices(self) -> dict[str, Any]:
        return {"epp_ahead": 0.0 if self.axes() else self.settings.epp_ahead}

    def axes(self) -> list[Axis]:
        return [axis("epp_ahead", (0.0, 5.0, 10.0, 20.0))] if self.settings.epp_ahead == "auto" else []

    def snapshot(self) -> Fitted:
        own = {"windows": self.windows, "standing": self.standing, "alpha": self.settings.epp_alpha}
        return PersonalFitted(**vars(super().snapshot()) | own)


@dataclass(frozen=True, eq=False)
class PersonalScorer(Scorer):
    """The last column of a user's vector is their taste for popular items. The items' vectors end in 0."""

    quality: Tensor  # [item], as the next two are.
    conformity: Tensor
    popularity: Tensor
    alpha: float

    def of_dots(self, dots: Tensor, users: Tensor, items: Tensor) -> Tensor:
        appeal = _appeal(self.quality[items], self.conformity[items], users[:, -1:], self.popularity[items], self.alpha)
        return super().of_dots(dots, users, items) + appeal.clamp(min=1e-30).log()


@dataclass(frozen=True, eq=False, kw_only=True)
class PersonalFitted(Fitted):
    windows: Windows
    standing: Tensor
    alpha: float

    is_searchable = False

    @cached_property
    def _levels(self) -> list[Tensor]:
        levels = self.windows.forecast(self.tally.rows(), self.choices["epp_ahead"])
        return [torch.as_tensor(each).to(self.standing) for each in levels]

    def user_vectors(self, users: Tensor) -> Tensor:
        return with_columns(super().user_vectors(users), self._levels[0][users, None])

    @cached_property
    def scorer(self) -> Scorer:
        assert isinstance(self.weigh, Appeal)
        terms = self.weigh.quality, self.weigh.conformity(self.tally.rows())
        quality, conformity = (torch.as_tensor(term).to(self.standing) for term in terms)
        items, unweighted = with_columns(self.taste.items, 0.0), torch.zeros_like(quality)
        return PersonalScorer(
            items, self.match, unweighted, quality * self.standing, conformity, self._levels[1], self.alpha
        )
