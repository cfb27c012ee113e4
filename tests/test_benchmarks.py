"""Each script in benchmarks/ runs, on tiny data under the real datasets' names."""

import logging
import re
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from recbole_pd.causal.feedback import Markets, simulate_markets
from recbole_pd.causal.simulator import World
from tests.support import ROOT, clicks, command, orders, write_atomic

SCRIPTS = sorted((ROOT / "benchmarks").glob("*.py"))
TINY = (3000, 150, 200)


@pytest.fixture
def run(monkeypatch):
    """Runs a script with some of its constants changed, and returns what it printed."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")

    def run(script, *arguments, **constants):
        module = import_module(script)
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)
        result = CliRunner().invoke(module.main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0 and "nan" not in result.output.split(), result.output
        return result.output

    yield run
    logging.disable(logging.NOTSET)


def write(*names):
    for name in names:
        write_atomic(clicks(1500, 60, 60), name)


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.name)
def test_no_script_uses_a_private_name(path):
    assert not re.findall(r"\._[a-z]\w*|import _\w+", path.read_text("utf-8"))


def test_daily_updates(run):
    assert "update 3: " in run("daily_updates", "--report=3", "--rows=300")


def test_accuracy(run):
    write("toy")
    rows = {"PD": ("PD", {"epochs": 1}), "RecBole's BPR": ("BPR", {"epochs": 1})}
    assert "times BPR" in run("accuracy", "--data_path=dataset", DATASETS={"toy": "count"}, ROWS=rows)


def test_backbones(run):
    write("toy")
    said = run("backbones", "--data_path=dataset", "--dataset=toy", "--network=NGCF", NETWORKS={"NGCF": {"epochs": 1}})
    assert re.search(r"NGCF +\d", said)


def test_causal(run):
    rows = clicks(1500, 60, 60).drop(columns="timestamp").assign(rating=lambda rows: rows.index % 5 + 1)
    write_atomic(rows[200:], "coat", "train")
    write_atomic(rows[:200], "coat", "test")
    worlds = {"small": (World(users=30, items=30, impressions=3000), 2)}
    markets = {"two": Markets(markets=2, users=30, items=15)}
    assert "backdoor" in run("causal", "--data_path=dataset", WORLDS=worlds, MARKETS=markets, SEEDS=[1])


def test_latency(run):
    assert "One basket" in run("latency", SIZES=[TINY], CALLS=2)


def test_musiclab(run):
    rows = pd.DataFrame(vars(simulate_markets(Markets(markets=2, users=40, items=15))[0]))
    rows = rows.rename(columns={"market": "world", "user": "user_id", "item": "item_id"})
    Path("musiclab").mkdir()
    for number in (1, 2):
        rows.to_csv(f"musiclab/experiment-{number}.csv", index=False)
    assert run("musiclab", "--data_path=.", CONTROL=1).count("equal shares") == 4


def test_publish(run):
    write("toy")
    datasets = ", ".join(f"toy {way}: {{dataset: toy, time_split: {way}}}" for way in ("replay", "paper"))
    models = "[PDAPlus, PDA, Trending, FastBPR, EASE-A, BPR-A]"
    Path("plan.yaml").write_text(f"datasets: {{{datasets}}}\nmodels: {models}\ntrials: 1\nseeds: [1]\n")
    command("benchmark", "plan.yaml", "--out=results", "--epochs=1")
    said = run("publish", "results", LOGS={"toy": "Toy"}, FIGURE=Path("figure.svg"))
    assert "Recall@20, replay" in said and "Recall@20, paper" in said
    assert "<svg" in Path("figure.svg").read_text("utf-8")


def test_replay(run):
    write("toy")
    flags = "--data_path=dataset --log=toy --seed=1 --periods=2 --figure=figure.svg"
    assert "update, after 50" in run("replay", *flags.split(), EARLIER_UPDATES=2) and Path("figure.svg").exists()


def test_snapshot_detects_a_changed_result(run):
    run("snapshot", "before.json", "--only=^(run|fit) PDA$")
    assert "2 of 2 cases are equal" in run("snapshot", "after.json", "--only=^(run|fit) PDA$", "--compare=before.json")
    output = run("snapshot", "after.json", "--only=^(run|fit) PDA$", "--compare=before.json", SETTINGS={"epochs": 1})
    assert "0 of 2 cases are equal" in output


def test_scaling(run):
    only = "--only=DataFrame|epoch of PD$|Evaluation, full$"
    said = run("scaling", "--shape=balanced", only, SHAPES={"balanced": (TINY,)}, WARM_UP=TINY)
    assert all(name in said for name in ("`fit()`", "An epoch of PD", "Evaluation, full"))


def test_shop(run):
    orders(500).to_csv("orders.csv", index=False)
    assert "repeats: buy it again" in run("shop", "orders.csv", DATES=["2011-11-01"])


def test_speed(run, tmp_path):
    pytest.importorskip("implicit")
    write("amazon-games-2018", "amazon-beauty-2014")
    flags = "--data_path=dataset --threads=1 --only=rates"
    said = run("speed", *flags.split(), SIZES={"2M": TINY}, SYNTHETIC=tmp_path / "synthetic", EPOCHS=1)
    assert said.count("implicit") == 6
