"""RecBole 1.2.1's results on RecBole 1.2.0, which pip installs because 1.2.1 requires an obsolete Ray.

Each model is patched when its module is imported. What 1.2.1 added is refused by name.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import recbole
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset

from recbole_pd.errors import InputError
from recbole_pd.host import around, call_on_import
from recbole_pd.models.finding import UPGRADE_ADVICE

DEFAULTS = {
    "ItemKNN": {"knn_method": "item"},
    "S3Rec": {"aap_weight": 0.2, "mip_weight": 1.0, "save_step": 50},
    "SimpleX": {"dropout_prob": 0.1},
}


def _add_defaults(original: Callable, config: Any, model: str, model_class: type, dataset: str) -> None:
    original(config, model, model_class, dataset)
    config.internal_config_dict.update(DEFAULTS.get(model, {}))


def _reject_time_based_split(original: Callable, dataset: Any) -> Any:
    if "TS" in (dataset.config["eval_args"]["split"] or {}) and dataset.benchmark_filename_list is None:
        raise InputError(f"eval_args.split is TS, which {UPGRADE_ADVICE} Or use time_split.")
    return original(dataset)


def _disable_dropout_in_evaluation(attribute: str, model_class: type, _module: ModuleType) -> None:
    """`forward` builds a new `Dropout` in each call, which is always in training mode."""

    @around(model_class, "forward")
    def forward(original: Callable, model: Any, *arguments: Any, **options: Any) -> Any:
        probability = getattr(model, attribute)
        setattr(model, attribute, probability if model.training else 0.0)
        try:
            return original(model, *arguments, **options)
        finally:
            setattr(model, attribute, probability)


def _support_user_neighbours(model_class: type, module: Any) -> None:
    @around(model_class, "__init__")
    def initialize(original: Callable, model: Any, config: Any, dataset: Any) -> None:
        if (method := config["knn_method"] or "item") not in ("item", "user"):
            raise InputError(f"knn_method must be item or user, got {method!r}")
        original(model, config, dataset)
        if method == "user":
            similarity = module.ComputeSimilarity(model.interaction_matrix, shrink=model.shrink)
            similarity.TopK = min(model.k, model.n_users)
            model.w = similarity.compute_similarity("user")[1]
            model.pred_mat = model.w.dot(model.interaction_matrix).tolil()


def _apply_dropout_setting(model_class: type, _module: ModuleType) -> None:
    @around(model_class, "__init__")
    def initialize(original: Callable, model: Any, config: Any, dataset: Any) -> None:
        original(model, config, dataset)
        if config["dropout_prob"] is not None:
            model.dropout = torch.nn.Dropout(config["dropout_prob"])


def _fix_diffusion(model_class: type, _module: ModuleType) -> None:
    """`predict` scores every item of the batch for every user, and `noise_scale: 0` fails."""

    @around(model_class, "predict")
    def predict(_original: Callable, model: Any, interaction: Any) -> torch.Tensor:
        return model.full_sort_predict(interaction).gather(1, interaction[model.ITEM_ID][:, None])[:, 0]

    @around(model_class, "calculate_for_diffusion")
    def precompute_schedule(original: Callable, model: Any) -> None:
        if model.noise_scale:
            original(model)
        else:
            model.reweight = False


def _prevent_endless_sampling(model_class: type, _module: ModuleType) -> None:
    """It searches for a different sequence with the same target forever, unless there is only one to choose from."""

    @around(model_class, "get_same_item_index")
    def get_same_item_index(original: Callable, model: Any, dataset: Any) -> dict[int, np.ndarray]:
        sequences = dataset.inter_feat[model.ITEM_SEQ]
        return {
            item: indices[:1] if (sequences[indices] == sequences[indices[0]]).all() else indices
            for item, indices in original(model, dataset).items()
        }


def _move_predictions_to_device(model_class: type, _module: ModuleType) -> None:
    @around(model_class, "predict")
    def predict(original: Callable, model: Any, interaction: Any) -> torch.Tensor:
        return original(model, interaction).to(model.device)


MODEL_PATCHES: dict[str, Callable[[type, ModuleType], None]] = {
    "general_recommender.NGCF": partial(_disable_dropout_in_evaluation, "message_dropout"),
    "sequential_recommender.GRU4RecKG": partial(_disable_dropout_in_evaluation, "dropout"),
    "general_recommender.ItemKNN": _support_user_neighbours,
    "general_recommender.SimpleX": _apply_dropout_setting,
    "general_recommender.DiffRec": _fix_diffusion,
    "general_recommender.LDiffRec": _fix_diffusion,
    "sequential_recommender.FEARec": _prevent_endless_sampling,
    "general_recommender.ADMMSLIM": _move_predictions_to_device,
    "general_recommender.SLIMElastic": _move_predictions_to_device,
    "general_recommender.Random": _move_predictions_to_device,
}


def _patch_model(path: str, module: ModuleType) -> None:
    MODEL_PATCHES[path](getattr(module, path.partition(".")[2]), module)


if recbole.__version__ == "1.2.0":
    around(Config, "_load_internal_config_dict")(_add_defaults)
    around(Dataset, "build")(_reject_time_based_split)
    for _path in MODEL_PATCHES:
        call_on_import(f"recbole.model.{_path.lower()}")(partial(_patch_model, _path))
