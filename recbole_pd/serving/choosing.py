"""What `fit` learns from the latest rows, before it trains on all of them."""

import gc
from dataclasses import dataclass, field
from logging import getLogger
from typing import Any

import numpy as np
import torch

from recbole_pd import experiment
from recbole_pd.config import configure_log
from recbole_pd.data.periods import Period
from recbole_pd.evaluation.evaluator import Evaluation, Evaluator
from recbole_pd.experiment import Choice, Results, Trained
from recbole_pd.host.adapters.dataset import NO_ROWS, LogDataset, Split
from recbole_pd.host.adapters.user_log import hold_out, latest_periods
from recbole_pd.models.losses import loss_of
from recbole_pd.models.registry import takes_loss
from recbole_pd.ranking.habits import likeliest_habit
from recbole_pd.ranking.repeats import Habit
from recbole_pd.runtime.overlap import Start, at_once
from recbole_pd.serving.verdict import shortfall

EPOCHS_WITHOUT_VALIDATION = 10
GAMMA_SHARES = (1.0, 0.75, 0.5, 0.25, 0.0)  # Of the chosen γ̃, to show what a lower one costs.
TRADE_OFF_USERS = 2000
LARGE = 1_000_000  # In rows.

logger = getLogger("recbole_pd")


@dataclass(frozen=True)
class Validated:
    choice: Choice
    results: Results = field(default_factory=dict)  # Of the model and its baselines.
    verdict: str | None = None  # Any shortfall against those.
    habit: Habit | None = None
    trade_off: list[dict[str, float]] = field(default_factory=list)


def choose(config: Any, dataset: LogDataset, start: Start = at_once) -> Validated:
    split, needs_labels = hold_out(dataset), loss_of(config).needs_labels
    periods = [] if needs_labels else latest_periods(dataset)
    unvalidated_epochs = config.external_config_dict.get("epochs", min(config["epochs"], EPOCHS_WITHOUT_VALIDATION))
    if not (anyone_returns := len(split.valid.positives())):
        split = split._replace(valid=split.valid.take(NO_ROWS))
        config["epochs"] = unvalidated_epochs
    if not len(split.train.positives()) or not (anyone_returns or periods):
        logger.warning("None of the latest rows has a user and an item seen before, so nothing can be validated.")
        return Validated(Choice({}, {}, unvalidated_epochs))

    def report(epoch: int, score: float) -> None:
        logger.info(f"Epoch {epoch + 1}: {config['valid_metric']} {score:.4f}")

    counts_repeats = bool(config["repeatable"]) and not needs_labels and split.train.positives().repeat_share > 0
    # Where they run at once, as on a large log, they are gone from memory before the model's tables are made.
    wait_for_baselines = start(lambda: _baselines(config, split, periods, counts_repeats))
    free_loaders(dataset)
    trained = experiment.train_to_choose(config, split, report)
    name, choice = experiment.display_name(config["model"], trained.model), trained.choice()
    habit, trade_off, frozen, kept_up = None, [], {}, {}
    if anyone_returns and counts_repeats and trained.model.is_plain():
        trained.model.score_repeats_by(habit := likeliest_habit(trained.model.served(), trained.valid_data.queries))
    if periods:  # Lists are for the near future, so what suits the replay is in effect from the start.
        replayed, kept_up[f"{name}, kept up to date"] = trained.choice_for_replay(periods)
        trained.model.rank_by(**replayed.kept_up)
        choice = trained.choice()
    if anyone_returns:
        frozen[name] = trained.evaluate(trained.valid_data, needs_lists=False)
        trade_off = _trade_off(trained) if takes_loss(config.model_class) and not needs_labels else []
    others_frozen, others_kept_up = wait_for_baselines()
    frozen, kept_up = frozen | others_frozen, kept_up | others_kept_up
    (_, own), *baselines = (kept_up or frozen).items()
    verdict = shortfall(own, dict(baselines), config["valid_metric"].lower(), config["valid_metric_bigger"])
    results = {row: evaluation.metrics for row, evaluation in (frozen | kept_up).items()}
    return Validated(choice, results, verdict, habit, trade_off)


def shared_settings(config: Any) -> dict[str, Any]:
    """What a baseline must have in common with the model."""
    return {key: config[key] for key in ("metrics", "topk", "valid_metric", "repeatable", "seed")}


def _baselines(
    config: Any, split: Split, periods: list[Period], counts_repeats: bool
) -> tuple[dict[str, Evaluation], dict[str, Evaluation]]:
    """How they do as they stand, and when they are kept up to date."""
    if loss_of(config).needs_labels:
        return (_click_rates(config, split) if len(split.valid) else {}), {}
    frozen, kept_up = {}, {}
    for name in ["BuyAgain"] * counts_repeats + ["Trending", "MostPop"]:
        counter = experiment.train(configure_log(name, shared_settings(config)), split)
        if len(split.valid):
            frozen[name] = counter.trainer.best_validation
        if periods and name != "MostPop":
            kept_up[f"{name}, kept up to date"] = counter.choice_for_replay(periods)[1]
    return frozen, kept_up


def free_loaders(dataset: LogDataset) -> None:
    """RecBole's loaders refer to themselves, so finished ones keep their rows until a collection."""
    if len(dataset) > LARGE:
        gc.collect()


def _click_rates(config: Any, split: Split) -> dict[str, Evaluation]:
    train, valid = split.train.rows(), split.valid.rows()
    rates = (np.bincount(train.item, train.clicked) + train.clicked.mean()) / (np.bincount(train.item) + 1)
    predicted = torch.tensor(rates[valid.item]), torch.tensor(valid.clicked).float()
    return {"Each item's click rate": Evaluator(config).of_predictions([predicted])}


def _trade_off(trained: Trained) -> list[dict[str, float]]:
    """Recall and coverage as γ̃ falls from the one that was chosen."""
    fitted, config = trained.model.fitted().remembering(), trained.trainer.config
    chosen = fitted.choices["intervention_gamma"] or trained.model.gamma
    metrics = {"metrics": ["Recall", "ItemCoverage"], "valid_metric": f"Recall@{max(config['topk'])}"}
    evaluator = Evaluator(configure_log("Trending", shared_settings(config) | metrics))
    queries = trained.valid_data.queries.sample(config["seed"], TRADE_OFF_USERS)
    return [
        {"intervention_gamma": gamma}
        | evaluator.of_fitted(fitted.under(intervention="forecast", intervention_gamma=gamma), queries).metrics
        for gamma in dict.fromkeys(round(share * chosen, 2) for share in GAMMA_SHARES)
    ]
