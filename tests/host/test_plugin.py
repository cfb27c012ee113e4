import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.quick_start import load_data_and_model, objective_function, run_recbole
from recbole.trainer import HyperTuning, Trainer
from recbole.utils import get_model, get_trainer
from recbole.utils.case_study import full_sort_topk

from recbole_pd import experiment
from recbole_pd.training.fast.lazy_adam import LazyAdam
from tests.support import FORWARD, command, python, write_atomic, write_knowledge

QUICK = {"epochs": 2, "show_progress": False}


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    """run_recbole ends by watching the processor for a second."""
    monkeypatch.setattr("psutil.cpu_percent", lambda interval: 0.0)


@pytest.mark.parametrize(
    "values", [{"model": "PD"}, {"model": "PDA", "backbone": "LightGCN"}, {"model": "PDAPlus"}, {"model": "BPR"}]
)
def test_run_recbole_and_our_runner_agree_on_a_yaml(toy, values):
    Path("run.yaml").write_text(yaml.safe_dump(QUICK | values | {"dataset": "toy"}))
    result = run_recbole(config_file_list=["run.yaml"])["test_result"]
    assert experiment.run(values["model"], "toy", QUICK | values) == {values["model"]: pytest.approx(dict(result))}


def test_a_checkpoint_opens_in_a_new_process_with_its_popularity_and_choices(toy):
    result = run_recbole("PDAPlus", "toy", config_dict=QUICK | {"time_split": FORWARD})["test_result"]
    (path,) = Path("saved").iterdir()
    assert torch.load(path, weights_only=False)["state_dict"]["stage_counts"].sum() > 1000
    script = f"""
import recbole_pd
from recbole.quick_start import load_data_and_model
from recbole.utils import get_trainer
config, model, _, _, _, test_data = load_data_and_model({str(path)!r})
print(get_trainer(config["MODEL_TYPE"], config["model"])(config, model).evaluate(test_data, load_best_model=False))
"""
    assert str(result) in python("-c", script)


@pytest.mark.parametrize("model", ["PDA", "PDAPlus"])
def test_the_step_by_step_api_works_with_our_trainer_and_with_recboles(toy, model):
    config = Config(model, "toy", config_dict={"epochs": 10, "learning_rate": 0.01, "train_batch_size": 128})
    train_data, valid_data, test_data = data_preparation(config, create_dataset(config))
    ours = get_trainer(config["MODEL_TYPE"], model)(config, get_model(model)(config, train_data.dataset))
    assert isinstance(ours.optimizer, LazyAdam)
    for trainer in (ours, Trainer(config, get_model(model)(config, train_data.dataset))):
        trainer.fit(train_data, valid_data)
        assert trainer.train_loss_dict[2] < trainer.train_loss_dict[0]
        assert trainer.evaluate(test_data)["recall@10"] > 0.25  # Chance is about 0.14.


def test_full_sort_topk_gives_the_lists_that_were_evaluated_and_takes_any_user(toy):
    run_recbole("PDA", "toy", config_dict=QUICK | {"time_split": {"stages": 30}, "metrics": ["MRR", "ItemCoverage"]})
    config, model, _, _, _, test_data = load_data_and_model(*Path("saved").iterdir())
    lists = full_sort_topk(list(range(1, model.n_users)), model, test_data, k=10).indices
    assert len(test_data.uid_list) < len(lists)
    trainer = get_trainer(config["MODEL_TYPE"], "PDA")(config, model)
    assert torch.equal(lists[test_data.uid_list - 1], trainer.evaluation(test_data).lists)


def test_hypertuning_searches_our_keys(toy):
    Path("fixed.yaml").write_text(yaml.safe_dump(QUICK | {"model": "PDA", "dataset": "toy"}))
    tuning = HyperTuning(
        objective_function, params_dict={"choice": {"gamma": [0.0, 0.5]}}, fixed_config_file_list=["fixed.yaml"]
    )
    tuning.run()
    assert len({result["best_valid_score"] for result in tuning.params2result.values()}) == 2


def test_a_log_without_time_trains_the_one_stage_model_and_says_so(log):
    write_atomic(log.drop(columns="timestamp"))
    assert "PDA (one stage, as PD-G)" in command("run", "-m", "PDA", "-d", "toy", "--epochs", "1")


def test_ml_100k_keeps_its_exact_times():
    config = Config("PD", "ml-100k")
    times = create_dataset(config).build()[0].rows().time
    assert (times.min(), len(set(times % 128))) == (874724710, 128)


@pytest.mark.parametrize("model", ["LightGCN", "NGCF", "GCMC", "SpectralCF"])
def test_graph_models_and_popularity_metrics_run_on_todays_libraries(toy, model):
    metrics = ["MRR", "GiniIndex", "ItemCoverage", "AveragePopularity", "TailPercentage"]
    result = run_recbole(model, "toy", config_dict={"epochs": 1, "metrics": metrics})["test_result"]
    assert result["averagepopularity@10"] > 1 >= result["itemcoverage@10"] > 0


OTHERS = """
import json
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender.bpr import BPR
from recbole.quick_start import load_data_and_model
from recbole.utils import get_trainer, init_seed

class MACR(BPR):
    "A user's own, which shares a name with one of ours."

shared = {"epochs": 1, "embedding_size": 8, "metric_decimal_place": 9, "load_col": None, "time_limit": 5, "careful": 1}
small = {"train_neg_sample_args": None, "hidden_size": 8, "MAX_ITEM_LIST_LENGTH": 5}
runs = {"BPR": {}, "Pop": {}, "GRU4Rec": small, "FM": {"threshold": {"timestamp": 1700001000}}, "CKE": {}, MACR: {}}
for name, values in runs.items():
    config = Config(name, "toy", config_dict=shared | values)
    init_seed(config["seed"], True)
    train_data, valid_data, test_data = data_preparation(config, create_dataset(config))
    model = config.model_class(config, train_data._dataset)
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, model)
    trainer.fit(train_data, valid_data)
    results = [trainer.evaluate(test_data)]
    if name is not MACR:  # RecBole itself cannot open that one.
        _, trainer.model, _, _, _, test_data = load_data_and_model(trainer.saved_model_file)
        results.append(trainer.evaluate(test_data, load_best_model=False))
    print("RESULT", config["model"], type(trainer).__name__, json.dumps(results))
"""

WITHOUT_US = """
import sys, types, numpy, os
sys.modules["ray"] = types.SimpleNamespace(tune=None)
numpy.float_, numpy.complex_, numpy.unicode_ = numpy.float64, numpy.complex128, numpy.str_
os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
"""
"""The least that lets RecBole start without the plugin."""


def test_every_kind_of_model_gets_from_recbole_what_it_gets_without_us(toy):
    write_knowledge(f"i{n}" for n in range(90))
    ours, bare = (python("-c", opening + OTHERS) for opening in ("import recbole_pd", WITHOUT_US))
    results = [re.findall("^RESULT.*", output, re.MULTILINE) for output in (ours, bare)]
    assert results[0] == results[1] and len(results[0]) == 6
    assert "Warning" not in ours


@pytest.mark.parametrize(
    ("model", "values"),
    [
        ("GRU4Rec", {"train_neg_sample_args": None, "hidden_size": 8, "MAX_ITEM_LIST_LENGTH": 5}),
        ("FM", {"threshold": {"rating": 3}}),
        ("CKE", {}),
    ],
)
@pytest.mark.parametrize("split", [{}, {"time_split": FORWARD}], ids=["their split", "by time"])
def test_our_runner_takes_every_kind_of_model_and_its_checkpoint_opens(log, model, values, split):
    write_atomic(log.assign(rating=log.index % 5))
    write_knowledge(f"i{n}" for n in range(90))
    result = experiment.run(model, "toy", {"epochs": 1, "load_col": None} | values | split)[model]
    config, loaded, _, _, _, test_data = load_data_and_model(*Path("saved").iterdir())
    trainer = get_trainer(config["MODEL_TYPE"], model)(config, loaded)
    assert dict(trainer.evaluate(test_data, load_best_model=False)) == pytest.approx(result)


def test_recbole_may_be_imported_first(toy):
    script = """
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
import recbole_pd
config = Config("PD", "toy")
print(type(data_preparation(config, create_dataset(config))[0]).__name__)
"""
    assert "SampledLoader" in python("-c", script)


@pytest.mark.skipif(torch.__version__ < "2.6", reason="torch itself is safe only from 2.6 on")
def test_torch_load_stays_safe_for_everyone_else():
    torch.save(Path("not a tensor"), "other.pt")
    with pytest.raises(pickle.UnpicklingError):
        torch.load("other.pt")


def test_ray_is_left_alone_and_a_running_ray_tune_gets_its_report(toy, monkeypatch):
    assert "ray" not in sys.modules
    reports = []
    monkeypatch.setitem(sys.modules, "ray.tune", SimpleNamespace(report=reports.append))
    assert reports == [objective_function(QUICK | {"model": "MostPop", "dataset": "toy"})["test_result"]]


@pytest.mark.parametrize("model", ["BPR", "PD"])
def test_two_trainers_of_the_same_second_keep_separate_checkpoints(toy, model, monkeypatch):
    monkeypatch.setattr("recbole.trainer.trainer.get_local_time", lambda: "noon")
    for _ in range(2):
        run_recbole(model, "toy", config_dict={"epochs": 1})
    assert len(list(Path("saved").iterdir())) == 2
