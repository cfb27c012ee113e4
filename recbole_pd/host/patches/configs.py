"""Our defaults and checks, inside RecBole's `Config`."""

import os
from collections.abc import Callable
from difflib import get_close_matches
from hashlib import sha256
from logging import getLogger
from pathlib import Path
from typing import Any

import yaml
from recbole.config import Config
from recbole.utils import InputType, ModelType, dataset_arguments, training_arguments

from recbole_pd.errors import InputError
from recbole_pd.host import around
from recbole_pd.io.textfiles import TextFile
from recbole_pd.models.finding import (
    RECBOLE,
    ImportedName,
    has_own_dataset,
    nearest_stock_name,
    stock_class,
    stock_model_keys,
)
from recbole_pd.models.losses import loss_of
from recbole_pd.models.networks.admission import check_loss, defaults_on, network_of
from recbole_pd.models.networks.kinds import scores_all_items
from recbole_pd.models.registry import MODELS, built_class, defaults_of, is_ranker
from recbole_pd.settings import OUR_SPLITS, DataSettings, has_our_split, is_replay, settings_of

OPTING_IN = (*OUR_SPLITS, "validation_split", "popularity_sampler", "one_list_per_user")
SHAPING_KEYS = (
    "strict_reading",
    "strict_split",
    "loss",
    "backbone",
    "popularity_smoothing",
    "train_batch_size",
    "train_neg_sample_args",
    "MAX_ITEM_LIST_LENGTH",
)

# RecBole reuses a cached dataset or loader while these keys are unchanged.
dataset_arguments.append("data_fingerprint")


@around(Config, "_get_model_and_dataset")
def _known_model(original: Callable, config: Any, model: Any, dataset: Any) -> tuple:
    name = model or config.external_config_dict.get("model")
    if isinstance(name, str) and name not in MODELS:
        stock_class("model", name, MODELS)
    return original(config, model, dataset)


@around(Config, "_load_internal_config_dict")
def _add_defaults(original: Callable, config: Any, model: str, model_class: type, dataset: str) -> None:
    """Under our runner or as `module:Class`, a user's class that has no defaults gets its nearest ancestor's."""
    given, is_our_runner = config.external_config_dict, getattr(type(config), "is_our_runner", False)
    ours = defaults_of(model_class, given.get("loss"), given.get("backbone"))
    if network := network_of(model_class, given.get("backbone")):
        original(config, nearest_stock_name(network), network, dataset)
        ours = defaults_on(network, model_class, config.internal_config_dict, given)
    else:
        inherits = (is_our_runner or isinstance(model, ImportedName)) and not model_class.__module__.startswith(
            "recbole_pd."
        )
        original(config, nearest_stock_name(model_class) if inherits else model, model_class, dataset)
    config.internal_config_dict.update(ours)
    if getattr(network or model_class, "type", None) == ModelType.SEQUENTIAL:
        _adjust_sequential_defaults(config, model, dataset, is_our_runner)


def _adjust_sequential_defaults(config: Any, model: str, dataset: str, is_our_runner: bool) -> None:
    """With one list for each user, it is evaluated as a general model is. It needs no key to turn negatives off."""
    given, defaults = config.external_config_dict, config.internal_config_dict
    defaults["one_list_per_user"] = any(given.get(key) not in (None, False) for key in OUR_SPLITS) or (
        not has_own_dataset(model) and _has_files_without_histories(defaults | given, dataset)
    )
    if is_like_general := (defaults | given)["one_list_per_user"]:
        if has_own_dataset(model):
            raise InputError(
                f"{model} has a dataset class of its own, so it cannot share the general models' split. "
                "Under `run`, one_list_per_user: false evaluates it row by row."
            )
        overall = yaml.safe_load((RECBOLE / "properties" / "overall.yaml").read_text("utf-8"))
        defaults.update({key: overall[key] for key in ("eval_args", "repeatable", "metrics", "valid_metric")})
    if (is_like_general or is_our_runner) and scores_all_items(defaults | given) and "network_class" not in defaults:
        defaults["train_neg_sample_args"] = None


def _has_files_without_histories(values: dict[str, Any], dataset: str) -> bool:
    """Whether the split's files hold single interactions. RecBole's sequential dataset needs a list in each row."""
    if not isinstance(parts := values.get("benchmark_filename"), list) or not parts:
        return False
    if not (path := Path(values["data_path"], dataset, f"{dataset}.{parts[0]}.inter")).is_file():
        return False
    with TextFile(path, values.get("encoding")).open() as file:
        return f"{values['ITEM_ID_FIELD']}{values['LIST_SUFFIX']}:" not in file.readline()


@around(Config, "_set_default_parameters")
def _allow_masks(original: Callable, config: Any) -> None:
    """RecBole's loaders cannot hide a user's items from a sequential model, so it insists on `repeatable`. Ours can."""
    values = config.final_config_dict
    repeatable = values["repeatable"]
    values["repeatable"] = repeatable or values.get("one_list_per_user")
    original(config)
    values["repeatable"] = repeatable


def local_rank_of(config: Any) -> Any:
    """This process's rank on its machine, as RecBole's `nproc` or torchrun gives it, or None if it is alone."""
    from_torchrun = os.environ.get("LOCAL_RANK") if int(os.environ.get("WORLD_SIZE", 1)) > 1 else None
    return config.final_config_dict.get("local_rank", from_torchrun)


@around(Config, "_init_device")
def _join_ranks(original: Callable, config: Any) -> None:
    """RecBole's distributed setup is for NCCL alone, and pads and averages its evaluation. Our models use their own."""
    values, rank = config.final_config_dict, local_rank_of(config)
    if rank is None or not is_ranker(config.model_class):
        original(config)
        return
    from recbole_pd.runtime import ranks

    values.pop("local_rank", None)
    if "gpu_id" not in config.external_config_dict:
        n_ranks = values.get("nproc") or int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        values["gpu_id"] = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(n_ranks))))
    original(config)
    values["local_rank"] = int(rank)
    values["device"] = ranks.join(config)
    if ranks.world()[0] > 0:
        values.update(state="error", show_progress=False)


@around(Config, "__init__")
def _check_settings(original: Callable, config: Any, *arguments: Any, **options: Any) -> None:
    original(config, *arguments, **options)
    values, ours = config.final_config_dict, is_ranker(config.model_class)
    is_our_runner = getattr(type(config), "is_our_runner", False)
    if not (ours or is_our_runner or any(values.get(key) not in (None, False) for key in OPTING_IN)):
        return
    if ours and not is_our_runner:  # Our runner has a check of its own, of every key.
        _refuse_misspelt_keys(config)
    section = built_class(config).Settings if ours else DataSettings
    values["time_split"] = _as_section(values.get("time_split"), "protocol")
    values["uniform_split"] = _as_section(values.get("uniform_split"), "test")
    values["popularity_sampler"] = _sampler_settings(config, ours)
    settings = settings_of(config, section)
    values.update({key: value for key, value in settings.model_dump().items() if key != "intervention"})
    values["strict_reading"] = values["strict_split"] = bool(is_our_runner or has_our_split(config))
    if is_replay(config) and not is_our_runner:
        raise InputError("time_split is replay, which RecBole's own runner cannot play. Use `recbole-pd run`.")
    if values["validation_split"] and len(values.get("benchmark_filename") or ()) != 2:
        raise InputError("validation_split needs a benchmark_filename of two files, such as [train, test]. Remove it.")
    if config["network_class"]:
        check_loss(config)
    _warn_of_sampler_keys(config)
    values["data_fingerprint"] = _fingerprint(values)


def _restore(config: Any, attributes: dict[str, Any]) -> None:
    """Unpickle a config. In a checkpoint from release 0.1.0, `strict_reading` is called `careful`."""
    vars(config).update(attributes)
    if "data_fingerprint" in (values := config.final_config_dict):
        values.setdefault("strict_reading", values.get("careful"))


Config.__setstate__ = _restore


def _fingerprint(values: dict[str, Any]) -> str:
    """It changes with the dataset's files, and with any key of ours that shapes a dataset or its loaders."""
    folder = Path(values["data_path"])
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(folder.glob("*"))]
    shaping = [values.get(key) for key in (*DataSettings.model_fields, *SHAPING_KEYS)]
    return sha256(repr((folder.resolve(), stamps, shaping)).encode()).hexdigest()[:16]


def _as_section(value: Any, main_key: str) -> Any:
    """`true` stands for a section's defaults, and a word or a share for its main key."""
    if isinstance(value, bool):
        return {} if value else None
    return {main_key: value} if isinstance(value, str | float) else value


def _sampler_settings(config: Any, ours: bool) -> Any:
    """What the user gave, over RecBole's `train_neg_sample_args`, over the model's defaults."""
    given = _as_section(config.external_config_dict.get("popularity_sampler"), "negatives")
    if not (ours or isinstance(given, dict)) or not isinstance(given, dict | None):
        return given
    stock = config["train_neg_sample_args"]
    if stock["dynamic"] and not ours:
        raise InputError(
            "train_neg_sample_args.dynamic is true, which popularity_sampler offers only to our models. Remove one."
        )
    pairwise = config["MODEL_TYPE"] == ModelType.GENERAL and config["MODEL_INPUT_TYPE"] == InputType.PAIRWISE
    if not ours and not (pairwise and stock["distribution"] != "none"):
        raise InputError(
            f"popularity_sampler is for general pairwise models, which {config['model']} is not. Remove it."
        )
    carried = {"negatives": "popularity", "power": stock["alpha"]} if stock["distribution"] == "popularity" else {}
    return config.internal_config_dict.get("popularity_sampler", {}) | carried | (given or {})


def _refuse_misspelt_keys(config: Any) -> None:
    """RecBole's entry points take any key, so only one that is all but the same as a key of ours is refused."""
    keys = [key for key in built_class(config).Settings.model_fields if key not in training_arguments]
    for key in config.external_config_dict.keys() - config.internal_config_dict.keys() - set(keys):
        close = get_close_matches(str(key).lower(), keys, n=1, cutoff=0.87)
        if close and key not in stock_model_keys():
            raise InputError(f"{key} (set to {config[key]!r}) is not a setting. Did you mean {close[0]}?")


def _warn_of_sampler_keys(config: Any) -> None:
    """These must run wherever BPR does, so they are no error."""
    given, logger = config.external_config_dict, getLogger("recbole_pd")
    stock = config["train_neg_sample_args"]
    if loss_of(config).negatives != "own" and (stock["sample_num"] not in (1, "none") or stock["dynamic"]):
        logger.warning(
            f"loss: {config['loss']} draws no negatives for each row, so sample_num and dynamic are not used."
        )
    if config["popularity_sampler"] and given.get("shuffle") is False:
        logger.warning("shuffle is not used: the popularity sampler always draws rows in random order.")
