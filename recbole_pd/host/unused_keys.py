"""Finding the keys that a user set and that cannot take effect. RecBole ignores them without a word."""

import inspect
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from recbole.trainer import Trainer
from recbole.utils import get_trainer

from recbole_pd.causal.interventions import INTERVENTIONS
from recbole_pd.errors import did_you_mean
from recbole_pd.models.finding import stock_model_keys
from recbole_pd.models.losses import loss_of
from recbole_pd.models.registry import MODELS, built_class, classes_of, defaults_of, is_ranker, model_class, takes_loss
from recbole_pd.ranking.backbones import BACKBONES, History, LightGCN
from recbole_pd.settings import DataSettings, is_replay, settings_of

UNDECLARED = {
    *("model", "dataset", "encoding", "tail_ratio", "convert_token_to_onehot", "token_num_threshold"),
    *("nproc", "world_size", "offset", "ip", "port", "local_rank"),
}
"""Keys that RecBole reads for any model, but gives no default."""

TRANSFORM_KEYS = {"mask_ratio", "ft_ratio", "eta", "beta"}
REPLACED = {
    "config_file_list": "--config_files",
    "config_file": "--config_files",
    "config_dict": "--key=value",
    "eval_setting": "eval_args",
    "split_ratio": "eval_args",
    "neg_sampling": "train_neg_sample_args",
    "training_neg_sample_num": "train_neg_sample_args",
    "min_user_inter_num": "user_inter_num_interval",
    "min_item_inter_num": "item_inter_num_interval",
    "lowest_val": "val_interval",
}


def unused_keys(config: Any, reranker: str | None = None) -> dict[str, str]:
    """For each key that was given and cannot take effect, a sentence on why and what to do."""
    given = {str(key) for key, value in config.external_config_dict.items() if value is not None}
    unused = {key: _not_a_key(config, key) for key in given if not takes_key(config, key)}
    idle = dict(_idle_keys(config, reranker))
    for section in ("popularity_sampler", "time_split"):
        given |= {f"{section}.{key}" for key in _section(config.external_config_dict.get(section))}
    return dict(sorted(({key: idle[key] for key in given & idle.keys()} | unused).items()))


def set_in(given: dict[str, Any], unused: dict[str, str]) -> dict[str, str]:
    """Those of the unused keys that `given` sets. A nested key goes by its section."""
    return {key: why for key, why in unused.items() if key.partition(".")[0] in given}


def takes_key(config: Any, key: str) -> bool:
    """Whether anything in a run of this model reads the key."""
    if key in _known_keys(config) or key in _keys_in_source(config):
        return True
    reader = config["network_class"] or config.model_class
    is_users_own = not reader.__module__.startswith(("recbole.", "recbole_pd."))
    # It may read keys in ways that we cannot see, unless it declares them.
    return is_users_own and not _declares_settings(reader) and key not in {*_our_keys(), *REPLACED}


def _declares_settings(model: type) -> bool:
    own_classes = [base for base in model.__mro__ if not base.__module__.startswith("recbole_pd.")]
    return is_ranker(model) and any("Settings" in vars(base) for base in own_classes)


def _known_keys(config: Any) -> set[str]:
    section = built_class(config).Settings if is_ranker(config.model_class) else DataSettings
    transform = TRANSFORM_KEYS if config["transform"] else set()
    return {*config.internal_config_dict, *section.model_fields, *UNDECLARED, *transform}


def _keys_in_source(config: Any) -> set[str]:
    """Some models and trainers read keys that their file of defaults leaves out."""
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])
    classes = [*classes_of(config), *(kind for kind in trainer.__mro__ if kind is not Trainer)]
    foreign = [kind for kind in classes if not kind.__module__.startswith(("recbole_pd.", "torch.", "builtins"))]
    return {key for kind in foreign for key in _keys_read_by(kind)}


@cache
def _keys_read_by(kind: type) -> set[str]:
    """The keys in `config["key"]` and `config.key`, in the class's own methods."""
    keys = set()
    for method in filter(inspect.isfunction, vars(kind).values()):
        with suppress(OSError):  # It was typed at a prompt.
            keys |= set(re.findall(r"""config(?:\[\s*["']|\.)(\w+)""", inspect.getsource(method)))
    return keys


def _not_a_key(config: Any, key: str) -> str:
    if key in REPLACED:
        return f"is not a setting. Use {REPLACED[key]}."
    if ours := [name for name in MODELS if key in _keys_of_ours(name)]:
        owners = ", ".join(ours[:4])
        return f"is a setting of {owners}, and {config['model']} has no {key}. Remove it, or choose such a model."
    if key in stock_model_keys():
        return f"is a setting of other models, and {config['model']} does not read it. Remove it."
    return f"is not a setting.{did_you_mean(key, _known_keys(config)) or ' Remove it.'}"


def _idle_keys(config: Any, reranker: str | None) -> Iterator[tuple[str, str]]:
    """The model's own keys that its other settings leave with nothing to do."""

    def needing(need: str, is_met: bool, *keys: str) -> Iterator[tuple[str, str]]:
        return ((key, f"has an effect only with {need}. Set that, or remove it.") for key in keys if not is_met)

    sampler = config["popularity_sampler"] or {}
    has_stages = bool(is_ranker(config.model_class) or sampler or reranker == "A")
    yield from needing("one of our models, popularity_sampler or -A", has_stages, "n_stages", "stage_by")
    yield from needing("negatives: popularity", sampler.get("negatives") == "popularity", "popularity_sampler.power")
    shares = loss_of(config).negatives == "shared"
    has_runs = shares and not config["network_class"] and sampler.get("rows") != "user"
    yield from needing("loss: softmax", shares, "popularity_sampler.shared")
    yield from needing("loss: softmax, rows: row and one of our backbones", has_runs, "popularity_sampler.run")
    yield from needing("time_split: replay", is_replay(config), "time_split.periods", "between_periods")
    if is_ranker(config.model_class) and (backbone := BACKBONES.get(config["backbone"])):
        history_keys = ("history_length", "history_dropout", "own_vector_weight")
        yield from needing("backbone: LightGCN", issubclass(backbone, LightGCN), "n_layers")
        yield from needing("backbone: History", issubclass(backbone, History), *history_keys)
    if not takes_loss(config.model_class):
        return
    settings = settings_of(config, built_class(config).Settings)
    yield from needing("loss: pointwise", loss_of(config).needs_labels, "rank_bands")
    yield from needing("forecast: linear", settings.forecast in ("linear", "auto"), "forecast_alpha")
    yield from needing("forecast: decay", settings.forecast in ("decay", "auto"), "forecast_half_life")
    yield from needing("forecast: learned", settings.forecast == "learned", "forecast_horizon")
    forecasts = bool({"forecast", "auto"} & set(settings.intervention))
    imposes = forecasts or not set(settings.intervention) <= set(INTERVENTIONS)
    yield from needing(
        "intervention: forecast", forecasts, "forecast", "forecast_alpha", "forecast_half_life", "forecast_horizon"
    )
    yield from needing("intervention: forecast, or a table", imposes, "intervention_gamma")


def _section(value: Any) -> Collection[str]:
    return value if isinstance(value, dict) else ()


def _keys_of_ours(name: str) -> set[str]:
    return set(defaults_of(model_class(name)))


@cache
def _our_keys() -> set[str]:
    return {key for name in MODELS for key in _keys_of_ours(name)} - stock_model_keys() | {"gamma"}
