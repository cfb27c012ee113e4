"""Interactions as plain arrays of internal ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recbole_pd.causal.forecasts import Trend, decayed_counts, widened
from recbole_pd.causal.popularity import stage_counts
from recbole_pd.causal.stages import cut_stages, later_rows
from recbole_pd.data.itemlists import ItemLists, ItemSets, distinct, list_starts, stable_order

CURRENT = 0.02  # The half-life of current popularity, as a share of the rows.


@dataclass(frozen=True)
class Rows:
    user: NDArray
    item: NDArray
    time: NDArray  # All 0 in a log without time.
    clicked: NDArray  # All true in a log without labels.

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, index: Any) -> Rows:
        return Rows(*(getattr(self, f.name)[index] for f in fields(self)))

    def __add__(self, other: Rows) -> Rows:
        return Rows.concatenate([self, other])

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    @classmethod
    def create_empty(cls) -> Rows:
        return cls(np.arange(0), np.arange(0), np.zeros(0), np.ones(0, dtype=bool))

    def clicks(self) -> Rows:
        return self if self.clicked.all() else self[self.clicked]

    @property
    def repeat_share(self) -> float:
        """The share of rows whose user and item are also in an earlier one."""
        return 1 - len(distinct(self.user * (self.item.max() + 1) + self.item)) / len(self)

    def current_popularity(self, n_items: int) -> NDArray:
        """[item]: decayed counts, as they stand after the last row."""
        return decayed_counts(self.item, later_rows(self.time), CURRENT * len(self), n_items)

    def sets(self, n_users: int, n_items: int) -> ItemSets:
        return ItemSets.of(self.user, self.item, n_users, n_items)

    def timelines(self, n_users: int, seed: int) -> tuple[ItemLists, NDArray]:
        """Each user's clicks in time order, and for each row how many clicks in those lists lie before it."""
        clicks, before = self.click_order(seed)
        return ItemLists(list_starts(self.user[clicks], n_users), torch.from_numpy(self.item[clicks])), before

    def click_order(self, seed: int) -> tuple[NDArray, NDArray]:
        """The clicks' row numbers, by user and then by time, and for each row how many of those lie before it.

        Rows tied in time are ordered by a seeded hash of their ids, so their order here plays no part.
        """
        order = np.argsort(self._moments() << np.uint64(32) | self._hashes(seed), kind="stable")
        order = order[stable_order(self.user[order])]
        clicked = self.clicked[order]
        before = np.empty(len(order), dtype=np.int64)
        before[order] = clicked.cumsum() - clicked
        return order[clicked], before

    def _moments(self) -> NDArray:
        """Each row's place among the distinct times."""
        return np.unique(self.time, return_inverse=True)[1].astype(np.uint64)

    def _hashes(self, seed: int) -> NDArray:
        """32 well-mixed bits from each row's ids."""
        mixed = (self.user * 1_000_003 + self.item + seed % 2**31 * 7_919).astype(np.uint64)
        for _ in range(2):
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        return mixed >> np.uint64(32)


@dataclass(frozen=True)
class StagedRows:
    """Training rows, cut into stages."""

    rows: Rows
    stage: NDArray  # [row]
    n_users: int
    n_items: int
    dense_counts: NDArray | None = None  # [stage, item]. If None, the counts are those of `rows`.
    initial_stage_count: int | None = None  # Before the first update, if there was one.
    _timelines: dict[int, tuple[ItemLists, NDArray]] = field(default_factory=dict)

    @classmethod
    def cut(cls, rows: Rows, n_users: int, n_items: int, stages: int, by: str, key: str | None = None) -> StagedRows:
        stage = cut_stages(rows.time, stages, by, key)
        return cls(rows, stage, n_users, n_items, stage_counts(stage, rows.item, n_items))

    @cached_property
    def counts(self) -> NDArray:
        """[stage, item], for training. Inference uses `iterate_counts`, as updates can add any number of items."""
        if self.dense_counts is None:
            return stage_counts(self.stage, self.rows.item, self.n_items)
        return self.dense_counts

    @cached_property
    def stage_sizes(self) -> NDArray:
        """[stage]: the number of rows."""
        return np.bincount(self.stage) if self.dense_counts is None else self.dense_counts.sum(axis=1)

    @property
    def stage_count(self) -> int:
        return len(self.stage_sizes)

    def iterate_counts(self, last_stage_count: int | None = None) -> Iterator[NDArray]:
        """Yield the counts [item] of each stage, or of the last `last_stage_count` stages."""
        start = max(0, self.stage_count - (last_stage_count or self.stage_count))
        if self.dense_counts is not None:
            yield from self.dense_counts[start:]
            return
        indices = np.flatnonzero(self.stage >= start)
        items = self.rows.item[indices[np.argsort(self.stage[indices], kind="stable")]]
        for stage_items in np.split(items, self.stage_sizes[start:-1].cumsum()):
            yield np.bincount(stage_items, minlength=self.n_items).astype(np.int32)

    def with_item_count(self, n_items: int) -> StagedRows:
        dense_counts = None if len(self.rows) or self.dense_counts is None else widened(self.dense_counts, n_items)
        return replace(self, n_items=n_items, dense_counts=dense_counts)

    @cached_property
    def _age(self) -> NDArray:
        return later_rows(self.rows.time)

    def timelines(self, seed: int) -> tuple[ItemLists, NDArray]:
        """`Rows.timelines`, made once."""
        if seed not in self._timelines:
            self._timelines[seed] = self.rows.timelines(self.n_users, seed)
        return self._timelines[seed]

    def trend(self, half_life: float) -> Trend:
        """`half_life` is a share of the rows."""
        in_rows = half_life * len(self.rows)
        decayed = decayed_counts(self.rows.item, self._age, in_rows, self.n_items)
        return Trend(np.stack([*self.iterate_counts(2)]), decayed, in_rows, len(self.rows) / self.stage_count)

    def __deepcopy__(self, memo: dict) -> StagedRows:
        """Nothing changes them, so a copy of a model can share them."""
        return self
