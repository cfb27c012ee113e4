"""Figures that RecBole gets wrong. They are put right under our runner and `time_split`, and nowhere else."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from recbole.config import Config
from recbole.evaluator.metrics import GiniIndex, ItemCoverage
from recbole.trainer import Trainer

from recbole_pd.host import around


@around(ItemCoverage, "__init__")
@around(GiniIndex, "__init__")
def _remember_config(original: Callable, metric: Any, config: Any) -> None:
    original(metric, config)
    metric.skips_padding = "strict_split" in config and config["strict_split"]


@around(ItemCoverage, "get_coverage")
@around(GiniIndex, "get_gini")
def _without_padding(original: Callable, metric: Any, lists: Any, n_items: int) -> float:
    """Item 0 is padding: it is no part of the catalogue, and it fills the end of a short list."""
    if not metric.skips_padding:
        return original(metric, lists, n_items)
    return original(metric, lists[lists > 0][None], n_items - 1)


@around(Trainer, "evaluate")
def _with_popularity_of_the_part(original: Callable, trainer: Any, eval_data: Any, *others: Any, **options: Any) -> Any:
    """RecBole's collector knows only whole counts of training, and only if its own `fit` has run."""
    part: Any = getattr(eval_data, "_dataset", None)
    if hasattr(part, "popularity") and (trainer.config["strict_split"] or hasattr(trainer, "our_evaluator")):
        from recbole_pd.evaluation.evaluator import Evaluator

        Evaluator(trainer.config).describe_training(trainer.eval_collector.data_struct, part.user_num, part.popularity)
    return original(trainer, eval_data, *others, **options)


@around(Config, "_load_internal_config_dict")
def _mend_pop_when_used(original: Callable, config: Any, model: str, model_class: type, dataset: str) -> None:
    """Importing `Pop` imports all of RecBole's general models, so this waits until a config has done that."""
    for base in model_class.__mro__:
        if base.__module__ == "recbole.model.general_recommender.pop":
            _count_rows(base)
    original(config, model, model_class, dataset)


@cache
def _count_rows(pop: type) -> None:
    """RecBole's `Pop` counts the batches that an item is in, as a positive or as a negative."""

    @around(pop, "__init__")
    def count(original: Callable, model: Any, config: Any, dataset: Any) -> None:
        original(model, config, dataset)
        model.has_counted = bool(config["strict_split"])
        if model.has_counted:
            items = torch.as_tensor(dataset.inter_feat[model.ITEM_ID])
            model.item_cnt = items.bincount(minlength=model.n_items)[:, None].to(model.device)
            model.max_cnt = model.item_cnt.amax(dim=0)

    @around(pop, "calculate_loss")
    def keep_counts(original: Callable, model: Any, interaction: Any) -> torch.Tensor:
        return model.fake_loss * 0 if getattr(model, "has_counted", False) else original(model, interaction)
