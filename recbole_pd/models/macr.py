"""MACR (Wei et al., KDD 2021)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from recbole_pd.data.batches import Batch
from recbole_pd.models.bpr import BPRSettings, FastBPR
from recbole_pd.models.losses import binary
from recbole_pd.ranking.choices import Axis, axis
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.lookup import Lookup, Table
from recbole_pd.ranking.scoring import with_columns
from recbole_pd.settings import Auto, NonNegative


class MACR(FastBPR):
    """Trains s · σ(y_i) · σ(y_u), where the y are linear in the vectors, and ranks by (s − c) · σ(y_i) · σ(y_u)."""

    defaults_name = "MACR"

    class Settings(BPRSettings):
        macr_item_weight: NonNegative
        macr_user_weight: NonNegative
        macr_c: float | Auto

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.heads = Table(2, self.settings.embedding_size, penalised=False)

    def row_losses(self, batch: Batch, lookup: Lookup) -> Tensor:
        users, items = self.backbone.encode(batch, batch.items, lookup, self.random)
        user_head, item_head = lookup.rows(self.heads, batch.users.new_tensor([0, 1]))
        y_user, y_item = (users * user_head).sum(dim=-1), (items * item_head).sum(dim=-1)
        fused = (users * items).sum(dim=-1) * y_item.sigmoid() * y_user.sigmoid()
        return (
            binary(fused)
            + self.settings.macr_item_weight * binary(y_item)
            + self.settings.macr_user_weight * binary(y_user.expand_as(y_item))
        )

    def vectors(self) -> tuple[Tensor, Tensor]:
        users, items = super().vectors()
        user_head, item_head = self.heads.weight[:, :, None]
        return (
            with_columns(users, 1.0) * (users @ user_head).sigmoid(),
            with_columns(items, -1.0) * (items @ item_head).sigmoid(),
        )

    def choices(self) -> dict[str, Any]:
        return super().choices() | {"macr_c": 0.0 if self.axes() else self.settings.macr_c}

    def snapshot(self) -> Fitted:
        return replace(super().snapshot(), adjust_items=_subtract_c)

    def axes(self) -> list[Axis]:
        return [axis("macr_c", (0.0, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 40.0))] if self.settings.macr_c == "auto" else []


def _subtract_c(items: Tensor, choices: Mapping[str, Any]) -> Tensor:
    """The last column of `vectors` subtracts 1 from the match."""
    return with_columns(items[:, :-1], items[:, -1:] * choices["macr_c"])
