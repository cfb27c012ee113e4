"""Saving and opening RecBole's checkpoints."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import recbole.quick_start
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import init_logger, init_seed

from recbole_pd.host import StandIn, around
from recbole_pd.training.checkpoints import load_checkpoint, load_weights

LOAD_PRETRAINED = {"NeuMF", "NAIS", "ConvNCF", "RaCT", "KD_DAGFM", "S3Rec"}

# RecBole's checkpoints are whole pickles, which torch refuses by default.
_TRUSTING_TORCH = StandIn(torch, load=partial(torch.load, weights_only=False))

recbole.trainer.trainer.torch = _TRUSTING_TORCH


@around(Config, "_load_internal_config_dict")
def _open_pretrained(original: Callable, config: Any, model: str, model_class: type, dataset: str) -> None:
    """Done only for a model in use, since importing some of RecBole's turns on torch's slow anomaly detection."""
    if model in LOAD_PRETRAINED and model_class.__module__.startswith("recbole."):
        vars(sys.modules[model_class.__module__])["torch"] = _TRUSTING_TORCH
    original(config, model, model_class, dataset)


def load_data_and_model(model_file: Any) -> tuple:
    """RecBole's function of this name, which also opens a GPU's or a distributed run's checkpoint in one process."""
    checkpoint = load_checkpoint(model_file, "cpu")
    config = checkpoint["config"]
    config["single_spec"], config["local_rank"] = True, 0
    config["device"] = torch.device(config["device"].type if torch.cuda.is_available() else "cpu")
    init_seed(config["seed"], config["reproducibility"])
    init_logger(config)
    dataset = create_dataset(config)
    train_data, valid_data, test_data = data_preparation(config, dataset)
    init_seed(config["seed"], config["reproducibility"])
    model = config.model_class(config, train_data._dataset).to(config["device"])
    load_weights(model, checkpoint)
    return config, model, dataset, train_data, valid_data, test_data


recbole.quick_start.load_data_and_model = recbole.quick_start.quick_start.load_data_and_model = load_data_and_model


@around(Trainer, "__init__")
def _own_checkpoint(original: Callable, self: Any, *arguments: Any, **options: Any) -> None:
    """RecBole names checkpoints by the second, so two runs can overwrite each other's."""
    original(self, *arguments, **options)
    path = Path(self.saved_model_file)
    self.saved_model_file = str(path.with_stem(f"{path.stem}-{uuid4().hex[:8]}"))
