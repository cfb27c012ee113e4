"""What each release wrote opens whole and ranks as it did. The expected values are that release's own output."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.quick_start import load_data_and_model
from recbole.utils import get_trainer

import recbole_pd
from recbole_pd.leaderboard import store

STORED = Path(__file__).parent
FIRST = STORED / "release-0.1.0"  # Every checkpoint was trained on its dataset.
MODEL_DIRECTORIES = sorted(path.parent for path in STORED.glob("*/*/model.json"))


def named(path):
    return path.relative_to(STORED).as_posix()


def assert_lists(model, path):
    expected = pd.read_csv(path, dtype={"user_id": str, "item_id": str})
    found = model.recommend(expected.user_id, k=3).astype({"source": object})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize("folder", MODEL_DIRECTORIES, ids=named)
def test_a_model_folder_gives_its_lists_also_once_saved_again(folder):
    recbole_pd.load(folder).save("again")
    for model in map(recbole_pd.load, (folder, "again")):
        assert_lists(model, f"{folder}.csv")
        assert model.validation == json.loads((folder / "model.json").read_text())["about"]["validation"]


@pytest.mark.parametrize("folder", MODEL_DIRECTORIES, ids=named)
def test_a_model_folder_gives_its_lists_with_newer_rows(folder):
    """Release 0.2.0 switched to the `kept_up` hyperparameters after a small batch, so they are set here."""
    description_path = shutil.copytree(folder, Path("model")) / "model.json"
    description = json.loads(description_path.read_text())
    if online_choices := description["about"].get("kept_up"):
        description_path.write_text(json.dumps(description | {"choices": description["choices"] | online_choices}))
    old = recbole_pd.load("model")
    old.save("again")
    newer = pd.DataFrame({"user": ["new", "new", *old.users[:2]], "item": old.items[[0, 3, 2, 3]], "time": 1.8e9})
    for model in (old, recbole_pd.load("again")):
        assert_lists(model.with_history(newer, force=True), f"{folder}-after.csv")


@pytest.mark.parametrize("checkpoint", sorted(STORED.glob("*/*.pth")), ids=named)
def test_a_checkpoint_gives_its_test_metrics_and_resumes(checkpoint):
    metrics = json.loads((checkpoint.parent / "checkpoints.json").read_text())[checkpoint.stem]
    shutil.copytree(FIRST / "dataset", "dataset")
    path = shutil.copy(checkpoint, ".")
    config, model, _, train_data, _, test_data = load_data_and_model(path)
    config["epochs"] = 4
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, model)
    assert trainer.evaluate(test_data, load_best_model=False) == pytest.approx(metrics, abs=2e-6)
    trainer.resume_checkpoint(path)
    trainer.fit(train_data)
    assert max(trainer.train_loss_dict) == 3 and 0 not in trainer.train_loss_dict


def test_a_benchmark_result_opens():
    result = store.load(FIRST / "benchmark-seed.safetensors")
    assert result.values["metrics"] == {"recall@3": 0.142857}
    assert result.per_user["recall@3"].mean() == pytest.approx(1 / 7)


def test_the_first_releases_caches_are_passed_over():
    shutil.copytree(FIRST / "dataset", "dataset")
    caches = dict.fromkeys(("dataset_save_path", "dataloaders_save_path"), str(FIRST / "dataset-cache.pickle"))
    config = Config("PD", "toy", config_dict=caches)
    assert all(data_preparation(config, create_dataset(config)))
