"""What our runner refuses before any training, for our models and RecBole's alike."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field
from recbole.utils import EvaluatorType

from recbole_pd.errors import InputError
from recbole_pd.host.adapters.loaders import check_mode
from recbole_pd.host.unused_keys import unused_keys
from recbole_pd.models.networks.kinds import shares_the_split
from recbole_pd.models.registry import built_class, is_ranker, takes_loss
from recbole_pd.settings import Count, NonNegative, Section, is_replay, settings_of

STOCK_LEARNERS = ["adam", "adamw", "sgd", "adagrad", "rmsprop"]
Whole = Annotated[int, Field(strict=True)]


class StockSettings(Section):
    """RecBole's keys whose bad values would otherwise fail late, with a traceback."""

    seed: Annotated[Whole, Field(ge=0, lt=2**32)]
    epochs: Annotated[Whole, Field(ge=0)]
    learning_rate: NonNegative
    weight_decay: NonNegative
    train_batch_size: Annotated[Whole, Field(ge=1)] | None
    eval_batch_size: Annotated[Whole, Field(ge=1)]
    eval_step: Whole
    stopping_step: Annotated[float, Field(strict=True)]
    metric_decimal_place: Whole
    topk: list[Count]
    repeatable: Annotated[bool, Field(strict=True)] | None
    clip_grad_norm: dict | None
    threshold: dict | None
    val_interval: dict | None


def check_run(config: Any, reranker: str | None = None) -> None:
    """Every check, for a run of one model."""
    refuse_unused(config, unused_keys(config, reranker))
    check_values(config, reranker)


def refuse_unused(config: Any, unused: Mapping[str, str]) -> None:
    if unused:
        raise InputError("\n".join(f"{key} (set to {_given(config, key)!r}) {why}" for key, why in unused.items()))


def _given(config: Any, key: str) -> Any:
    section, dot, inner = key.partition(".")
    given = config.external_config_dict
    return given[section][inner] if dot and key not in given else given.get(key)


def check_values(config: Any, reranker: str | None = None) -> None:
    settings_of(config, StockSettings)
    for phase in ("valid", "test"):
        check_mode(config, phase)
    learners = ["lazy_adam" if is_ranker(config.model_class) else "sparse_adam", *STOCK_LEARNERS]
    if str(config["learner"]).lower() not in learners:
        raise InputError(
            f"learner must be one of {', '.join(learners)} for {config['model']}, got {config['learner']!r}"
        )
    if reranker:
        _require(f"The re-ranker -{reranker}", _for_remade_lists(config), f"leave out -{reranker}")
    if is_replay(config):
        needs = _for_remade_lists(config) | {
            "ranking metrics": config["eval_type"] == EvaluatorType.RANKING,
            "one process": config["single_spec"],
        }
        _require("A replay", needs, "use another protocol")
    if config["between_periods"] == "update":
        needs = {"a model of the PD family, with no re-ranker": can_update(config, reranker)}
        _require("between_periods: update", needs, "remove between_periods")


def can_update(config: Any, reranker: str | None) -> bool:
    model_class = built_class(config)
    return takes_loss(model_class) and model_class.is_plain() and not (reranker or model_class.has_custom_training())


def _for_remade_lists(config: Any) -> dict[str, bool]:
    interventions = config["intervention"] if is_ranker(config.model_class) else None
    return {
        "a general or context-aware model, or a sequential one with one_list_per_user": shares_the_split(config),
        "eval_args.mode: full": set(config["eval_args"]["mode"].values()) == {"full"},
        "metrics without GAUC": "gauc" not in map(str.lower, config["metrics"]),
        "one intervention": not isinstance(interventions, list | tuple) or len(interventions) == 1,
    }


def _require(subject: str, needs: dict[str, bool], other_way: str) -> None:
    for need, is_met in needs.items():
        if not is_met:
            raise InputError(f"{subject} needs {need}. Change that, or {other_way}.")
