"""A benchmark's YAML."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import BaseModel, ConfigDict, Field, field_validator
from recbole.utils import dataset_arguments, evaluation_arguments

from recbole_pd.config import with_valid_metric
from recbole_pd.errors import InputError, did_you_mean
from recbole_pd.io.yamls import read_yaml
from recbole_pd.models.registry import get_model_name
from recbole_pd.settings import Count, Section, parse

QUICK = Path(str(files("recbole_pd.leaderboard") / "quick.yaml"))
SPACES = read_yaml(QUICK.with_name("spaces.yaml"))
DEFAULT_SETTINGS = {
    "metrics": [
        "Recall",
        "NDCG",
        "HeadRecall",
        "TailRecall",
        "ItemCoverage",
        "GiniIndex",
        "AveragePopularity",
        "RecRateSpread",
    ],
    "topk": [20],
    "metric_decimal_place": 6,
}
SHARED_KEYS = {
    *dataset_arguments,
    *evaluation_arguments,
    *("time_split", "uniform_split", "validation_split", "one_list_per_user", "data_path", "dataset", "seed"),
} - {"eval_batch_size", "MAX_ITEM_LIST_LENGTH"}


class Entry(BaseModel):
    """A dataset or a row. Keys other than the declared ones are RecBole's or ours."""

    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True)

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class DatasetEntry(Entry):
    dataset: str


class RowEntry(Entry):
    model: str
    search: dict[str, Any] | None = None
    datasets: list[str] | None = None

    def runs_on(self, dataset: str) -> bool:
        return self.datasets is None or dataset in self.datasets

    def space(self, model_class: type) -> dict[str, Any]:
        """What is tuned: `search` if given, or else its nearest ancestor's space, less what this row fixes."""
        if self.search is not None:
            return self.search
        fixed = set(self.settings)
        if "tide_tau" in fixed:  # A searched share would override it.
            fixed.add("tide_tau_share")
        libraries = ("recbole.", "recbole_pd.")
        names = (get_model_name(base) for base in model_class.__mro__ if base.__module__.startswith(libraries))
        space = next((SPACES[name] for name in names if name in SPACES), SPACES["other"])
        return {key: spec for key, spec in space.items() if key not in fixed}


class Plan(Section):
    datasets: dict[str, DatasetEntry] = Field(min_length=1)
    models: dict[str, RowEntry] = Field(min_length=1)
    trials: Count = 10
    seeds: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field([1, 2, 3], min_length=1)
    reference: str | None = None
    threads: Count = 1
    settings: dict[str, Any] = {}

    @field_validator("datasets", "models", mode="before")
    @classmethod
    def _by_name(cls, entries: Any, info: Any) -> Any:
        """A list of names, or names with their settings. A name is also the dataset or model, unless one is given."""
        if isinstance(entries, list):
            named = [entry if isinstance(entry, dict) else {str(entry): None} for entry in entries]
            pairs = [pair for entry in named for pair in entry.items()]
            if len(entries := dict(pairs)) < len(pairs):
                raise ValueError("must give each entry its own name")
        if not isinstance(entries, dict) or not all(isinstance(entry, dict | None) for entry in entries.values()):
            return entries
        return {str(name): {info.field_name[:-1]: str(name)} | (entry or {}) for name, entry in entries.items()}

    def settings_for(self, dataset: str) -> dict[str, Any]:
        given = self.settings | self.datasets[dataset].settings
        return with_valid_metric(DEFAULT_SETTINGS | given | {"one_list_per_user": True})


def read_plan(path: str | Path, overrides: Mapping[str, Any]) -> Plan:
    """`overrides` holds keys of the plan, or settings for every run."""
    values = read_yaml(path) | {key: value for key, value in overrides.items() if key in Plan.model_fields}
    plan = parse(Plan, values)
    settings = {key: value for key, value in overrides.items() if key not in Plan.model_fields}
    plan = plan.model_copy(update={"settings": plan.settings | settings})
    if len(set(plan.seeds)) < len(plan.seeds):
        raise InputError(f"seeds must differ, got {plan.seeds}.")
    if plan.reference is not None and plan.reference not in plan.models:
        raise InputError(
            f"reference is {plan.reference!r}, which is not in models.{did_you_mean(plan.reference, plan.models)}"
        )
    for name, row in plan.models.items():
        if shared := sorted(SHARED_KEYS & {*row.settings, *(row.search or {})}):
            raise InputError(
                f"models.{name} sets {shared[0]}, which all rows must share. Move it to settings or a dataset."
            )
        if unknown := [dataset for dataset in row.datasets or [] if dataset not in plan.datasets]:
            raise InputError(f"models.{name}.datasets names {unknown[0]!r}, which is not in datasets.")
        distributions(row.search or {})
    return plan


def distributions(space: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    """A list is a choice, made by position so that it can hold any value. {low, high, log} is a range."""

    def distribution(key: str, spec: Any) -> BaseDistribution:
        try:
            if isinstance(spec, list):
                return CategoricalDistribution(range(len(spec)))
            return (IntDistribution if type(spec["low"]) is type(spec["high"]) is int else FloatDistribution)(**spec)
        except TypeError, ValueError, KeyError:
            raise InputError(
                f"search.{key} must be a list of choices, or have low, high and optionally log, got {spec!r}."
            ) from None

    return {key: distribution(key, spec) for key, spec in space.items()}


def encode_defaults(space: Mapping[str, Any], config: Any) -> dict[str, Any] | None:
    """Return the values of `config` as parameters of `distributions(space)`, or None if they lie outside it."""

    def is_match(choice: Any, value: Any) -> bool:
        return (
            choice.items() <= value.items() if isinstance(choice, dict) and isinstance(value, dict) else choice == value
        )

    parameters = {}
    for key, spec in space.items():
        if isinstance(spec, list):
            parameters[key] = next((index for index, choice in enumerate(spec) if is_match(choice, config[key])), None)
        else:
            is_within = isinstance(config[key], int | float) and spec["low"] <= config[key] <= spec["high"]
            parameters[key] = config[key] if is_within else None
    return None if None in parameters.values() else parameters
