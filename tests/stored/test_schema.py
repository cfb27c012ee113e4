"""The keys that the current formats write. A change to them needs a new format version and a migration."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import safetensors.numpy
import yaml

import recbole_pd
from recbole_pd.io.schema import RecordSchema
from recbole_pd.models.registry import MODELS, model_class
from recbole_pd.training.checkpoints import weights_of
from tests.support import ROOT, SHOP, clicks, command, orders, untrained

DESCRIPTION_KEYS = """format format_version arrays_sha256 about reading backbone match weights choices trend seed
    trained_users newer_rows late_rows initial_stage_count users items"""
SECTION_KEYS = {
    "about": "model keeps_repeats last_time validation settings trade_off has_custom_training",
    "reading": "source rows columns span left_out notes where options",
    "backbone": "name settings",
    "weights": "gamma smoothing carry drops corrections is_probability is_choice",
    "choices": "forecast forecast_half_life forecast_alpha forecast_horizon intervention intervention_gamma",
    "trend": "half_life stage_rows",
}
COMMON_ARRAYS = """backbone.item_embedding.weight backbone.user_embedding.weight decayed_counts recent_counts
    optimizer.backbone.item_embedding.weight.moments optimizer.backbone.item_embedding.weight.step
    optimizer.backbone.user_embedding.weight.moments optimizer.backbone.user_embedding.weight.step
    rows.user rows.item rows.time rows.clicked discarded.user discarded.item discarded.time discarded.clicked
    outlier_users row_stages timeline_items timeline_starts"""
REPEAT_ARRAYS = "habit.hidden habit.output habit.powers activity.age activity.decayed activity.n_rows network.0.01"
IMPRESSION_ARRAYS = """item_bias optimizer.item_bias.weight.moments optimizer.item_bias.weight.step
    optimizer.corrections.weight.moments optimizer.corrections.weight.step optimizer.signed_gamma.weight.moments
    optimizer.signed_gamma.weight.step optimizer.signed_steps.weight.moments optimizer.signed_steps.weight.step"""


@pytest.mark.parametrize(
    ("log", "options", "extra_arrays"),
    [
        (orders(), SHOP | {"repeatable": True}, REPEAT_ARRAYS),
        (clicks().assign(label=lambda log: (log.index % 3 > 0).astype(int)), {}, IMPRESSION_ARRAYS),
    ],
    ids=["repeats", "impressions"],
)
def test_model_directory_has_the_keys_of_version_3(log, options, extra_arrays):
    recbole_pd.fit(log, epochs=1, **options).save("model")
    description = json.loads(Path("model/model.json").read_text())
    assert description["format_version"] == 3 and set(description) == set(DESCRIPTION_KEYS.split())
    for section, keys in SECTION_KEYS.items():
        assert set(description[section]) == set(keys.split())
    arrays = safetensors.numpy.load_file("model/arrays.safetensors")
    assert set(arrays) == {*COMMON_ARRAYS.split(), *extra_arrays.split()}


@pytest.mark.parametrize(
    ("model", "extra_tables"),
    [
        *((model, "") for model in ("PD", "PDAPlus", "FastBPR", "IPS", "DICE", "Rel-MF")),
        ("BPRTime", "user_bias item_bias stage_bias"),
        ("MACR", "heads"),
        ("TIDE", "quality_and_beta"),
        ("CausalEPP", "quality_and_beta"),
        ("CausE", "treatment"),
    ],
)
def test_checkpoint_has_the_parameter_names_of_release_0_2_0(toy, model, extra_tables):
    checkpoint = weights_of(untrained(model)[0].model)
    tables = ["backbone.user_embedding", "backbone.item_embedding", *extra_tables.split()]
    assert set(checkpoint["state_dict"]) == {"stage_counts", *(f"{table}.weight" for table in tables)}
    assert set(checkpoint["other_parameter"]) == {"chosen"}


def test_simulation_file_has_the_released_keys():
    command("simulate", "--users=20", "--items=20", "--impressions=2000", "--out=simulation")
    expected = "users items stages impressions gamma interest exposure drift personalised conformity seed"
    assert list(yaml.safe_load(Path("simulation/world.yaml").read_text())) == expected.split()


def test_every_models_defaults_file_is_referenced():
    referenced = {getattr(base, "defaults_name", None) for name in MODELS for base in model_class(name).__mro__}
    names = {path.stem for path in (ROOT / "recbole_pd/models/defaults").glob("[A-Z]*.yaml")}
    assert referenced - {None} == names - {"LightGCN"}


@dataclass
class Sample:
    row_count: int
    source: str = "table"


def test_schema_keeps_the_stored_key_of_a_renamed_field():
    schema = RecordSchema(Sample, "source", rows="row_count")
    assert schema.serialize(Sample(3, "log.csv")) == {"rows": 3, "source": "log.csv"}
    assert schema.deserialize({"rows": 3, "obsolete": 1}) == Sample(3)


def test_schema_rejects_a_field_that_it_would_not_store():
    with pytest.raises(TypeError, match="row_count"):
        RecordSchema(Sample, "source", "rows")
