"""Playing periods to a service, to measure it and to choose what suits it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch

from recbole_pd.data.periods import Period
from recbole_pd.evaluation.evaluator import Evaluation, Evaluator
from recbole_pd.ranking.calibration import Case
from recbole_pd.ranking.choices import Point
from recbole_pd.replay.services import FittedService, Service

NUMBERS_KEPT = 1 << 28  # About 1 GB.


@dataclass(frozen=True)
class Replay:
    """Each call plays the periods from the start. Only a small model is kept as it was in each, to be played again."""

    first: Service
    periods: Sequence[Period]
    refit: Callable[[Period], Service] | None = None  # A new model for a period. Without it, the first one keeps up.
    _kept: list[Service] = field(default_factory=list)

    def services(self) -> Iterator[tuple[Service, Period]]:
        """Each period, with a service that knows the rows before it and no others."""
        service = self.first
        yield service, self.periods[0]
        for n, (ended, period) in enumerate(pairwise(self.periods)):
            if n < len(self._kept):
                service = self._kept[n]
            else:
                service = self.refit(period) if self.refit else service.after(ended.rows)
                if n == len(self._kept) and _size(service) * len(self.periods) < NUMBERS_KEPT:
                    self._kept.append(service)
            yield service, period

    def evaluate(self, evaluator: Evaluator, points: list[Point]) -> list[Evaluation]:
        """One evaluation under each point. Its `users` holds a user once for each of their periods."""
        by_period = [
            [evaluator.of_lists(lists, period.queries) for lists in service.lists(period.queries, evaluator.k, points)]
            for service, period in self.services()
        ]
        return [_joined(each, evaluator.config["metric_decimal_place"]) for each in zip(*by_period, strict=True)]

    def cases(self, point: Point) -> Iterator[Case]:
        for service, period in self.services():
            assert isinstance(service, FittedService)
            yield service.fitted.under(**point), period.queries


def _size(service: Service) -> float:
    """Roughly how many numbers it holds."""
    if not isinstance(service, FittedService):
        return np.inf
    data = service.fitted.tally.data
    return (
        sum(table.numel() for table in service.fitted.taste.tables)
        + 12 * len(data.rows)
        + data.stage_count * data.n_items
    )


def _joined(periods: Sequence[Evaluation], digits: int) -> Evaluation:
    """A mean over users is taken over all periods' lists. Any other metric is a mean over periods, by their users."""
    users, lists = (torch.cat([getattr(one, name) for one in periods]) for name in ("users", "lists"))
    per_user = {name: np.concatenate([one.per_user[name] for one in periods]) for name in periods[0].per_user}
    sizes = [len(one.users) for one in periods if one.users is not None]
    metrics = {name: np.average([one.metrics[name] for one in periods], weights=sizes) for name in periods[0].metrics}
    metrics |= {name: np.nanmean(values) for name, values in per_user.items() if not np.isnan(values).all()}
    return Evaluation({name: round(float(value), digits) for name, value in metrics.items()}, users, lists, per_user)
