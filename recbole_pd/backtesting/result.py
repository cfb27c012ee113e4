"""A backtest's figures, its verdict in words, and its page."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_pd.backtesting.measures import TOP_SHARE, Played
from recbole_pd.evaluation.statistics import against
from recbole_pd.io.writing import replacing
from recbole_pd.pages import chart, page, short
from recbole_pd.serving.fitting import MANY_REPEATS

CURRENT = "Your lists"
UNDATED = (
    "There is no verdict on your lists: they have no date, so they may have been made from the replayed rows. Give "
    "--against-date, or add a date column."
)
TERMS = {
    "recall": "The share of what a user went on to buy that their list held, as a mean over users and periods.",
    "coverage": "The share of all items so far that were in anyone's list.",
    "concentration": f"The share of the lists' places that went to the most listed {TOP_SHARE:.0%} of the items.",
}
METHOD = [
    "Each period's lists were made from the rows before it, for every user who has a row in it. A new user has no "
    "earlier row, and a new item had none when the backtest began. Trending ranks by recent sales, and BuyAgain by "
    "each user's own. Both were tuned on the rows before the backtest, as the model was.",
    "± gives the 95% interval: over users for recall, and over periods for coverage and concentration.",
    "The log records what users did while they saw the lists of the time, which favours those. Only a live test can "
    "show what other lists would have made them do.",
]


@dataclass(frozen=True, eq=False)
class Backtest:
    verdict: str
    figures: pd.DataFrame  # measure, model, value, low, high
    by_period: pd.DataFrame  # start, model, recall, coverage, concentration
    source: str
    notes: list[str]

    @classmethod
    def of(cls, played: Played, source: str, notes: list[str], is_undated: bool) -> Backtest:
        """`is_undated` says that the user's lists have no date, so that they cannot be compared."""
        verdict = format_verdict(played, compare_models(played, excluded=[CURRENT] if is_undated else []))
        return cls(
            f"{verdict} {UNDATED}" if is_undated else verdict,
            pd.DataFrame(played.figures()),
            played.by_period,
            source,
            notes,
        )

    def __repr__(self) -> str:
        header, rows = self.grid()
        return f"{pd.DataFrame(rows, columns=header).to_string(index=False)}\n\n{self.verdict}"

    def grid(self) -> tuple[list[str], list[list[str]]]:
        """The figures as text: a header, and a row for each measure."""
        rows = [
            [str(measure).capitalize(), *map(_cell, figures.itertuples())]
            for measure, figures in self.figures.groupby("measure", sort=False)
        ]
        return ["", *self.figures.model.unique()], rows

    def save(self, path: str | PathLike) -> None:
        """Write the page."""
        charts = [(name.capitalize(), text, chart(partial(self._over_time, name))) for name, text in TERMS.items()]
        header, rows = self.grid()
        html = page("backtest.html", result=self, header=header, rows=rows, charts=charts, notes=[*METHOD, *self.notes])
        with replacing(Path(path)) as draft:
            draft.write_text(html, encoding="utf-8")

    def _over_time(self, measure: str, axes: Any) -> None:
        for name, rows in self.by_period.groupby("model", sort=False):
            axes.plot(rows["start"], rows[measure], marker="o", markersize=4, label=" " + short(str(name)))
        axes.set(xlabel="Start of the period", ylabel=measure.capitalize(), ylim=(0, None))
        starts = self.by_period.start.drop_duplicates()
        axes.set_xticks(shown := starts[:: -(-len(starts) // 8)], shown.astype(str), rotation=30, ha="right")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, columnspacing=1)


def _cell(figure: Any) -> str:
    width = max(figure.high - figure.value, figure.value - figure.low)
    return f"{figure.value:.3f}" + ("" if pd.isna(width) else f" ± {width:.3f}")


def compare_models(played: Played, excluded: Collection[str] = ()) -> dict[str, int]:
    """Return 1 for each baseline that is significantly better than the model, −1 if worse, and otherwise 0."""
    values, (model, *_) = played.by_user(played.main), played.lists
    tests = against({name: values[name].to_numpy() for name in values if name not in excluded}, model)
    return {name: sign for name, (sign, _) in tests.items()}


def format_verdict(played: Played, signs: dict[str, int]) -> str:
    values, (model, *_) = played.by_user(played.main), played.lists
    sentences = [f"By {played.main}, over {len(values):,} users and {len(played.periods):,} periods:"]
    for baseline in sorted(signs, key=lambda name: name != CURRENT):
        relation = {-1: "is better than", 1: "is worse than", 0: "cannot be told from"}[signs[baseline]]
        name = "your lists" if baseline == CURRENT else baseline
        sentences.append(
            f"{model} {relation} {name} ({values[model].mean():.3f} against {values[baseline].mean():.3f})."
        )
    if not played.repeatable and (share := played.purchases.is_repeat.mean()) >= MANY_REPEATS:
        sentences.append(f"But {share:.0%} of purchases are repeats, which it leaves out. --repeatable=true adds them.")
    return " ".join(sentences)
