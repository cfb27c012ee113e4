"""Which of a model's items a list may hold, and what the user's own table says of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from logging import getLogger
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.errors import InputError
from recbole_pd.io.catalogue import ItemTable
from recbole_pd.serving.ids import Ids

MOST_CONDITIONS = 100

logger = getLogger("recbole_pd")


@dataclass(frozen=True, eq=False)
class ItemGroups:
    """Disjoint sets of items. Each user or query gets one list from each."""

    group: Tensor | None  # [item] Its group, or −1 if it is in none. None stands for one group of all items.
    item_count: int

    def __iter__(self) -> Iterator[Tensor | None]:
        """Yield a mask [item] for each group, or None for all items. There is always at least one."""
        if (group := self.group) is None:
            return iter([None])
        return (group == index for index in group[group >= 0].unique().tolist() or [0])

    def count_entries(self, k: int) -> int:
        """Return the largest number of recommendations that one user's lists of `k` items can hold in total."""
        if self.group is None:
            return min(k, self.item_count)
        return int(self.group[self.group >= 0].bincount().clamp(max=k).sum())


@dataclass(frozen=True, eq=False)
class Shelf:
    items: Ids
    table: ItemTable | None = None
    _conditions: dict[str, Tensor] = field(default_factory=dict)

    def sections(
        self, candidates: NDArray | None, blocked: NDArray | None, only: str | None, per: str | None
    ) -> ItemGroups:
        """The items that each list may hold. `candidates` and `blocked` are ids."""
        if candidates is None and blocked is None and only is None and per is None:
            return ItemGroups(None, len(self.items))
        allowed = self._listed(candidates, blocked)
        if only is not None:
            allowed &= self._meeting(only)
            if not allowed.any():
                raise InputError(f"--only {only!r} leaves none of the model's items. Loosen it.")
        if per is None:
            return ItemGroups(allowed.long() - 1, len(self.items))
        group = self._by_item(self._table_for("per").groups(per), -1).masked_fill(~allowed, -1)
        if group.max() < 0:
            raise InputError(f"None of the items to recommend has a value in the column {per!r}.")
        return ItemGroups(group, len(self.items))

    def described(self, items: NDArray) -> dict[str, Any]:
        """The table's columns, for the items with these rows."""
        return {name: values.array.take(items) for name, values in self._columns.items()} if self.table else {}

    @property
    def fields(self) -> list[pa.Field]:
        return list(self.table.columns.schema) if self.table else []

    def check_overlap(self) -> None:
        assert self.table is not None
        if (missing := int((self._place[1:] < 0).sum())) == len(self.items):
            raise InputError(
                f"{self.table.raw.name} has none of the model's items. Its ids are such as {self.table.ids[0]!r}, and "
                f"the model's such as {self.items.index[0]!r}."
            )
        if missing:
            logger.warning(f"{self.table.raw.name} lacks {missing:,} of the model's {len(self.items):,} items.")

    def _meeting(self, condition: str) -> Tensor:
        """Kept, as a service asks for the same few again and again."""
        if (found := self._conditions.get(condition)) is None:
            if len(self._conditions) >= MOST_CONDITIONS:
                self._conditions.clear()
            found = self._conditions[condition] = self._by_item(self._table_for("only").matching(condition), False)
        return found

    def _listed(self, candidates: NDArray | None, blocked: NDArray | None) -> Tensor:
        allowed = torch.full((len(self.items) + 1,), candidates is None)
        for name, ids, value in (("candidate", candidates, True), ("blocked", blocked, False)):
            if ids is not None:
                rows = self.items.rows(ids)
                allowed[rows] = value
                if unknown := int((rows == 0).sum()):
                    logger.warning(f"The model does not know {unknown:,} of the {len(rows):,} {name} items.")
        return allowed

    def _table_for(self, option: str) -> ItemTable:
        if self.table is None:
            raise InputError(f"--{option} needs a table of items. Give --items, or in Python, use `with_catalogue`.")
        return self.table

    def _by_item(self, values: NDArray, missing: Any) -> Tensor:
        return torch.from_numpy(np.append(values, missing)[self._place])

    @cached_property
    def _place(self) -> NDArray:
        """[item]: its row in the table, or −1."""
        assert self.table is not None
        place = np.full(len(self.items) + 1, -1)
        place[self.items.rows(self.table.ids).numpy()] = np.arange(len(self.table.ids))
        place[0] = -1
        return place

    @cached_property
    def _columns(self) -> dict[str, pd.Series]:
        assert self.table is not None
        by_item = self.table.columns.take(pa.array(self._place, mask=self._place < 0))
        return dict(by_item.to_pandas(types_mapper=pd.ArrowDtype).items())
