"""Building a RecBole config from exactly what it is given."""

import os
import re
import sys
from collections.abc import Mapping
from copy import deepcopy
from logging import getLogger
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config

from recbole_pd.errors import InputError
from recbole_pd.host.patches.configs import local_rank_of
from recbole_pd.io import yamls

ABOUT_FILES = {
    *("dataset", "data_path", "load_col", "unload_col", "unused_col"),
    *("time_split", "uniform_split", "validation_split", "benchmark_filename"),
}

logger = getLogger("recbole_pd")

sys.modules["recbole_pd.yamls"] = yamls  # Checkpoints from release 0.1.0 name it by this path.


class PlainConfig(Config):
    """RecBole's config, but it neither reads `sys.argv`, nor runs `eval` on strings, nor changes the environment."""

    is_our_runner = True

    def _load_cmd_line(self) -> dict:
        return {}

    def _convert_config_dict(self, values: dict) -> dict:
        return values

    def _build_yaml_loader(self) -> type:
        return yamls.Loader

    def __getstate__(self) -> dict:
        """The loader has done its work, and its path need not become part of a checkpoint."""
        return {name: value for name, value in vars(self).items() if name != "yaml_loader"}

    def _init_device(self) -> None:
        """RecBole picks a GPU by setting CUDA_VISIBLE_DEVICES, which would decide the device of every later run.

        Nor can the variable be put back once the driver has read it: torch may then crash (pytorch issue 107300).
        """
        if local_rank_of(self) is not None:  # A rank has its process to itself.
            super()._init_device()
        else:
            self.final_config_dict.update(single_spec=True, local_rank=0, device=_device(self.external_config_dict))


def _device(given: Mapping[str, Any]) -> torch.device:
    """The first of `gpu_id`: an entry of CUDA_VISIBLE_DEVICES, or else a place among the GPUs that are visible."""
    if "gpu_id" not in given:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    first = re.split(r"[,\s]", str(given["gpu_id"]).strip("([ ])"))[0]
    if first in ("", "-1", "None") or not torch.cuda.is_available():
        return torch.device("cpu")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    index = visible.index(first) if first in visible else int(first) if first.isdigit() else None
    if index is None or index >= torch.cuda.device_count():
        raise InputError(f"gpu_id is {given['gpu_id']!r}, but {torch.cuda.device_count()} GPUs are visible. Lower it.")
    return torch.device("cuda", index)


def configure(model: str | type, dataset: str, values: Mapping[str, Any]) -> Config:
    """The config of one run. `model` is a name, a class, or a class's path such as `my.module:MyModel`."""
    values = deepcopy(dict(values))
    if "data_path" not in values and not Path("dataset", str(dataset)).is_dir():  # RecBole's own place comes first.
        values["data_path"] = "datasets"
    if not values.get("use_gpu", True):
        values["gpu_id"] = ""
    try:
        return PlainConfig(model, str(dataset), None, values)
    except (ValueError, TypeError, AttributeError, KeyError, NotImplementedError, RuntimeError) as error:
        raise InputError(str(error)) from None


def for_log(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, less what a YAML says of atomic files and splits, which does not apply to a user's log."""
    unused = [key for key in values if key in (*ABOUT_FILES, "eval_args") or key.endswith("_FIELD")]
    if unused:
        logger.warning(
            f"Not used, as a log is read by its own options and tested on its latest rows: {', '.join(unused)}."
        )
    return {key: value for key, value in values.items() if key not in unused}


def configure_log(model: str | type, values: Mapping[str, Any]) -> Config:
    """The config of a run on a user's log."""
    return configure(model, "log", values)


def with_valid_metric(values: dict[str, Any]) -> dict[str, Any]:
    """`values`, validating on the first of their metrics at the first of their k, unless they say otherwise."""
    metric, k = (value[0] if isinstance(value, list) else value for value in (values["metrics"], values.get("topk")))
    whole = str(metric).lower() in ("auc", "gauc", "logloss", "mae", "rmse")
    return {"valid_metric": metric if whole else f"{metric}@{k}"} | values
