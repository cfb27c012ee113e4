"""A diagnosis in words and tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_pd.backtesting.result import compare_models, format_verdict
from recbole_pd.causal.effects import Z
from recbole_pd.causal.popularity import drift, head_items
from recbole_pd.diagnosis.measuring import SHUFFLES, Diagnosis, K
from recbole_pd.diagnosis.shares import CANNOT_TELL, in_words
from recbole_pd.evaluation.statistics import half_width

NAMED, DRAWS = 5, 20


@dataclass(frozen=True)
class Part:
    question: str
    answer: str
    header: list[str]
    rows: list[list[str]]


def parts(found: Diagnosis) -> list[Part]:
    return [_caused(found), _misjudged(found.shares), _helps(found), _moves(found)]


def unpulled_counts(found: Diagnosis) -> NDArray:
    """[draw, item]: logs as they might have been with no pull. Estimated shares alone would leave out chance's part."""
    shares, random = found.shares, np.random.default_rng(0)
    deviation = np.log(shares["high"] / shares["low"]).to_numpy() / (2 * Z)
    drawn = shares["deconfounded"].to_numpy() * random.lognormal(-(deviation**2) / 2, deviation, (DRAWS, len(shares)))
    return random.multinomial(found.counts.sum(), drawn / drawn.sum(axis=1, keepdims=True))


def _caused(found: Diagnosis) -> Part:
    totals, pull = found.counts.sum(axis=0), found.shares.attrs["pull"]
    head = head_items(totals)
    observed, even = totals[head].sum() / totals.sum(), head.mean()
    unpulled = np.sort(unpulled_counts(found))[:, -head.sum() :].sum(axis=1).mean() / totals.sum()
    amount = "None that this log shows."
    if pull.strength > 0 and observed > max(unpulled, even):
        amount = (
            f"About {min((observed - unpulled) / (observed - even), 1):.0%} of it. The top fifth of items hold "
            f"{observed:.0%} of the rows, and without popularity's pull they would hold {unpulled:.0%}."
        )
    rows = [
        ["As logged", observed],
        *[["Without the pull", unpulled]] * (not pull.doubts),
        ["If all items were equal", even],
    ]
    return Part(
        "How much of the concentration did popularity cause?",
        in_words(pull) if pull.doubts else f"{amount} {in_words(pull)}",
        ["", "Rows held by the top fifth of items"],
        [[name, f"{share:.1%}"] for name, share in rows],
    )


def _misjudged(shares: pd.DataFrame) -> Part:
    question = "Which items are over- and under-rated?"
    if shares.attrs["pull"].doubts:
        return Part(question, CANNOT_TELL, [], [])
    gap = (shares["observed"] - shares["deconfounded"]) * (shares.attrs["pull"].shape != "none")
    over, under = shares.loc[gap[gap > 0].nlargest(NAMED).index], shares.loc[gap[gap < 0].nsmallest(NAMED).index]
    rows = [
        [
            row.item_id,
            verdict,
            *map(_share, (row.observed, row.deconfounded)),
            f"{_share(row.low)} to {_share(row.high)}",
        ]
        for verdict, items in (("over-rated", over), ("under-rated", under))
        for row in items.itertuples()
    ]
    answer = (
        "An over-rated item has more of the rows than its appeal alone would give it, and an under-rated one fewer. "
        "These are the furthest off. Where the interval holds the share of rows, chance may be the cause."
    )
    return Part(
        question,
        answer if rows else "None, as the log shows no pull.",
        ["Item", "", "Share of rows", "Without the pull", "95% interval"],
        rows,
    )


def _share(value: float) -> str:
    return f"{np.format_float_positional(100 * value, precision=2, fractional=False, trim='-')}%"


def _helps(found: Diagnosis) -> Part:
    backtest, signs = found.backtest, compare_models(found.backtest)
    opening = {-1: "Yes.", 0: "Not shown.", 1: "No."}[max(signs.values())]
    answer = (
        f"{opening} {format_verdict(backtest, signs)} All were kept up to date through the latest rows. "
        f"Recall@{K} is the share of a user's next items that their list of {K} held."
    )
    recalls, coverages = backtest.by_user(backtest.main), backtest.by_period.groupby("model").coverage.mean()
    rows = [
        [name, f"{recalls[name].mean():.4f} ± {half_width(recalls[name].to_numpy()):.4f}", f"{coverages[name]:.1%}"]
        for name in backtest.lists
    ]
    return Part("Would this help?", answer, ["Model", f"Recall@{K}", "Items recommended"], rows)


def _moves(found: Diagnosis) -> Part:
    drifts, present = drift(found.counts), found.counts > 0
    moves = drifts.mean() > found.shuffled_drift.mean(axis=1).max()
    answer = (
        f"{'Yes, more than in any' if moves else 'No more than in some'} of {SHUFFLES} shuffles of the log's times. "
        "A stage is a stretch of time that holds about as many rows as each of the others. Drift is how much the "
        "items' shares differ from the stage before (their Jensen-Shannon divergence), where 0 is not at all."
    )
    rows = [
        [str(n + 1), *span, f"{found.counts[n].sum():,}", f"{present[n].mean():.0%}", f"{drifts[n - 1]:.3f}" * (n > 0)]
        for n, span in enumerate(found.spans)
    ]
    return Part("Does popularity move?", answer, ["Stage", "From", "To", "Rows", "Items with a row", "Drift"], rows)
