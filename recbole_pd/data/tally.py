"""The count of each item's rows, as it stands after training and any newer rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_pd.causal import learned
from recbole_pd.causal.activity import Activity
from recbole_pd.causal.forecasts import Trend, widened
from recbole_pd.data.incremental_stages import find_window
from recbole_pd.data.purchases import Purchases
from recbole_pd.data.rows import Rows, StagedRows
from recbole_pd.errors import InputError


@dataclass(frozen=True, eq=False)
class Tally:
    """What is worked out of the rows is made when first asked for, and from then on kept up with newer rows."""

    data: StagedRows
    newer: tuple[Rows, ...] = ()  # As they arrived.
    summaries: dict = field(default_factory=dict)  # A `Trend` for each half-life, and the `Activity` under None.
    networks: dict[float, NDArray] = field(default_factory=dict)  # The learned forecast's weights, by horizon.
    estimates: dict[str, NDArray] = field(default_factory=dict)  # Of the training rows alone, as the networks are.
    late: tuple[Rows, ...] = ()  # Rows that arrived out of order. The forecast counts them once they are trained on.

    def trend(self, half_life: float) -> Trend:
        """`half_life` is a share of the training rows."""
        return self._summary(half_life)

    @property
    def activity(self) -> Activity:
        return self._summary(None)

    @cached_property
    def purchases(self) -> Purchases:
        return Purchases.of(self.rows().clicks(), self.data.n_items)

    def network(self, horizon: float) -> NDArray:
        if horizon not in self.networks:
            rows = self._training_rows()
            self.networks[horizon] = learned.learn(rows.user, rows.item, rows.time, self.data.n_items, horizon)
        return self.networks[horizon]

    def appeal(self) -> NDArray:
        """[item]: the shares of first choices with popularity's pull removed. An untrained item has the mean."""
        from recbole_pd.causal import effects  # Its libraries would slow the start of every `recommend`.

        if "appeal" not in self.estimates:
            rows = self._training_rows()
            items, item = np.unique(rows.item, return_inverse=True)
            appeal = effects.estimate(rows.user, item, rows.time, np.zeros(len(rows), dtype=int), len(items)).appeal
            self.estimates["appeal"] = np.bincount(items, appeal)
        appeal = widened(self.estimates["appeal"], self.data.n_items)
        return np.where(appeal > 0, appeal, appeal[appeal > 0].mean())

    def after(self, rows: Rows) -> Tally:
        if not len(rows):
            return self
        summaries = {key: made.after(rows.item, rows.time) for key, made in self.summaries.copy().items()}
        return replace(self, newer=(*self.newer, rows), summaries=summaries)

    def with_late_rows(self, rows: Rows) -> Tally:
        return replace(self, late=(Rows.concatenate([*self.late, rows]),)) if len(rows) else self

    def with_items(self, n_items: int) -> Tally:
        """The same, with room for items that have no row yet."""
        if n_items <= self.data.n_items:
            return self
        summaries = {key: made.with_items(n_items) for key, made in self.summaries.copy().items()}
        return replace(self, data=self.data.with_item_count(n_items), summaries=summaries)

    def without_users(self, users: NDArray) -> Tally:
        """Return the statistics of all other users' rows. A stage that becomes empty is removed."""
        data = self.data
        stage = np.unique(data.stage[~np.isin(data.rows.user, users)], return_inverse=True)[1].astype(np.int32)
        return self._transform_rows(lambda rows: rows[~np.isin(rows.user, users)], stage)

    def with_times_clipped(self, max_time: float) -> Tally:
        return self._transform_rows(lambda rows: replace(rows, time=rows.time.clip(max=max_time)), self.data.stage)

    def _transform_rows(self, transform: Callable[[Rows], Rows], stage: NDArray) -> Tally:
        newer, late = (tuple(filter(len, map(transform, parts))) for parts in (self.newer, self.late))
        if not len(self.data.rows):  # Without the training rows, the summaries cannot be computed again.
            return replace(self, newer=newer, late=late)
        data = replace(self.data, rows=transform(self.data.rows), stage=stage, dense_counts=None, _timelines={})
        return Tally(data, newer, networks=self.networks, late=late)

    @property
    def untrained_parts(self) -> tuple[Rows, ...]:
        return *self.newer, *self.late

    @property
    def parts(self) -> tuple[Rows, ...]:
        return self.data.rows, *self.untrained_parts

    @property
    def row_count(self) -> int:
        return int(self.data.stage_sizes.sum()) + sum(map(len, self.untrained_parts))

    def rows(self) -> Rows:
        return Rows.concatenate(self.parts)

    def get_untrained_rows(self) -> Rows:
        """Return the rows that have not been trained on, in an order that does not depend on their batches."""
        rows = Rows.concatenate([Rows.create_empty(), *self.untrained_parts])
        return rows[np.lexsort((rows.clicked, rows.item, rows.user, rows.time))]

    def get_recent_rows(self) -> Rows:
        """Return the rows of the training window, followed by those that have not been trained on."""
        window, first_stage = find_window(self.data)
        return Rows.concatenate([self.data.rows[window] if first_stage else self.data.rows, *self.untrained_parts])

    def _summary(self, half_life: float | None) -> Any:
        if half_life not in self.summaries:
            rows = self._training_rows()
            if half_life is None:
                made: Trend | Activity = Activity.empty(self.data.n_items, len(rows)).after(rows.item, rows.time)
            else:
                made = self.data.trend(half_life)
            for newer in self.newer:
                made = made.after(newer.item, newer.time)
            self.summaries[half_life] = made
        return self.summaries[half_life]

    def _training_rows(self) -> Rows:
        if not len(self.data.rows):
            raise InputError("A model from release 0.1.0 did not keep its rows, which this needs. Fit it again.")
        return self.data.rows
