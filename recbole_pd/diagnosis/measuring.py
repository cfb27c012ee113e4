"""Measuring what popularity did to a log, and whether the model that `fit` makes would help on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_pd.backtesting.measures import Played
from recbole_pd.backtesting.playing import Game, build_settings
from recbole_pd.causal.popularity import drift, stage_counts
from recbole_pd.causal.stages import cut_stages
from recbole_pd.config import for_log
from recbole_pd.diagnosis.shares import counted, shares_of
from recbole_pd.host.adapters.user_log import TENTHS
from recbole_pd.io.logs import Log
from recbole_pd.io.reading import span_of
from recbole_pd.serving.fitting import model_for

SHUFFLES = 19
"""A log that drifts more than all of them does so at p = 0.05."""

K = 20


@dataclass(frozen=True)
class Diagnosis:
    shares: pd.DataFrame  # As `effects` gives them.
    counts: NDArray  # [stage, item]
    spans: list[list[str]]  # Each stage's first and last time.
    shuffled_drift: NDArray  # [shuffle, stage]
    backtest: Played  # A backtest of the last tenth of the rows.
    notes: list[str]


def diagnose(log: Log, given: dict[str, Any]) -> Diagnosis:
    given = for_log(given)
    model = model_for(None, given)
    values, clicks = build_settings(model, given, K), log.clicks()
    log = counted(log, bool(values.get("repeatable")))
    shares = shares_of(log)

    time, item = log.rows["time"].to_numpy(), pd.factorize(log.rows["item"])[0]
    stage, random = cut_stages(time, TENTHS, "count"), np.random.default_rng(0)
    spans = [span_of(time[stage == n], log.reading.has_dates) for n in range(stage.max() + 1)]
    shuffled = [drift(stage_counts(random.permutation(stage), item, len(shares))) for _ in range(SHUFFLES)]

    backtest = Game.from_log(clicks, model, values, None, None, K).run(model, values)
    return Diagnosis(
        shares, stage_counts(stage, item, len(shares)), spans, np.array(shuffled), backtest, log.reading.lines()
    )
