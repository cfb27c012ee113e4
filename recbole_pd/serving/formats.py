"""What a model folder holds in each version of its format: a description, and named arrays."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recbole_pd.causal.activity import Activity
from recbole_pd.causal.forecasts import Trend
from recbole_pd.data.itemlists import ItemLists
from recbole_pd.data.rows import Rows, StagedRows
from recbole_pd.data.tally import Tally
from recbole_pd.errors import InputError
from recbole_pd.io.columns import usual_columns
from recbole_pd.io.reading import READING_SCHEMA
from recbole_pd.io.schema import RecordSchema
from recbole_pd.models.registry import MODELS
from recbole_pd.ranking.backbones import BACKBONES, name_of
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.repeats import Habit
from recbole_pd.ranking.taste import Taste
from recbole_pd.ranking.weights import NO_INTERVENTION, Intervening
from recbole_pd.serving.ids import Ids
from recbole_pd.serving.state import About, State

VERSION = 3

METADATA_SCHEMA = RecordSchema(
    About, "model", "keeps_repeats", "last_time", "validation", "settings", "trade_off", "has_custom_training"
)
WEIGHTING_SCHEMA = RecordSchema(
    Intervening, "gamma", "smoothing", "carry", "drops", "corrections", "is_probability", "is_choice"
)
REPEAT_MODEL_SCHEMA = RecordSchema(Habit, "powers", "hidden", "output")
ACTIVITY_SCHEMA = RecordSchema(Activity, "decayed", "age", "n_rows")

type Description = dict[str, Any]
type Arrays = dict[str, NDArray]


def describe(state: State) -> tuple[Description, Arrays]:
    fitted, choices = state.fitted, dict(state.fitted.choices)
    backbone, tally = fitted.taste.backbone, fitted.tally
    trend = tally.trend(choices["forecast_half_life"])
    assert isinstance(fitted.weigh, Intervening)
    arrays = {
        **_add_prefix("backbone", backbone.state_dict()),
        **_add_prefix("optimizer", state.optimizer),
        "item_bias": fitted.taste.item_bias,
        "new_items": fitted.taste.new_items,
        **_describe_rows("rows", tally.rows()),
        **_describe_rows("discarded", state.discarded),
        "outlier_users": state.outlier_users,
        "row_stages": tally.data.stage,
        "timeline_starts": state.timelines.starts,
        "timeline_items": state.timelines.items.int(),
        "stage_counts": None if len(tally.data.rows) else tally.data.counts,
        "recent_counts": trend.recent,
        "decayed_counts": trend.decayed,
        "table": choices.pop("intervention") if fitted.imposes_table else None,
    }
    if isinstance(fitted.repeats, Habit):
        arrays |= _add_prefix("habit", REPEAT_MODEL_SCHEMA.serialize(fitted.repeats))
    if tally.networks:
        arrays |= _add_prefix("network", tally.networks)
        arrays |= _add_prefix("activity", ACTIVITY_SCHEMA.serialize(tally.activity))
    description = {
        "about": METADATA_SCHEMA.serialize(state.about),
        "reading": state.reading and READING_SCHEMA.serialize(state.reading),
        "backbone": {"name": name_of(backbone), "settings": _plain(backbone.settings)},
        "match": fitted.match,
        "weights": WEIGHTING_SCHEMA.serialize(fitted.weigh),
        "choices": choices,
        "trend": {"half_life": trend.half_life, "stage_rows": trend.stage_rows},
        "seed": fitted.seed,
        "trained_users": tally.data.n_users - 1,
        "newer_rows": [len(batch) for batch in tally.newer],  # These follow the training rows in `rows`,
        "late_rows": sum(map(len, tally.late)),  # and these come last.
        "initial_stage_count": tally.data.initial_stage_count,
        "users": state.users.index.tolist(),
        "items": state.items.index.tolist(),
    }
    return description, {name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None}


def _describe_rows(section: str, rows: Rows) -> Arrays:
    users, items = rows.user.astype(np.int32), rows.item.astype(np.int32)
    return _add_prefix(section, {"user": users, "item": items, "time": rows.time, "clicked": rows.clicked})


def _restore_rows(section: str, arrays: Arrays) -> Rows:
    users, items = (arrays[f"{section}.{role}"].astype(np.int64) for role in ("user", "item"))
    return Rows(users, items, arrays[f"{section}.time"], arrays[f"{section}.clicked"])


def _plain(settings: Any) -> dict[str, Any]:
    return settings.model_dump() if hasattr(settings, "model_dump") else vars(settings)


def restore(description: Description, arrays: Arrays) -> State:
    if description["format_version"] == 1:
        description, arrays = _from_version_1(description, arrays)
    if description["format_version"] <= 2:
        description, arrays = _from_version_2(description, arrays)
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    users, items = Ids.of(description["users"]), Ids.of(description["items"])
    if (len(users) + 2, len(items) + 1) != (len(arrays["timeline_starts"]), len(arrays["decayed_counts"])):
        raise ValueError("its ids do not match its arrays")
    if (name := description["backbone"]["name"]) not in BACKBONES:
        raise InputError(f"The model's backbone is {name}, which is unknown. Import the module that adds it first.")
    tally, settings = _tally(description, arrays), SimpleNamespace(**description["backbone"]["settings"])
    trained = replace(tally.data, n_items=len(items) + 1 - len(arrays.get("new_items", ())))
    backbone = BACKBONES[name].restored(trained, settings, description["seed"], _select_section("backbone", tensors))
    fitted = Fitted(
        Taste(backbone, tensors.get("item_bias"), tensors.get("new_items")),
        description["match"],
        WEIGHTING_SCHEMA.deserialize(description["weights"]),
        tally,
        NO_INTERVENTION | {"intervention": arrays.get("table")} | description["choices"],
        ItemLists(tensors["timeline_starts"], tensors["timeline_items"]),
        description["seed"],
        repeats=REPEAT_MODEL_SCHEMA.deserialize(habit) if (habit := _select_section("habit", tensors)) else None,
    )
    reading = READING_SCHEMA.deserialize(description["reading"]) if description.get("reading") else None
    about, optimizer = METADATA_SCHEMA.deserialize(description["about"]), _select_section("optimizer", tensors)
    return State(
        fitted, users, items, about, reading, optimizer, arrays["outlier_users"], _restore_rows("discarded", arrays)
    )


def _add_prefix(section: str, values: dict[Any, Any]) -> dict[str, Any]:
    return {f"{section}.{name}": value for name, value in values.items()}


def _select_section(section: str, values: dict[str, Any]) -> dict[str, Any]:
    return {name.partition(".")[2]: value for name, value in values.items() if name.startswith(f"{section}.")}


def _tally(description: Description, arrays: Arrays) -> Tally:
    rows = _restore_rows("rows", arrays)
    ends = np.cumsum([len(arrays["row_stages"]), *description["newer_rows"]])
    data = StagedRows(
        rows[: ends[0]],
        arrays["row_stages"],
        description["trained_users"] + 1,
        len(description["items"]) + 1,
        arrays.get("stage_counts"),
        description["initial_stage_count"],
    )
    half_life, stage_size = description["trend"]["half_life"], description["trend"]["stage_rows"]
    trend = Trend(arrays["recent_counts"], arrays["decayed_counts"], half_life, stage_size)
    newer = tuple(rows[start:end] for start, end in zip(ends, ends[1:], strict=False))
    summaries: dict = {description["choices"]["forecast_half_life"]: trend}
    if activity := _select_section("activity", arrays):
        summaries[None] = ACTIVITY_SCHEMA.deserialize(activity | {"n_rows": activity["n_rows"].item()})
    networks = {float(horizon): weights for horizon, weights in _select_section("network", arrays).items()}
    return Tally(data, newer, summaries, networks, late=(rows[ends[-1] :],) if description["late_rows"] else ())


def _from_version_2(old: Description, arrays: Arrays) -> tuple[Description, Arrays]:
    """It recorded the log's columns but not its options, and had a second set of choices for frequent updates."""
    about = old["about"] | {"has_custom_training": old["about"]["model"].split(" ")[0] not in MODELS}
    if reading := old.get("reading"):
        columns = {role: reading["columns"].get(role, "") for role in ("time", "label", "quantity")}
        options = {role: name for role, name in columns.items() if not usual_columns([name], role)}
        reading = reading | {"options": options}
    negatives = {"train_neg_sample_args": {"sample_num": 1, "dynamic": False}}
    backbone = old["backbone"] | {"settings": negatives | old["backbone"]["settings"]}
    additions = {"about": about, "reading": reading, "backbone": backbone, "late_rows": 0, "initial_stage_count": None}
    return old | additions, arrays | _describe_rows("discarded", Rows.create_empty()) | {"outlier_users": np.arange(0)}


def _from_version_1(old: Description, arrays: Arrays) -> tuple[Description, Arrays]:
    """It held no rows, and finished vectors in place of a backbone, with any item bias as their last column."""
    about, confounder = old["about"], old["confounder"]
    users, items = arrays.pop("own_vectors"), arrays.pop("item_vectors")
    if confounder["is_probability"]:
        users, items, arrays["item_bias"] = users[:, :-1].copy(), items[:, :-1].copy(), items[:, -1:].copy()
    arrays |= {"backbone.user_embedding.weight": users, "backbone.item_embedding.weight": items}
    arrays |= _describe_rows("rows", Rows.create_empty()) | {"row_stages": np.arange(0)}
    history = {"history_length": about["history_length"], "history_dropout": 0.0, "own_vector_weight": 1.0}
    choices = {key: confounder[key] for key in ("intervention_gamma", "forecast", "forecast_alpha")}
    choices["forecast_half_life"] = about["settings"]["forecast_half_life"]
    return old | {
        "about": dict.fromkeys(METADATA_SCHEMA.field_names) | about | {"trade_off": []},
        "backbone": {
            "name": "History" if about["history_length"] else "MF",
            "settings": history | {"embedding_size": items.shape[1]},
        },
        "weights": {key: confounder[key] for key in ("gamma", "smoothing", "carry", "is_probability")},
        "choices": choices if "table" in arrays else choices | {"intervention": about["intervention"]},
        "newer_rows": [],
        **{key: about[key] for key in ("match", "seed", "trained_users")},
    }, arrays
