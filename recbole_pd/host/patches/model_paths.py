"""`model: module:Class` in RecBole's entry points, which look a model and its trainer up by name after configuring."""

from collections.abc import Callable
from typing import Any

import recbole.quick_start.quick_start
import recbole.utils
from recbole.config import Config

from recbole_pd.host import around, rebind_function
from recbole_pd.models.finding import ImportedName, imported
from recbole_pd.models.registry import is_ranker


@around(Config, "_get_model_and_dataset")
def _import_model(original: Callable, config: Any, model: Any, dataset: Any) -> tuple:
    path = model or config.external_config_dict.get("model")
    if not (isinstance(path, str) and ":" in path):
        return original(config, model, dataset)
    _, model_class, dataset = original(config, imported("model", path), dataset)
    return ImportedName(model_class), model_class, dataset


@around(recbole.utils, "get_model")
def _get_model(original: Callable, name: str) -> type:
    return name.model_class if isinstance(name, ImportedName) else original(name)


@around(recbole.utils, "get_trainer")
def _get_trainer(original: Callable, model_type: Any, name: str) -> type:
    uses_pd_trainer = isinstance(name, ImportedName) and is_ranker(name.model_class)
    return original(model_type, "PD" if uses_pd_trainer else name)


for _function in (recbole.utils.get_model, recbole.utils.get_trainer):
    rebind_function(_function, recbole.quick_start.quick_start)
