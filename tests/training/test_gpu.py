"""These run on a real GPU if there is one, and else on a stand-in that holds the code to the same rules."""

import os
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from recbole.quick_start import load_data_and_model

import recbole_pd
from recbole_pd import experiment
from recbole_pd.models.base import Learner
from recbole_pd.models.registry import MODELS
from recbole_pd.ranking.backbones import BACKBONES
from recbole_pd.ranking.rerankers import RERANKERS
from recbole_pd.training.trainer import PDTrainer
from tests.fake_gpu import fake_gpu
from tests.support import FORWARD, config_of, train, write_atomic

VARIANTS = [
    {"backbone": "LightGCN"},
    {"backbone": "NeuMF"},
    {"backbone": "FPMC", "MAX_ITEM_LIST_LENGTH": 5},
    {"backbone": "STAMP", "MAX_ITEM_LIST_LENGTH": 5},
    {"loss": "pointwise"},
    {"train_neg_sample_args": {"dynamic": True, "candidate_num": 3}},
    {"popularity_sampler": {"negatives": "popularity", "rows": "user"}},
]


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    with nullcontext() if torch.cuda.is_available() else fake_gpu(monkeypatch):
        yield


def assert_ranks_as_on_the_cpu(trained, model, *reranking, **values):
    on_cpu = train(model, use_gpu=False, **values)
    on_cpu.model.load_state_dict(trained.model.state_dict())
    if chosen := getattr(trained.model, "chosen", None):
        on_cpu.model.rank_by(**chosen)
    expected = on_cpu.evaluate(on_cpu.test_data, *reranking).metrics
    assert trained.evaluate(trained.test_data, *reranking).metrics == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("model", "values"),
    [*((name, {}) for name in MODELS if name != "FastEASE"), *(("PD", values) for values in VARIANTS)],
)
def test_training_sampling_and_ranking_stay_on_the_device(log, model, values):
    write_atomic(log.assign(label=(log.index % 5 > 0) * 1))
    trained = train(model, time_split=FORWARD, **values)
    assert next(trained.train_data.batches.epoch(0)).items.is_cuda
    assert trained.model.fitted().scorer.items.is_cuda
    assert_ranks_as_on_the_cpu(trained, model, time_split=FORWARD, **values)


def test_ease_solved_on_the_device_ranks_as_on_the_cpu(toy):
    on_device, on_cpu = train("FastEASE"), train("FastEASE", use_gpu=False)
    assert on_device.model.item_similarity == pytest.approx(on_cpu.model.item_similarity, abs=1e-6)
    assert_ranks_as_on_the_cpu(on_device, "FastEASE")


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_model_fitted_on_the_device_serves_from_the_cpu(log, backbone):
    model = recbole_pd.fit(log, epochs=2, backbone=backbone)
    model.save("model")
    assert recbole_pd.load("model").recommend("u1", k=5).equals(model.recommend("u1", k=5))


@pytest.mark.parametrize("model", ["PDAPlus", "BPR"])
@pytest.mark.parametrize("mode", ["full", "uni10", "pop10"])
def test_each_mode_of_evaluation_agrees_with_the_cpu(toy, model, mode):
    values = {"eval_args": {"mode": mode}, "metrics": ["Recall", "GAUC"], "valid_metric": "Recall@10"}
    assert_ranks_as_on_the_cpu(train(model, **values), model, **values)


@pytest.mark.parametrize("reranker", RERANKERS)
def test_rerankers_agree_with_the_cpu(toy, reranker):
    trained = train(time_split=FORWARD)
    assert_ranks_as_on_the_cpu(trained, "PD", reranker, trained.choice(reranker).reranking, time_split=FORWARD)


@pytest.mark.parametrize("model", ["PDAPlus", "PDA", "TIDE", "FastBPR-A", "FastEASE-A", "SASRec-A", "Trending"])
def test_a_replay_runs_on_the_device(toy, model):
    values = {"epochs": 1, "time_split": {"protocol": "replay", "periods": 2}, "show_progress": False}
    (metrics,) = experiment.run(model, "toy", values).values()
    assert metrics["recall@10"] > 0


def test_a_checkpoint_resumes_and_opens(toy):
    experiment.run("PDAPlus", "toy", {"epochs": 1})
    (checkpoint,) = Path("saved").iterdir()
    results = experiment.run("PDAPlus", "toy", {"epochs": 2}, str(checkpoint))
    config, model, _, _, _, test_data = load_data_and_model(checkpoint)
    assert model.fitted().device.type == "cuda"
    assert PDTrainer(config, model).evaluate(test_data, load_best_model=False) == results["PDAPlus"]


@pytest.mark.parametrize("reranker", RERANKERS)
def test_a_reranker_takes_a_k_above_the_number_of_items(toy, reranker):
    values = {"time_split": FORWARD, "topk": 200, "valid_metric": "Recall@200"}
    trained = train(**values)
    assert trained.evaluate(trained.test_data, reranker, trained.choice(reranker).reranking).metrics["recall@200"] == 1


FAULTS = {
    "same device": (Learner, "constant", lambda model, values: torch.as_tensor(values, dtype=torch.float32)),
    "for .*generator": (Learner, "start_epoch", lambda model, epoch: setattr(model, "random", torch.Generator())),
    "to numpy": (Learner, "start_epoch", lambda model, epoch: model.stage_counts.numpy()),
}


@pytest.mark.parametrize(("message", "fault"), FAULTS.items(), ids=FAULTS)
def test_a_planted_fault_is_caught(toy, monkeypatch, message, fault):
    monkeypatch.setattr(*fault)
    with pytest.raises((RuntimeError, TypeError), match=message):
        train("PDAPlus", history_dropout=0.3)


def test_a_gpu_is_chosen_without_touching_the_variable_that_the_driver_reads(monkeypatch):
    seen = []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: seen.append(os.environ["CUDA_VISIBLE_DEVICES"]) or True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    asked = [{}, {"gpu_id": 6}, {"gpu_id": "1,0"}, {"gpu_id": ""}, {"use_gpu": False}]
    assert [str(config_of(**values)["device"]) for values in asked] == ["cuda", "cuda:1", "cuda:1", "cpu", "cpu"]
    assert {*seen, os.environ["CUDA_VISIBLE_DEVICES"]} == {"4,6"}
    with pytest.raises(recbole_pd.InputError, match="2 GPUs are visible"):
        config_of(gpu_id=2)
