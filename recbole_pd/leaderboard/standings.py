"""Saved results, gathered into one table per dataset."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from recbole.evaluator import smaller_metrics

from recbole_pd.evaluation import statistics
from recbole_pd.leaderboard import store
from recbole_pd.leaderboard.jobs import Job, Row, best_trial
from recbole_pd.leaderboard.runner import Run
from recbole_pd.leaderboard.store import Result

TITLES = {
    "headrecall": "Head recall",
    "tailrecall": "Tail recall",
    "itemcoverage": "Coverage",
    "averagepopularity": "Popularity",
    "recratespread": "Rate spread",
    "giniindex": "Gini",
    "tailpercentage": "Tail share",
    "shannonentropy": "Entropy",
    "logloss": "LogLoss",
} | {name.lower(): name for name in ("Recall", "Precision", "Hit")}


def title(metric: str) -> str:
    name, at, k = metric.partition("@")
    return TITLES.get(name, name.upper()) + at + k


@dataclass(eq=False)
class Standing:
    """One row on one dataset."""

    key: str
    seeds: dict[int, Result] = field(default_factory=dict)
    tuning: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    failed: bool = False
    sign: int = 0  # Against the reference.
    p: float | None = None
    wins: bool = False

    @property
    def name(self) -> str:
        return self.each("name")[0] if self.seeds else self.key

    def each(self, key: str) -> list[Any]:
        return [result.values[key] for result in self.seeds.values() if key in result.values]

    @property
    def metrics(self) -> dict[str, float]:
        return pd.DataFrame(self.each("metrics")).mean().to_dict()

    @property
    def train_seconds(self) -> float:
        return float(np.mean(self.each("train_seconds")))

    def per_user(self, metric: str) -> NDArray | None:
        values = [result.per_user[metric] for result in self.seeds.values() if metric in result.per_user]
        return np.mean(values, axis=0) if values else None

    def half_width(self, metric: str) -> float | None:
        values = self.per_user(metric)
        return None if values is None else statistics.half_width(values)


@dataclass(frozen=True)
class Board:
    """One dataset's rows, best first."""

    name: str
    about: dict[str, Any]
    rows: list[Standing]
    reference: str | None

    @property
    def metric(self) -> str:
        return self.about["valid_metric"]

    @property
    def finished(self) -> list[Standing]:
        return [row for row in self.rows if row.seeds]

    @property
    def metrics(self) -> list[str]:
        return list(self.finished[0].metrics) if self.finished else [self.metric]


def boards(run: Run) -> list[Board]:
    done = {(job.dataset_name, row.name): _standing(run, job, row) for job in run.jobs for row in job.rows}
    result = []
    for name, about in run.datasets.items():
        rows = [done.get((name, key)) or Standing(key, problem="Not run on this dataset.") for key in run.plan.models]
        metric = about["valid_metric"]
        direction = -1 if metric.partition("@")[0] in smaller_metrics else 1
        merits = {row.key: direction * values for row in rows if (values := row.per_user(metric)) is not None}
        reference = run.plan.reference or next(iter(run.plan.models))
        tests, winner = statistics.against(merits, reference) if reference in merits else {}, statistics.winner(merits)
        for row in rows:
            row.sign, row.p = tests.get(row.key, (0, None))
            row.wins = row.key == winner
        rows.sort(key=lambda row: -direction * row.metrics[metric] if row.seeds else np.inf)
        result.append(Board(name, about, rows, reference if tests else None))
    return result


def _standing(run: Run, job: Job, row: Row) -> Standing:
    if problem := run.failures.get((job.dataset_name, row.name)):
        return Standing(row.name, problem=f"Failed: {problem}", failed=True)
    trials = [store.load(job.trial_path(row, n)) for n in range(job.trials)]
    seeds = {seed: result for seed in job.seeds if (result := store.load(job.seed_path(row, seed)))}
    tuning = {
        "folder": f"runs/{row.folder.name}",
        "space": job.space,
        "best": best_trial(trials).values,
        "trials": [trial.values if trial else "failed" for trial in trials],
    }
    return Standing(row.name, seeds, tuning)
