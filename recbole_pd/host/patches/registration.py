"""Our models, trainer, dataset, sampler, loaders and metrics, at the places where RecBole looks them up.

Our classes import RecBole, so they are imported only when asked for.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.resources import files
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import recbole.data.utils
import recbole.trainer
import torch
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.evaluator import Collector, register
from recbole.utils import EvaluatorType, case_study

from recbole_pd.errors import InputError
from recbole_pd.evaluation.metrics import METRICS
from recbole_pd.host import around
from recbole_pd.models.networks.kinds import shares_the_split
from recbole_pd.models.registry import MODELS, is_ranker, model_class
from recbole_pd.settings import has_our_split


def _find_model(name: str) -> type:
    if name not in MODELS:
        raise AttributeError(name)
    return model_class(name)


# A model that the user has added to RecBole's own folders keeps its name.
_taken = {path.stem for path in Path(str(files("recbole")), "model").glob("*/*.py")}
for _model in (name for name in MODELS if name.lower() not in _taken):
    _module = module_from_spec(ModuleSpec(f"recbole.model.general_recommender.{_model.lower()}", None))
    vars(_module)["__getattr__"] = _find_model
    sys.modules[_module.__name__] = _module


def _find_trainer(name: str) -> type:
    if not (name.endswith("Trainer") and is_ranker(_find_model(name.removesuffix("Trainer")))):
        raise AttributeError(f"module 'recbole.trainer' has no attribute {name!r}")
    from recbole_pd.training.trainer import PDTrainer

    return PDTrainer


recbole.trainer.__getattr__ = _find_trainer


def _new_dataset(cls: Any, config: Any = None, *arguments: Any, **options: Any) -> Any:
    """A config that uses anything of ours gets our dataset, whatever its model."""
    if (
        config is not None
        and config["data_fingerprint"]
        and (cls is Dataset or config["time_split"] or config["strict_split"] or config["one_list_per_user"])
    ):
        from recbole_pd.host.adapters.dataset import LogDataset, log_dataset_class

        if cls is SequentialDataset and config["one_list_per_user"]:
            return LogDataset(config)
        cls = cls if issubclass(cls, LogDataset) else log_dataset_class(cls)
    return object.__new__(cls)


Dataset.__new__ = staticmethod(_new_dataset)


@around(recbole.data.utils, "create_samplers")
def _create_samplers(original: Callable, config: Any, dataset: Any, built_datasets: Any) -> tuple:
    if not _has_our_loaders(config):
        return original(config, dataset, built_datasets)
    from recbole_pd.host.adapters.loaders import samplers

    known = built_datasets[0] if has_our_split(config) else dataset  # The whole has ids that training never saw.
    return samplers(config, built_datasets, lambda: original(config, known, built_datasets))


@around(recbole.data.utils, "get_dataloader")
def _get_dataloader(original: Callable, config: Any, phase: str) -> Any:
    stock = original(config, phase)
    if not _has_our_loaders(config):
        return stock
    from recbole_pd.host.adapters.loaders import loader_class

    return loader_class(config, phase) or stock


def _has_our_loaders(config: Any) -> bool:
    return bool(config["data_fingerprint"]) and shares_the_split(config)


@around(case_study, "full_sort_scores")
def _full_sort_scores(original: Callable, uid_series: Any, model: Any, test_data: Any, device: Any = None) -> Any:
    trained_users = test_data.dataset.user_num
    if _has_our_loaders(test_data.config) and (late := [int(user) for user in uid_series if user >= trained_users]):
        raise InputError(
            f"The users with the internal ids {late[:10]} have no training row, as time_split puts all their rows "
            f"later, so the model cannot rank for them. Ask only for ids below {trained_users}."
        )
    if is_ranker(type(model)):
        model = model.standing_in_for(test_data.dataset)
    return original(uid_series, model, test_data, device)


for _metric in METRICS:
    _key = _metric.__name__.lower()
    register.metrics_dict[_key] = _metric
    register.metric_types[_key] = EvaluatorType.RANKING
    register.metric_information[_key] = _metric.metric_need
    if _metric.smaller:
        register.smaller_metrics.append(_key)


@around(Collector, "eval_batch_collect")
def _collect_positives(
    original: Callable, self: Any, scores: Any, interaction: Any, positive_u: Any, positive_i: Any
) -> None:
    if self.register.need("rec.positives"):
        earlier = len(self.data_struct["rec.topk"]) if "rec.topk" in self.data_struct else 0
        self.data_struct.update_tensor(
            "rec.positives", torch.stack([positive_u + earlier, positive_i], dim=1).unique(dim=0)
        )
    original(self, scores, interaction, positive_u, positive_i)


def run_rank(rank: int, *arguments: Any) -> None:
    """RecBole's `run_recboles`. A spawned process imports its target's module, and so finds our models."""
    _run_recboles(rank, *arguments)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


_quick_start: Any = sys.modules["recbole.quick_start.quick_start"]
_run_recboles, _quick_start.run_recboles = _quick_start.run_recboles, run_rank


@around(_quick_start, "get_flops")
def _count_flops(original: Callable, model: Any, dataset: Any) -> Any:
    """It traces one row of the unsplit dataset, which under `one_list_per_user` has no history. It is only logged."""
    return "not counted" if dataset.config["one_list_per_user"] else original(model, dataset)
