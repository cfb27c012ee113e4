"""Choosing, on validation, the settings that need no retraining."""

from collections.abc import Callable, Iterable
from typing import Any

from recbole_pd.causal.learned import FAR

type Point = dict[str, Any]
type Axis = list[Point]
"""Alternatives in order, so that neighbours rank alike."""

type Judge = Callable[[list[Point]], list[float]]
"""Gives points their merit."""

HALF_LIVES = (0.0025, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.4, 1.0, 100.0)
ALPHAS = (0.0, 0.1, 0.25, 0.5)
GAMMAS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0, 1.2, 1.5, 1.8, 2.3)
FIRST_FORECAST: Point = {
    "forecast": "decay",
    "forecast_half_life": 0.02,
    "forecast_alpha": 0.1,
    "forecast_horizon": FAR,
}
REACH = 2


def axis(key: str, values: Iterable[Any]) -> Axis:
    return [{key: value} for value in values]


def open_keys(axes: list[Axis]) -> set[str]:
    return {key for steps in axes for point in steps for key in point}


def forecast_axes(method: str = "auto", alpha: float | str = "auto", half_life: float | str = "auto") -> list[Axis]:
    """The forecasts that these settings leave open. `linear` at α = 0 is `last`, but for its floor."""
    families = {"decay": ("forecast_half_life", half_life, HALF_LIVES), "linear": ("forecast_alpha", alpha, ALPHAS)}
    return [
        [{"forecast": name} | point for point in (axis(key, values) if given == "auto" else [{}])]
        for name, (key, given, values) in families.items()
        if method == "auto" or (method == name and given == "auto")
    ]


def climb(start: Point, axes: list[Axis], judge: Judge) -> Point:
    """Move along one axis at a time to a better point nearby, until none is."""
    scores: dict[frozenset, float] = {}
    best, previous = start, None
    while best != previous:
        previous = best
        for steps in axes:
            here = next((n for n, step in enumerate(steps) if best | step == best), None)
            near = steps if here is None else steps[max(0, here - REACH) : here + REACH + 1]
            points = {frozenset(point.items()): point for point in [best, *(best | step for step in near)]}
            if fresh := [key for key in points if key not in scores]:
                scores.update(zip(fresh, judge([points[key] for key in fresh]), strict=True))
            best = points[max(points, key=scores.__getitem__)]
    return best
