import json
import re
import socket
import time
from pathlib import Path

import psutil
import pytest
import torch
from recbole.quick_start import load_data_and_model

from recbole_pd.models.base import Learner
from recbole_pd.training.trainer import PDTrainer
from tests.support import ROOT, clicks, command, python, start, train, write_atomic

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"} if "lo" in psutil.net_if_addrs() else {}
SETTINGS = [
    "--dataset=toy",
    "--time_split={'stages': 6}",
    "--metrics=['Recall', 'ItemCoverage']",
    "--valid_metric=Recall@10",
]

EACH_RANK = """
import json, os, torch, recbole_pd
from recbole_pd import experiment
from recbole_pd.ranking import topk
from recbole_pd.training.trainer import PDTrainer

topk.SCORES_AT_ONCE = 4096  # Several blocks of users, for the ranks to share.
step = PDTrainer._step

def step_and_save(trainer, batch):
    loss = step(trainer, batch)
    torch.save(list(trainer.model.parameters()), f"weights-{os.environ['RANK']}.pt")
    return loss

PDTrainer._step = step_and_save
values = {"epochs": 2, "time_split": {"stages": 6}, "metrics": ["Recall", "ItemCoverage"], "valid_metric": "Recall@10"}
json.dump(experiment.run("PDAPlus", "toy", values), open(f"result-{os.environ['RANK']}.json", "w"))
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(*arguments):
    return (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
        *arguments,
    )


def alone(checkpoint):
    config, model, _, _, _, test_data = load_data_and_model(checkpoint)
    return PDTrainer(config, model).evaluate(test_data, load_best_model=False)


def test_two_ranks_agree_with_each_other_and_with_one_process(toy):
    Path("each_rank.py").write_text(EACH_RANK)
    python(*torchrun("each_rank.py"), **LOOPBACK)
    first, second = (torch.load(f"weights-{rank}.pt") for rank in (0, 1))
    assert all(map(torch.equal, first, second, strict=True))
    (checkpoint,) = Path("saved").iterdir()
    for rank in (0, 1):
        assert json.loads(Path(f"result-{rank}.json").read_text()) == {"PDAPlus": alone(checkpoint)}


def test_two_ranks_learn_what_one_process_does(toy, monkeypatch):
    monkeypatch.setattr(Learner, "keeps_to_its_formula", lambda model: False)  # Ranks step by batch.
    write_atomic(clicks()[:2048], part="all")
    shared = {"epochs": 1, "train_batch_size": 256, "benchmark_filename": ["all"] * 2, "repeatable": True}
    paths = {"fast": {}, "dense": {"learner": "adam"}, "history": {"backbone": "History", "history_dropout": 0}}
    runs = [shared | values | {"checkpoint_dir": name} for name, values in paths.items()]
    Path("each_rank.py").write_text(
        f"from recbole_pd import experiment\nfor values in {runs}: experiment.run('PD', 'toy', values)"
    )
    python(*torchrun("each_rank.py"), **LOOPBACK)
    for values in runs:
        together = torch.load(*Path(values["checkpoint_dir"]).iterdir(), weights_only=False)["state_dict"]
        torch.testing.assert_close(together, train(**values).model.state_dict(), atol=1e-5, rtol=0)


def test_recboles_own_nproc_finds_our_models(toy):
    script = f"""
import recbole_pd
from recbole.quick_start import run
result = run("PDA", "toy", config_dict={{"epochs": 1}}, nproc=2, ip="127.0.0.1", port="{free_port()}")
print("recall", result["test_result"]["recall@10"])
"""
    recall = float(re.search(r"recall ([\d.]+)", python("-c", script, **LOOPBACK))[1])
    assert recall == alone(*Path("saved").iterdir())["recall@10"]


@pytest.mark.parametrize("launcher", ["torchrun", "nproc"])
def test_a_killed_rank_ends_the_job_and_the_checkpoint_resumes(toy, launcher):
    run = [
        ROOT / "run_recbole_pd.py",
        "--model=PD",
        *SETTINGS,
        "--epochs=100000",
        "--stopping_step=100000",
        "--state=error",
    ]
    job = start(
        *torchrun(*run) if launcher == "torchrun" else [*run, "--nproc=2", "--ip=127.0.0.1", f"--port={free_port()}"],
        **LOOPBACK,
    )
    try:
        deadline = time.monotonic() + 200
        while not list(Path().glob("saved/*.pth")) and job.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
        assert job.poll() is None, job.communicate()[0]
        max(psutil.Process(job.pid).children(), key=lambda child: child.pid).kill()
        job.communicate(timeout=100)
    finally:
        job.terminate()
    assert job.returncode != 0
    (checkpoint,) = Path().glob("saved/*.pth")
    epoch = torch.load(checkpoint, weights_only=False)["epoch"]
    assert "recall@10" in command("run", "--model=PD", *SETTINGS, f"--epochs={epoch + 3}", f"--resume={checkpoint}")
