"""What a model has learned of users and items, apart from popularity."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from recbole_pd.data.itemlists import ItemLists
from recbole_pd.data.rows import StagedRows
from recbole_pd.ranking.backbones import MF
from recbole_pd.ranking.scoring import with_columns


@dataclass(frozen=True, eq=False)
class Taste:
    """The vectors of a backbone that nothing trains any more."""

    backbone: MF
    item_bias: Tensor | None = None  # [item, 1], added to u·v.
    new_items: Tensor | None = None  # [item, dimension], for those that came after training.

    @property
    def trained_item_count(self) -> int:
        return len(self.tables[1]) - (0 if self.new_items is None else len(self.new_items))

    def without_new_items(self) -> Taste:
        if self.new_items is None:
            return self
        return Taste(self.backbone, None if self.item_bias is None else self.item_bias[: self.trained_item_count])

    @cached_property
    def tables(self) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            users, items = self.backbone.vectors()
        return users.detach(), items.detach() if self.new_items is None else torch.cat([items.detach(), self.new_items])

    @cached_property
    def items(self) -> Tensor:
        return self.tables[1] if self.item_bias is None else with_columns(self.tables[1], self.item_bias)

    @torch.no_grad()
    def users(self, users: Tensor, timelines: ItemLists | None) -> Tensor:
        """Without the column for the bias. A user who came after training starts as the average user."""
        table, items = self.tables
        is_trained = users < len(table)
        own = table[users * is_trained]
        if not is_trained.all():
            own[~is_trained] = self._average_user
        return self.backbone.user_vectors(own, users, items, timelines)

    def on_cpu(self, data: StagedRows, seed: int) -> Taste:
        """`data` and `seed` are those of training."""
        if self.items.device.type == "cpu":
            return self
        weights = {name: values.cpu() for name, values in self.backbone.state_dict().items()}
        backbone = type(self.backbone).restored(data, self.backbone.settings, seed, weights)
        return Taste(backbone, None if self.item_bias is None else self.item_bias.cpu())

    @cached_property
    def _average_user(self) -> Tensor:
        return self.tables[0][1:].mean(dim=0)
