"""From every contestant's lists to figures with intervals. A visit is a user who has a row in a period."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.backtesting.calendar import Calendar
from recbole_pd.data.itemlists import ItemLists
from recbole_pd.data.periods import Period
from recbole_pd.data.rows import Rows
from recbole_pd.evaluation.statistics import cluster_by_user, half_width

ALL, FIRST, REPEAT = "recall of all purchases", "recall of first purchases", "recall of repeat purchases"
TOP_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Played:
    log: Rows
    periods: list[Period]
    calendar: Calendar
    lists: dict[str, list[Tensor]]  # For each contestant, the model first, and each period: [user, k].
    repeatable: bool  # Whether the model's job includes repeats.

    @cached_property
    def purchases(self) -> pd.DataFrame:
        """A row for each item of each visit, with a column `found: name` for each contestant."""
        first_row = {
            role: pd.Series(np.arange(len(self.log))).groupby(keys).min()
            for role, keys in (("user", self.log.user), ("item", self.log.item), ("pair", self._pairs(self.log)))
        }
        return pd.concat([self._purchases(n, first_row) for n in range(len(self.periods))], ignore_index=True)

    def _pairs(self, rows: Rows | pd.DataFrame) -> NDArray:
        return np.asarray(rows.user * (self.log.item.max() + 1) + rows.item)

    def _purchases(self, n: int, first_row: dict[str, pd.Series]) -> pd.DataFrame:
        period, queries = self.periods[n], self.periods[n].queries
        owner, item = queries.positives.pairs(queries.users)
        rows = pd.DataFrame({"period": n, "user": queries.users[owner].numpy(), "item": item.numpy()})
        rows["is_new_user"] = first_row["user"][rows.user].to_numpy() >= period.start
        rows["is_new_item"] = first_row["item"][rows.item].to_numpy() >= self.periods[0].start
        rows["is_repeat"] = first_row["pair"][self._pairs(rows)].to_numpy() < period.start
        for name, lists in self.lists.items():
            listed = ItemLists(torch.arange(len(queries.users) + 1) * lists[n].shape[1], lists[n].ravel())
            rows[f"found: {name}"] = listed.holds(owner, item).numpy()
        return rows

    @property
    def main(self) -> str:
        """The recall of the job that the model was asked to do, if any purchase is part of that job."""
        return FIRST if FIRST in self.segments and not self.repeatable else ALL

    @cached_property
    def segments(self) -> dict[str, pd.Series]:
        """The purchases that each recall counts, where there are any. Those by user and item are within `main`."""
        rows = self.purchases
        job = ~rows.is_repeat | self.repeatable
        masks = {ALL: pd.Series(True, rows.index)}
        if rows.is_repeat.any():
            masks |= {FIRST: ~rows.is_repeat, REPEAT: rows.is_repeat}
        masks |= {"recall for new users": job & rows.is_new_user, "recall for returning users": job & ~rows.is_new_user}
        masks |= {"recall of new items": job & rows.is_new_item, "recall of old items": job & ~rows.is_new_item}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def by_visit(self, segment: str) -> pd.DataFrame:
        """Each contestant's recall, by period and user."""
        rows = self.purchases[self.segments[segment]]
        found = rows.groupby(["period", "user"])[[f"found: {name}" for name in self.lists]].mean()
        return found.set_axis(list(self.lists), axis=1)

    def by_user(self, segment: str) -> pd.DataFrame:
        """A value for each user, whose mean and standard error are those of the visits' mean, clustered by user."""
        visits = self.by_visit(segment)
        users = visits.index.get_level_values("user").to_numpy()
        return pd.DataFrame({name: cluster_by_user(visits[name].to_numpy(), users) for name in visits})

    @cached_property
    def by_period(self) -> pd.DataFrame:
        """start, model, recall, coverage, concentration"""
        recall = self.by_visit(self.main).groupby("period").mean().reindex(range(len(self.periods)))
        return pd.DataFrame(
            {"start": start, "model": name, "recall": recall[name][n]} | self._spread(lists[n], self.periods[n])
            for name, lists in self.lists.items()
            for n, start in enumerate(self.calendar.labels)
        )

    def _spread(self, lists: Tensor, period: Period) -> dict[str, float]:
        """Of the items so far: the share in any list, and the share of places that the most listed hundredth take."""
        n_items = int(self.log.item[: period.start].max())  # Ids are numbered in time order.
        places = np.sort(np.bincount(lists[lists > 0].numpy()))[::-1]
        top = places[: int(np.ceil(TOP_SHARE * n_items))].sum()
        return {"coverage": min(1.0, np.count_nonzero(places) / n_items), "concentration": top / (places.sum() or 1)}

    def figures(self) -> Iterator[dict]:
        """Means with their 95% intervals: over users for a recall, and over periods for the others."""
        samples = {segment: self.by_user(segment) for segment in self.segments}
        for measure in ("coverage", "concentration"):
            samples[measure] = self.by_period.pivot_table(measure, "start", "model")
        for measure, values in samples.items():
            for name in self.lists:
                mean, width = values[name].mean(), half_width(values[name].to_numpy())
                low, high = np.clip([mean - width, mean + width], 0, 1)
                yield {"measure": measure, "model": name, "value": mean, "low": low, "high": high}
