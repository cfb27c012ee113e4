"""Saying in words whether a model beat its baselines on validation."""

from collections.abc import Mapping

import numpy as np

from recbole_pd.evaluation.evaluator import Evaluation
from recbole_pd.evaluation.statistics import ALPHA, cluster_by_user, paired_p


def shortfall(
    model: Evaluation, baselines: Mapping[str, Evaluation], metric: str, higher_is_better: bool
) -> str | None:
    """Why the model cannot be said to beat every baseline, or nothing if it can."""
    sign = 1 if higher_is_better else -1
    for name, baseline in sorted(baselines.items(), key=lambda named: -sign * named[1].metrics[metric]):
        own, other = model.metrics[metric], baseline.metrics[metric]
        if sign * own <= sign * other:
            doubt = ""
        elif metric in model.per_user and _compute_p_value(model, baseline, metric) >= ALPHA:
            doubt = f", a lead that chance could give on {len(np.unique(np.asarray(model.users))):,} users"
        else:
            continue
        return (
            f"The model did not beat its baselines: its {metric} is {own:.4f} against {other:.4f} for {name}{doubt}. "
            "The log may hold too little of each user's taste."
        )
    return None


def _compute_p_value(model: Evaluation, baseline: Evaluation, metric: str) -> float:
    return paired_p(*(cluster_by_user(each.per_user[metric], np.asarray(model.users)) for each in (model, baseline)))
