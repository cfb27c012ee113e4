"""Training on all of a log's rows, to rank as its latest ones advise."""

from functools import partial
from logging import getLogger
from typing import Any

import torch

from recbole_pd import experiment
from recbole_pd.config import configure_log
from recbole_pd.host.adapters.dataset import LogDataset, Split
from recbole_pd.host.adapters.user_log import whole
from recbole_pd.models.losses import loss_of
from recbole_pd.ranking.backbones import BACKBONES, MF
from recbole_pd.replay.protocol import get_online_horizon
from recbole_pd.runtime.overlap import on_the_side
from recbole_pd.serving.choosing import EPOCHS_WITHOUT_VALIDATION, LARGE, Validated, choose, free_loaders

logger = getLogger("recbole_pd")


def trained_on(dataset: LogDataset, model: str, values: dict[str, Any]) -> tuple[experiment.Trained, Validated]:
    """The model, trained on all rows with what validation chose. `dataset` has the config of `values`."""
    if "n_stages" in values:  # An impossible number is refused before any training.
        whole(dataset).train.staged(dataset.config)
    if _can_train_ahead(dataset):
        everything = whole(dataset)
        with on_the_side() as start:
            result = start(partial(_trained_ahead, configure_log(model, values), everything))
            validated = choose(dataset.config, dataset, start)
            _announce(validated.choice.settings_for(everything))
            trained = result()
    else:
        validated = choose(dataset.config, dataset)
        free_loaders(dataset)
        everything = whole(dataset)
        _announce(validated.choice.settings_for(everything))
        trained = experiment.train(configure_log(model, values | {"epochs": validated.choice.epochs}), everything)
    trained.model.rank_by(**validated.choice.chosen)
    if validated.habit:
        trained.model.score_repeats_by(validated.habit)
    return trained, validated


def _can_train_ahead(dataset: LogDataset) -> bool:
    """Whether the model of all rows can train while validation chooses, and come out the same.

    The number of epochs must not be among the choices, and two models must fit in memory. A class of the user's own
    might draw from the generators that the threads share.
    """
    config = dataset.config
    parts = config.model_class, BACKBONES.get(config["backbone"], MF), loss_of(config)
    return (
        config["epochs"] <= min(config["eval_step"], EPOCHS_WITHOUT_VALIDATION)
        and len(dataset) <= LARGE
        and config["device"].type == "cpu"
        and torch.get_num_threads() > 1
        and all(part.__module__.startswith("recbole_pd.") for part in parts)
    )


def _trained_ahead(config: Any, everything: Split) -> experiment.Trained:
    """With the forecast that it will need, as there is time to spare."""
    trained = experiment.train(config, everything)
    if config["forecast"] == "learned":
        trained.model.tally.network(get_online_horizon(config))
    return trained


def _announce(settings: dict[str, Any]) -> None:
    logger.info(f"Training on all rows, with {', '.join(f'{key} {value}' for key, value in settings.items())}.")
