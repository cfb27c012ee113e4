"""Metrics of popularity bias, in the form that RecBole's evaluator calls. `host` registers them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_pd.causal.popularity import head_items, popularity_groups

GROUPS = 10


def recommendation_rates(lists: NDArray, totals: NDArray) -> NDArray:
    """Each popularity group's share of the slots in `lists`, most popular group first."""
    slots = np.bincount(popularity_groups(totals, GROUPS)[lists[lists > 0]], minlength=GROUPS)
    return slots / (slots.sum() or 1)


class PopularityMetric:
    smaller = False
    metric_need = ["rec.items", "data.count_items", "data.num_items"]

    def __init__(self, config: Any) -> None:
        self.topk, self.decimal_place = config["topk"], config["metric_decimal_place"]

    @staticmethod
    def totals(collected: Any) -> NDArray:
        counts = collected.get("data.count_items")
        return np.bincount(list(counts), list(counts.values()), collected.get("data.num_items"))


class RecRateSpread(PopularityMetric):
    """The standard deviation of the recommendation rate over ten groups of equal total popularity."""

    smaller = True

    def calculate_metric(self, collected: Any) -> dict[str, float]:
        lists, totals = collected.get("rec.items").numpy(), self.totals(collected)
        spreads = {k: float(recommendation_rates(lists[:, :k], totals).std()) for k in self.topk}
        return {f"recratespread@{k}": round(spread, self.decimal_place) for k, spread in spreads.items()}


class HeadRecall(PopularityMetric):
    """Recall of the fifth of items that are most popular, over the users who have such a positive."""

    metric_need = [*PopularityMetric.metric_need, "rec.topk", "rec.positives"]
    head = True

    def calculate_metric(self, collected: Any) -> dict[str, Any]:
        counted = head_items(self.totals(collected)) == self.head
        lists, (user, item) = collected.get("rec.items").numpy(), collected.get("rec.positives").numpy().T
        hits = (collected.get("rec.topk").numpy()[:, :-1] * counted[lists]).cumsum(axis=1)
        wanted = np.bincount(user, counted[item], len(lists))[:, None]
        return self.topk_result(type(self).__name__.lower(), hits / np.where(wanted > 0, wanted, np.nan))

    def topk_result(self, name: str, per_user: NDArray) -> dict[str, Any]:
        defined = per_user[~np.isnan(per_user[:, 0])]
        means = defined.sum(axis=0) / max(len(defined), 1)
        return {f"{name}@{k}": round(float(means[k - 1]), self.decimal_place) for k in self.topk}


class TailRecall(HeadRecall):
    """Recall of the other four fifths."""

    head = False


METRICS = (RecRateSpread, HeadRecall, TailRecall)
