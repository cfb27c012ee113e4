"""The types and ranges of our config keys. Each model's defaults are in models/defaults."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from recbole_pd.errors import InputError, did_you_mean


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def as_moment(value: Any) -> Any:
    """A number stays one. A date, which one YAML reader gives as text and another as an object, becomes ISO text."""
    if isinstance(_not_bool(value), int | float):
        return value
    try:
        moment = datetime.fromisoformat(str(value).replace("Z", "+00:00"))
    except ValueError:
        raise ValueError("must be a date such as 2024-01-15 or 2024-01-15T10:00, or a number") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()


def one_of(names: Collection[str]) -> AfterValidator:
    """For a key that names an entry of a registry, to which users may add."""

    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"must be one of {', '.join(names)}")
        return name

    return AfterValidator(check)


Auto = Literal["auto"]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_bool)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_bool)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_bool)]
Share = Annotated[float, Field(ge=0, lt=1), BeforeValidator(_not_bool)]
Moment = Annotated[float | str, BeforeValidator(as_moment)]
StageBy = Literal["count", "time"]
ValidationSplit = Literal["uniform", "latest", "random"]
OUR_SPLITS = ("time_split", "uniform_split")


class Section(BaseModel):
    """A group of keys that admits no others."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class TimeSplit(Section):
    protocol: Literal["forward", "paper", "replay"] = "forward"
    stages: Annotated[int, Field(ge=2)] = 10
    by: StageBy = "count"
    periods: Count = 10  # Into which a replay cuts the last stage.
    at: Annotated[list[Moment], Field(min_length=2, max_length=2)] | None = None  # Where validation and test start.

    @property
    def training_stages(self) -> int:
        return self.stages - (1 if self.protocol == "paper" else 2)


class UniformSplit(Section):
    """Shares of all rows. They are drawn together, to be as even over the items as `cap` allows."""

    train: Share = 0.1  # Joins the rows that were not drawn.
    valid: Share = 0.1
    test: Annotated[Share, Field(gt=0)] = 0.2
    cap: Annotated[Positive, Field(le=1)] = 0.9  # The largest chance that a row has of being drawn.


class Sampling(Section):
    negatives: Literal["uniform", "active", "popularity"] = "uniform"
    power: NonNegative = 0.7
    rows: Literal["row", "user"] = "row"
    shared: Count = 256
    run: Count = 1


class DataSettings(Section):
    """Keys that any model takes, RecBole's own included."""

    time_split: TimeSplit | None = None
    uniform_split: UniformSplit | None = None
    validation_split: ValidationSplit | None = None
    one_list_per_user: bool | None = None
    popularity_sampler: Sampling | None = None
    n_stages: Count | None = None
    stage_by: StageBy | None = None
    between_periods: Literal["update", "forecast", "refit"] | None = None


class ForecastSettings(DataSettings):
    forecast: Literal["last", "linear", "decay", "learned", "auto"]
    forecast_alpha: NonNegative | Auto
    forecast_half_life: Positive | Auto
    forecast_horizon: Annotated[Positive, Field(lt=1)] = 0.15


class TrainingSettings(DataSettings):
    learning_rate: NonNegative
    learning_rate_decay: Annotated[Positive, Field(le=1)]
    train_batch_size: Count | None
    epochs: Annotated[int, Field(ge=0)]


class FactorSettings(TrainingSettings):
    embedding_size: Count
    reg_weight: NonNegative


def parse[S: BaseModel](section: type[S], values: dict[str, Any]) -> S:
    """Validate `values`; a failure names the key, the value and what is allowed."""
    try:
        return section.model_validate(values)
    except ValidationError as error:
        problems: dict[str, list[str]] = {}
        for problem in error.errors():
            # Pydantic also puts the names of a union's members in the path.
            path = [str(part) for part in problem["loc"] if "[" not in str(part)]
            key, message = ".".join(path), problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                known = _keys_at(section, path[:-1])
                raise InputError(
                    f"{key} is not a setting.{did_you_mean(path[-1], known)} The keys there are: {', '.join(known)}."
                ) from None
            if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
                raise cause from None
            if problem["type"] == "missing":
                raise InputError(f"{key} is missing: add it.") from None
            message = message.replace("Input should", "must").replace("greater than or equal to", "at least")
            problems.setdefault(f"{key} {{}}, got {problem['input']!r}", []).append(message)
        raise InputError("; ".join(key.replace("{}", " or ".join(why), 1) for key, why in problems.items())) from None


def _keys_at(section: type[BaseModel], path: list[str]) -> list[str]:
    for part in path:
        if field := section.model_fields.get(part):
            kinds: list[Any] = [field.annotation, *get_args(field.annotation)]
            section = next((kind for kind in kinds if hasattr(kind, "model_fields")), section)
    return list(section.model_fields)


def settings_of[S: BaseModel](config: Any, section: type[S]) -> S:
    """The keys of a RecBole config that `section` describes."""
    return parse(section, {key: config[key] for key in section.model_fields if key in config})


def get_negative_counts(train_neg_sample_args: Mapping[str, Any]) -> tuple[int, int]:
    """Return the negatives for each interaction, and the candidates for each negative under dynamic sampling."""
    sample_count, is_dynamic = train_neg_sample_args["sample_num"], train_neg_sample_args["dynamic"]
    candidate_count = max(1, train_neg_sample_args["candidate_num"]) if is_dynamic else 1
    return 1 if sample_count == "none" else sample_count, candidate_count


def has_our_split(config: Any) -> bool:
    return any(config[key] for key in OUR_SPLITS)


def is_replay(config: Any) -> bool:
    return bool(config["time_split"]) and config["time_split"]["protocol"] == "replay"
