"""What RecBole 1.2 needs to run on today's libraries. No repair changes a stock model's results."""

import sys
import warnings
from collections.abc import Callable
from copy import copy
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse
import torch
from recbole.config import Config
from recbole.data.dataloader import AbstractDataLoader
from recbole.evaluator import Collector, metrics
from recbole.trainer import hyper_tuning, trainer
from recbole.utils import get_tensorboard

from recbole_pd.host import StandIn, around

# RecBole's use of calls that still work. Users can do nothing about these warnings.
for message in (
    r"The inplace keyword",
    r"`torch\.cuda\.amp\.GradScaler",
    r"torch\.sparse\.SparseTensor",
    r"Sparse invariant checks",
    r"The given NumPy array is not writable",
    r"To copy construct from a tensor",
    r".* is an invalid escape sequence",
):
    warnings.filterwarnings("ignore", message, module=r"(.*\W)?recbole\W")  # A compiler's warning names a file.


def restore_numpy_aliases(_config: Any = None) -> None:
    """RecBole uses np.float and its kin, and defines them from names that NumPy 2 has dropped too."""
    aliases = {"bool": np.bool_, "int": np.int_, "float": np.float64, "complex": np.complex128, "long": np.int_}
    for name, kind in (aliases | {"object": np.object_, "str": np.str_, "unicode": np.str_}).items():
        vars(np).setdefault(name, kind)


restore_numpy_aliases()  # An unpickled Config never runs its constructor.
Config.compatibility_settings = restore_numpy_aliases

# LightGCN, NGCF, GCMC and SpectralCF build their graphs with this.
scipy.sparse.dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)

# The exhaustive search hands hyperopt a RandomState, where it now needs a Generator.
hyper_tuning.np = StandIn(np, random=StandIn(np.random, RandomState=np.random.default_rng))


def _report_to_ray(**results: Any) -> None:
    """RecBole passes keywords, and today's Ray Tune takes one dict."""
    if tune := sys.modules.get("ray.tune"):
        tune.report(results)


def _import_quick_start() -> None:
    """RecBole pins a Ray that fails to import, and needs it only to report to a Ray Tune that is already running."""
    placeholder: Any = SimpleNamespace(tune=None)
    sys.modules.setdefault("ray", placeholder)
    try:
        vars(import_module("recbole.quick_start.quick_start"))["tune"] = SimpleNamespace(report=_report_to_ray)
    finally:
        if sys.modules["ray"] is placeholder:
            del sys.modules["ray"]


_import_quick_start()


@around(Collector, "get_data_struct")
def _get_data_struct(_original: Callable, collector: Any) -> Any:
    """Hand over what was collected, on the CPU and without a deep copy, and clear what our metrics collect too."""
    held = collector.data_struct._data_dict
    collected = copy(collector.data_struct)
    collected._data_dict = {key: value.cpu() if torch.is_tensor(value) else value for key, value in held.items()}
    for key in [key for key in held if key.startswith("rec.") or key == "data.label"]:
        del held[key]
    return collected


@around(metrics.AveragePopularity, "get_pop")
@around(metrics.TailPercentage, "get_tail")
def _once_per_item(original: Callable, metric: Any, lists: Any, counts: dict) -> Any:
    """Both look up every slot of every list in a Python loop."""
    items, slots = np.unique(lists, return_inverse=True)
    return original(metric, items[None], counts)[0][slots.reshape(lists.shape)]


@around(AbstractDataLoader, "__iter__")
def _fork_workers(original: Callable, loader: Any) -> Any:
    """RecBole's loaders need forked workers, which Python no longer gives by default."""
    if loader.num_workers and sys.platform == "linux":
        loader.multiprocessing_context = "fork"
    return original(loader)


def _ensure_dir(path: str) -> None:
    """RecBole checks and then creates, which fails when two ranks start together."""
    Path(path).mkdir(parents=True, exist_ok=True)


trainer.ensure_dir = sys.modules["recbole.utils.logger"].ensure_dir = _ensure_dir  # type: ignore[attr-defined]


class _LateBoard:
    """A TensorBoard writer that makes its folder only if something is written."""

    def __init__(self, logger: Any) -> None:
        self.logger = logger

    @cached_property
    def writer(self) -> Any:
        return get_tensorboard(self.logger)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.writer, name)


trainer.get_tensorboard = _LateBoard
