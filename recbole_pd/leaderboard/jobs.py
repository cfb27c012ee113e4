"""One job: tune a model on one dataset's validation rows, then test it. Its re-rankers share its trainings."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import Any

import numpy as np
import optuna
import torch
from optuna.distributions import CategoricalDistribution
from recbole.utils import ModelType
from threadpoolctl import threadpool_limits

from recbole_pd import experiment
from recbole_pd.config import configure
from recbole_pd.errors import InputError
from recbole_pd.evaluation.evaluator import Evaluator
from recbole_pd.evaluation.metrics import recommendation_rates
from recbole_pd.host.adapters.dataset import LogDataset, Split
from recbole_pd.io.schema import RecordSchema
from recbole_pd.leaderboard import store
from recbole_pd.leaderboard.plan import distributions, encode_defaults
from recbole_pd.leaderboard.store import USER, Result
from recbole_pd.models.networks.kinds import shares_the_split
from recbole_pd.models.popular import MostPop
from recbole_pd.ranking.choices import Point
from recbole_pd.replay.protocol import in_words

TRADE_OFF_GAMMAS = (0.0, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5)
CHOICE_SCHEMA = RecordSchema(experiment.Choice, "chosen", "reranking", "epochs", "kept_up")
BLIND_TRIALS = 3  # The defaults and two at random. Optuna's own ten would be a whole search that never reads a score.

_ONE_AT_A_TIME = Lock()  # Seeds and thread counts belong to the process, and Dask may run jobs in threads.


@dataclass(frozen=True)
class Splits:
    tuning: Split
    refit: Split | None  # Training that includes validation, except under the paper's protocol.
    replayed: LogDataset | None  # The whole log, under the replay protocol.


@dataclass(frozen=True)
class Row:
    name: str
    reranker: str | None
    folder: Path


@dataclass(frozen=True)
class Job:
    dataset_name: str
    dataset: str
    model: str
    settings: dict[str, Any]
    space: dict[str, Any]
    trials: int
    seeds: list[int]
    threads: int
    splits: Path
    rows: list[Row]

    def trial_path(self, row: Row, number: int) -> Path:
        return row.folder / f"trial-{number}.safetensors"

    def seed_path(self, row: Row, seed: int) -> Path:
        return row.folder / f"seed-{seed}-after-{self.trials}-trials.safetensors"

    def paths(self, row: Row) -> list[Path]:
        return [self.trial_path(row, n) for n in range(self.trials)] + [
            self.seed_path(row, seed) for seed in self.seeds
        ]

    def config(self, **changes: Any) -> Any:
        return configure(self.model, self.dataset, self.settings | {"seed": self.seeds[0]} | changes)


def run_job(job: Job) -> dict[str, str]:
    """Save whatever of the job is not yet saved. Returns the reason for each row that failed."""
    with _ONE_AT_A_TIME, threadpool_limits(job.threads):
        torch.set_num_threads(job.threads)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            return _Work(job).run()
        except Exception as error:
            return dict.fromkeys((row.name for row in job.rows), reason(error))


def reason(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def best_trial(trials: list[Result | None]) -> Result:
    """The first of the trials that did best on validation."""
    return max((trial for trial in trials if trial), key=lambda trial: trial.values["merit"])


class _Work:
    def __init__(self, job: Job) -> None:
        self.job, self.defaults = job, job.config()
        self.splits: Splits = pickle.loads(job.splits.read_bytes())
        self.failures: dict[str, str] = {}
        self._last: tuple[dict[str, Any], experiment.Trained] | None = None
        kind = self.defaults["MODEL_TYPE"]
        if not shares_the_split(self.defaults):
            raise InputError(f"{job.model} is a {kind.name.lower()} model, which cannot share the other rows' split.")
        self.ignores_seed = kind == ModelType.TRADITIONAL or issubclass(self.defaults.model_class, MostPop)

    def run(self) -> dict[str, str]:
        best = self.tune()
        first, *others = self.job.seeds
        for seed in [first] if self.ignores_seed else self.job.seeds:
            for row in sorted(best, key=lambda row: repr(best[row].values["settings"])):
                result = self.saved(row, self.job.seed_path(row, seed), self.test, best[row].values, seed)
                if result and self.ignores_seed:
                    for same in others:
                        store.save(
                            self.job.seed_path(row, same), replace(result, values=result.values | {"busy_seconds": 0})
                        )
        return self.failures

    def saved(self, row: Row, path: Path, compute: Callable[..., Result], *arguments: Any) -> Result | None:
        if result := store.load(path):
            return result
        start = perf_counter()
        try:
            result = compute(row, *arguments)
        except Exception as error:
            self.failures.setdefault(row.name, reason(error))
            return None
        return store.save(path, Result(result.values | {"busy_seconds": perf_counter() - start}, result.per_user))

    def trained(self, train: Callable[..., experiment.Trained], split: Split, **changes: Any) -> experiment.Trained:
        """Consecutive rows that ask for the same training get the same model."""
        if not self._last or self._last[0] != changes:
            self._last = None
            self._last = changes, train(self.job.config(**changes), split)
        return self._last[1]

    def tune(self) -> dict[Row, Result]:
        """Each row's best trial. The first trial is the defaults; a trial that fails is skipped."""
        job, space = self.job, distributions(self.job.space)
        defaults = encode_defaults(job.space, self.defaults)
        # TPE samples a key at random unless its best trials have it, so the study omits defaults outside the space.
        sampler = partial(
            optuna.samplers.TPESampler, n_startup_trials=BLIND_TRIALS - (defaults is None), seed=job.seeds[0]
        )
        studies = {row: optuna.create_study(direction="maximize", sampler=sampler()) for row in job.rows}
        results: dict[Row, list[Result | None]] = {row: [] for row in job.rows}
        for number in range(job.trials):
            for row, study in studies.items():
                if not number and defaults is not None:
                    study.enqueue_trial(defaults)
                trial = study.ask(space) if number or defaults is not None else None
                settings = {
                    key: job.space[key][value] if isinstance(space[key], CategoricalDistribution) else value
                    for key, value in (trial.params if trial and number else {}).items()
                }
                result = self.saved(row, job.trial_path(row, number), self.validate, settings)
                if trial and result:
                    study.tell(trial, result.values["merit"])
                elif trial:
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)
                results[row].append(result)
        best = {row: best_trial(trials) for row, trials in results.items() if any(trials)}
        for row in best:
            self.failures.pop(row.name, None)
        return best

    def validate(self, row: Row, settings: dict[str, Any]) -> Result:
        metric = self.defaults["valid_metric"]
        changes = settings | {"metrics": [metric.partition("@")[0]]}
        trained = self.trained(experiment.train_to_choose, self.splits.tuning, **changes)
        if log := self.splits.replayed:
            choice, validated = trained.choice_for_replay(log.validation_periods(), row.reranker)
        else:
            choice = trained.choice(row.reranker)
            validated = trained.evaluate(trained.valid_data, row.reranker, choice.reranking, needs_lists=False)
        metrics = validated.metrics
        scores = {"score": metrics[metric.lower()], "merit": Evaluator(self.defaults).merit(metrics)}
        return Result(
            {"settings": settings, **CHOICE_SCHEMA.serialize(choice), **scores, "train_seconds": trained.seconds}
        )

    def test(self, row: Row, best: dict[str, Any], seed: int) -> Result:
        choice = CHOICE_SCHEMA.deserialize(best)
        split = self.splits.refit or self.splits.tuning
        trained = self.trained(
            experiment.train, split, **best["settings"] | choice.settings_for(split) | {"seed": seed}
        )
        has_gamma = not row.reranker and (choice.chosen | choice.kept_up).get("intervention") == "forecast"
        gammas = TRADE_OFF_GAMMAS if has_gamma else ()
        changes: list[Point] = [{}, *({"intervention_gamma": gamma} for gamma in gammas)]
        values = {
            "name": experiment.display_name(row.name, trained.model),
            "train_seconds": trained.seconds,
            "row_visits": len(trained.train_data.dataset) * len(trained.trainer.train_loss_dict),
        }
        if log := self.splits.replayed:
            tested, *others = experiment.replay(trained, log, row.reranker, [choice.kept_up | one for one in changes])
            values["between_periods"] = in_words(self.defaults, row.reranker)
        else:
            tested, *others = (
                trained.evaluate(trained.test_data, row.reranker, choice.reranking, **one) for one in changes
            )
        if tested.lists is not None:
            asked = [period.queries for period in log.test_periods()] if log else [trained.test_data.queries]
            sizes = [len(queries.users) for queries in asked]
            each = zip(tested.lists.split(sizes), asked, strict=True)
            rates = [recommendation_rates(lists.numpy(), queries.popularity) for lists, queries in each]
            values["rates"] = np.average(rates, axis=0, weights=sizes).tolist()
        if gammas:
            values["trade_off"] = [{"gamma": gamma} | one.metrics for gamma, one in zip(gammas, others, strict=True)]
        users = {} if tested.users is None else {USER: tested.users.numpy()}
        return Result(values | {"metrics": tested.metrics}, tested.per_user | users)
