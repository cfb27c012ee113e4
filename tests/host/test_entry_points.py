"""Custom classes, logging and caches in RecBole's entry points."""

import pickle
import sys
from pathlib import Path

import pytest
import torch
import yaml
from recbole.quick_start import load_data_and_model, objective_function, run_recbole
from recbole.trainer import HyperTuning

import recbole_pd
from recbole_pd import InputError, experiment
from tests.support import command, python, write_atomic

CUSTOM_MODELS = """
from recbole.model.general_recommender.bpr import BPR
from recbole_pd.models.pd import PDA

class CustomBPR(BPR):
    pass

class AlignedPDA(PDA):
    class Settings(PDA.Settings):
        align_weight: float = 0.1
"""


@pytest.fixture
def custom_models(toy):
    Path("custom_models.py").write_text(CUSTOM_MODELS)
    yield
    sys.modules.pop("custom_models", None)


@pytest.mark.parametrize(("name", "parent"), [("CustomBPR", "BPR"), ("AlignedPDA", "PDA")])
def test_run_recbole_accepts_a_class_path_and_reloads_its_checkpoint(custom_models, name, parent):
    result = run_recbole(f"custom_models:{name}", "toy", config_dict={"epochs": 1})
    assert type(load_data_and_model(next(Path("saved").glob("*.pth")))[1]).__name__ == name
    assert result == run_recbole(parent, "toy", config_dict={"epochs": 1})


def test_hyper_tuning_accepts_a_class_path(custom_models):
    Path("fixed.yaml").write_text(yaml.safe_dump({"model": "custom_models:AlignedPDA", "dataset": "toy", "epochs": 2}))
    space = {"choice": {"learning_rate": [1e-9, 0.01]}}
    tuner = HyperTuning(objective_function, params_dict=space, fixed_config_file_list=["fixed.yaml"])
    tuner.run()
    assert tuner.best_params == {"learning_rate": 0.01}


def test_a_misspelt_key_of_a_class_that_declares_settings_is_an_error(custom_models):
    values = {"align_wieght": 0, "epochs": 1}
    with pytest.raises(InputError, match="Did you mean align_weight"):
        experiment.run("custom_models:AlignedPDA", "toy", values)
    with pytest.raises(InputError, match="Did you mean align_weight"):
        run_recbole("custom_models:AlignedPDA", "toy", config_dict=values)


def test_a_sequential_model_runs_on_files_of_single_interactions(log):
    for name, rows in {"train": log[:2000], "valid": log[2000:2500], "test": log[2500:]}.items():
        write_atomic(rows, part=name)
    values = {
        "benchmark_filename": ["train", "valid", "test"],
        "epochs": 1,
        "MAX_ITEM_LIST_LENGTH": 4,
        "hidden_size": 8,
    }
    expected = experiment.run("GRU4Rec", "toy", values | {"one_list_per_user": True})
    assert experiment.run("GRU4Rec", "toy", values) == expected
    assert run_recbole("GRU4Rec", "toy", config_dict=values)["test_result"]["recall@10"] > 0


def test_run_recbole_runs_a_sequential_model_under_time_split(toy):
    values = {"time_split": "forward", "epochs": 1, "MAX_ITEM_LIST_LENGTH": 4, "hidden_size": 8}
    assert run_recbole("GRU4Rec", "toy", config_dict=values)["test_result"]["recall@10"] > 0


def test_each_run_is_logged_once_when_the_root_logger_has_a_handler(toy):
    script = """
import logging, recbole_pd
from recbole.quick_start import run_recbole
logging.basicConfig()
for model in ("PD", "BPR"):
    run_recbole(model, "toy", config_dict={"epochs": 1, "show_progress": False})
"""
    assert python("-c", script).count("epoch 0 training") == 2
    assert [path.read_text().count("epoch 0 training") for path in Path("log").rglob("*.log")] == [1, 1]


class MarkerOnLoad:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_a_cache_is_unpickled_only_if_a_cache_option_is_set(toy):
    values = {"epochs": 1, "save_dataset": True, "save_dataloaders": True}
    experiment.run("BPR", "toy", values)
    run_recbole("BPR", "toy", config_dict=values)
    caches = list(Path("saved").glob("toy-*.pth"))
    assert len(caches) >= 2
    for path in caches:
        path.write_bytes(pickle.dumps(MarkerOnLoad()))
    command("run", "--model=BPR", "--dataset=toy", "--epochs=1")
    run_recbole("BPR", "toy", config_dict={"epochs": 1})
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("options", [{}, {"repeatable": True}, {"model": "PDA"}])
def test_a_default_dtype_of_float64_does_not_change_recommendations(log, options):
    def get_recommendations():
        model = recbole_pd.fit(log[:-200], epochs=2, **options).update(log[-200:])
        return model.recommend(k=5, explain=True)

    expected = get_recommendations()
    torch.set_default_dtype(torch.float64)
    try:
        assert get_recommendations().equals(expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
