"""A diagnosis as a page, with its charts."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from recbole_pd.causal.popularity import drift
from recbole_pd.diagnosis.answers import parts, unpulled_counts
from recbole_pd.diagnosis.measuring import SHUFFLES, Diagnosis
from recbole_pd.pages import GREY, chart, page

METHOD = [
    "Each row is taken as a choice among the items on offer, by each item's own steady appeal and by its popularity "
    "just before. Only each user's first click on an item counts.",
    "The models are compared as by the backtest command: the last tenth of the rows is cut into ten periods, and in "
    "each, every user gets a list from the rows before it. Trending ranks by recent counts, and BuyAgain by each "
    "user's own. ± gives the 95% interval over users.",
]


def html(name: str, found: Diagnosis) -> str:
    concentration = "Concentration", "The higher the curve, the more of the rows go to a few items."
    drifting = "Drift", f"From each stage to the next. The band spans {SHUFFLES} shuffles of time, which is chance."
    charts = [
        [(*concentration, chart(partial(_concentration, found)))],
        [],
        [],
        [(*drifting, chart(partial(_drift, found)))],
    ]
    sections = list(zip(parts(found), charts, strict=True))
    return page("diagnosis.html", name=name, sections=sections, notes=[*METHOD, *found.notes])


def _held(counts: NDArray, shares_of_items: NDArray) -> NDArray:
    """The share of the rows that each of these shares of the items holds, most popular first."""
    held = np.r_[0, np.sort(counts)[::-1].cumsum()] / counts.sum()
    return np.interp(shares_of_items, np.linspace(0, 1, len(held)), held)


def _concentration(found: Diagnosis, axes: Any) -> None:
    x = np.linspace(0, 1, 201)
    axes.plot(x, _held(found.counts.sum(axis=0), x), label="As logged")
    if not found.shares.attrs["pull"].doubts:
        axes.plot(x, np.mean([_held(counts, x) for counts in unpulled_counts(found)], axis=0), label="Without the pull")
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="If all items were equal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Share of items, most popular first", ylabel="Share of rows")
    axes.legend(loc="lower right")


def _drift(found: Diagnosis, axes: Any) -> None:
    stages, shuffled = np.arange(2, len(found.counts) + 1), found.shuffled_drift
    axes.plot(stages, drift(found.counts), marker="o", label="This log")
    axes.plot(stages, shuffled.mean(axis=0), color=GREY, marker=".", label="Time shuffled")
    axes.fill_between(stages, shuffled.min(axis=0), shuffled.max(axis=0), color=GREY, alpha=0.25, linewidth=0)
    starts = [first.split(" ")[0] for first, _ in found.spans[1:]]
    axes.set_xticks(stages, [f"{n}: {start}" for n, start in zip(stages, starts, strict=True)], rotation=40, ha="right")
    axes.set(xlabel="Stage, and when it starts", ylabel="Drift", ylim=(0, None))
    axes.legend()
