import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
import yaml
from distributed import Client

from recbole_pd import experiment
from recbole_pd.evaluation.evaluator import Evaluator
from recbole_pd.io.escaping import for_latex, for_markdown, for_spreadsheet
from recbole_pd.leaderboard import workers
from recbole_pd.runtime import sources
from tests.support import FORWARD, command, pairs, split_of, start, write_atomic
from tests.training.test_distributed import free_port

PLAN = {
    "datasets": ["toy"],
    "models": ["MostPop", "BPR", "BPR-A", "PDA"],
    "trials": 2,
    "seeds": [1, 2],
    "settings": {"time_split": FORWARD, "epochs": 3},
}
OWN_MODELS = """
import os, signal
from recbole.model.general_recommender.bpr import BPR

class Fine(BPR):
    pass

class Broken(Fine):
    def calculate_loss(self, interaction):
        raise RuntimeError("no gradient today")

class Killed(Fine):
    def calculate_loss(self, interaction):
        os.kill(os.getpid(), signal.SIGKILL)
"""


def write_plan(**changes):
    Path("plan.yaml").write_text(yaml.safe_dump(PLAN | changes, sort_keys=False))


def benchmark(out, *flags, fails=False, here=True, **changes):
    """`here` runs the jobs in this process, which spares the seconds that a new one takes to start."""
    write_plan(**changes)
    with pytest.MonkeyPatch.context() as patch:
        if here:
            patch.setattr(workers, "_local", lambda processes: nullcontext(ThreadPoolExecutor(1)))
        command("benchmark", "plan.yaml", "--out", out, *flags, fails=fails)
    return Path(out, "results.csv").read_text()


def record_of(out):
    return json.loads(Path(out, "record.json").read_text())["datasets"]["toy"]


def rows_of(out):
    return record_of(out)["models"]


def saved(out):
    return {path: path.stat().st_mtime_ns for path in Path(out).glob("runs/*/*.safetensors")}


def wait_for_a_result(out, process):
    deadline = time.monotonic() + 200
    while not saved(out) and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)


def test_every_row_gets_the_same_trials_with_defaults_first_and_every_seed(toy):
    benchmark("out")
    results, rows = pd.read_csv("out/results.csv"), rows_of("out")
    assert list(results)[:5] == ["dataset", "model", "seed", "recall@20", "ndcg@20"]
    assert results.groupby("model").seed.agg(list).to_dict() == {name: [1, 2] for name in PLAN["models"]}
    assert results[results.model == "PDA"]["recall@20"].nunique() == 2
    for name in ("BPR", "BPR-A", "PDA"):
        first, second = rows[name]["trials"]
        assert (first["settings"], set(second["settings"])) == ({}, set(rows[name]["space"]))
        assert rows[name]["best"]["score"] == max(first["score"], second["score"])


@pytest.mark.parametrize("protocol", ["forward", "paper"])
def test_altering_the_test_rows_changes_no_chosen_setting(log, protocol):
    def run(frame, out):
        write_atomic(frame)
        table = benchmark(
            out, settings=PLAN["settings"] | {"time_split": split}, seeds=[1], models=["BPR-A", "PDAPlus"]
        )
        keys = ("settings", "chosen", "reranking", "epochs", "score")
        return table, {
            name: [[trial[key] for key in keys] for trial in row["trials"]] for name, row in rows_of(out).items()
        }

    split = FORWARD | {"protocol": protocol}
    write_atomic(log)
    test_rows = set(pairs(split_of(time_split=split).test))
    altered = log.copy()
    is_test = [pair in test_rows for pair in zip(log.user_id, log.item_id, strict=True)]
    altered.loc[is_test, "item_id"] = altered.item_id[is_test].to_numpy()[::-1]
    (table, chosen), (other_table, other_chosen) = run(log, "a"), run(altered, "b")
    assert chosen == other_chosen and table != other_table


def test_a_killed_run_resumes_in_parallel_to_the_same_table(toy):
    expected = benchmark("whole")
    process = start("-m", "recbole_pd", "benchmark", "plan.yaml", "--out=broken")
    wait_for_a_result("broken", process)
    process.kill()
    process.communicate()
    kept = saved("broken")
    assert 0 < len(kept) < len(saved("whole"))
    assert benchmark("broken", "--jobs=2", here=False) == expected
    assert kept.items() <= saved("broken").items()


def test_a_changed_config_file_or_source_reuses_nothing(log, toy, monkeypatch):
    quick = {"models": ["PD"], "trials": 1, "seeds": [1]}
    first, files = benchmark("out", **quick), saved("out")
    assert benchmark("out", **quick) == first and saved("out") == files
    shutil.copytree(sources.PACKAGE, "edited", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(sources, "PACKAGE", Path("edited"))
    assert benchmark("out", **quick) == first and saved("out") == files
    Path("edited/models/losses.py").write_text("# Another loss.")
    benchmark("out", **quick)
    assert len(saved("out")) == 2 * len(files)
    assert benchmark("out", "--gamma=0.9", **quick) != first
    write_atomic(log[100:])
    assert benchmark("out", **quick) != first


def test_a_users_class_runs_on_its_parents_defaults_and_failures_become_rows(toy, monkeypatch):
    Path("own.py").write_text(OWN_MODELS)
    monkeypatch.setattr(sys, "path", sys.path[:])
    benchmark("out", fails=True, here=False, models=["own:Fine-A", "own:Broken", "own:Killed"], trials=1, seeds=[1])
    results = pd.read_csv("out/results.csv").set_index("model")
    assert results.loc["own:Fine-A", "recall@20"] > 0
    assert "no gradient today" in results.problem["own:Broken"]
    assert "killed" in results.problem["own:Killed"]
    assert "gradient" not in Path("out/leaderboard.tex").read_text()


def test_a_model_too_large_for_memory_is_refused_before_it_starts(toy, monkeypatch):
    monkeypatch.setitem(experiment.BYTES_PER_ITEM_PAIR, "EASE", 10**12)
    assert "GB of memory" in benchmark("out", fails=True, models=["EASE", "ItemKNN", "NeuMF"], trials=1, seeds=[1])
    assert pd.read_csv("out/results.csv")["recall@20"].count() == 2


def test_dask_gives_the_same_table_though_a_worker_is_lost(toy):
    expected, address = benchmark("local"), f"tcp://127.0.0.1:{free_port()}"
    quiet = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    cluster = [start("-m", "distributed.cli.dask_scheduler", f"--port={address.rpartition(':')[2]}", *quiet)]
    cluster += [
        start("-m", "distributed.cli.dask_worker", address, "--nthreads=1", "--no-nanny", *quiet) for _ in range(2)
    ]
    try:
        with Client(address, timeout=100) as client:
            client.wait_for_workers(2, timeout=100)
            process = start("-m", "recbole_pd", "benchmark", "plan.yaml", "--out=far", f"--scheduler={address}")
            cluster.append(process)
            wait_for_a_result("far", process)
            busy = next(worker for worker, tasks in client.processing().items() if tasks)
            os.kill(client.run(os.getpid, workers=[busy])[busy], signal.SIGKILL)
        output = process.communicate(timeout=200)[0]
    finally:
        for member in cluster:
            member.kill()
    assert process.returncode == 0, output
    assert Path("far/results.csv").read_text() == expected


def test_names_stay_text_in_every_format(toy, browser):
    name = "=<script>document.title='run'</script> $a_b$ | [red]&"
    benchmark(
        "out",
        datasets={name: {"dataset": "toy"}},
        models={name: {"model": "PDA"}, "MostPop": None},
        trials=1,
        seeds=[1],
    )
    assert "'" + name in set(pd.read_csv("out/results.csv").model)
    assert (
        r"&lt;script&gt;document.title='run'&lt;/script&gt; \$a\_b\$ \| \[red\]&amp;"
        in Path("out/leaderboard.md").read_text()
    )
    assert r"\$a\_b\$ \textbar{} {[}red{]}\&" in Path("out/leaderboard.tex").read_text()
    page = browser("out/report.html")
    assert "<title>Leaderboard</title>" in page and "<script" not in page and " src=" not in page
    assert page.count("<svg") == 5 and "&lt;script&gt;" in page


def test_escapes():
    assert [for_spreadsheet(text) for text in ("-5", "-5+A1", " =A1", "+1", "007")] == [
        "-5",
        "'-5+A1",
        "' =A1",
        "'+1",
        "007",
    ]
    assert (for_markdown("a\nb"), for_latex("\\input{x}")) == ("a b", r"\textbackslash{}input\{x\}")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trails": 3}, "Did you mean trials"),
        ({"models": ["PDD"]}, "Did you mean PD"),
        ({"models": {"PD": {"time_split": None}}}, "all rows must share"),
        ({"models": {"PD": {"search": {"gamma": 3}}}}, "search.gamma must be"),
        ({"reference": "bpr"}, "Did you mean BPR"),
    ],
)
def test_a_bad_plan_fails_before_any_training(toy, changes, message):
    write_plan(**changes)
    assert message in command("benchmark", "plan.yaml", "--out=out", fails=True)
    assert not saved("out")


def test_the_search_follows_the_scores_after_three_trials(toy, monkeypatch):
    def tried(out, sign):
        monkeypatch.setattr(Evaluator, "merit", lambda self, metrics: sign * metrics["recall@20"])
        benchmark(out, models={"FastBPR": {"epochs": 1}}, trials=5, seeds=[1])
        return [trial["settings"] for trial in rows_of(out)["FastBPR"]["trials"]]

    upward, downward = tried("up", 1), tried("down", -1)
    assert upward[:3] == downward[:3] and upward[3:] != downward[3:]


def test_per_user_values_come_with_the_files_own_ids(log, toy):
    benchmark(
        "out", models=["MostPop"], seeds=[1, 2], settings={"time_split": FORWARD | {"protocol": "replay", "periods": 1}}
    )
    last = log.timestamp >= log.timestamp[len(log) - record_of("out")["rows"]["test"]]
    counts = log.item_id[~last].value_counts()
    found = pd.read_parquet("out/per_user.parquet").set_index("user_id")["recall@20"]
    assert set(found.index) == set(log.user_id[last])
    for user, wanted in log[last].groupby("user_id").item_id:
        unseen = counts.drop(log.item_id[~last & (log.user_id == user)])
        ranked = unseen.reindex(wanted, fill_value=0)
        assert (ranked > unseen.iloc[19]).mean() <= found[user] <= (ranked >= unseen.iloc[19]).mean()


def test_a_rows_keys_need_take_effect_only_on_its_own_datasets(toy):
    datasets = {"toy": None, "live": {"dataset": "toy", "time_split": {"protocol": "replay", "periods": 2}}}
    models = {"MostPop": None, "PDA": {"between_periods": "forecast", "datasets": ["live"]}}
    benchmark("out", datasets=datasets, models=models, trials=1, seeds=[1])
    assert rows_of("out")["PDA"] == {"problem": "Not run on this dataset."}
    assert "fresh forecast" in Path("out/leaderboard.md").read_text()


def test_latex_puts_datasets_side_by_side_marks_the_best_and_compiles(toy):
    datasets = {"first_<&>": {"dataset": "toy"}, "second": {"dataset": "toy", "time_split": "paper"}}
    models = {"MostPop": None, "[PDAPlus]": {"model": "PDAPlus"}, "Trending": {"datasets": ["second"]}}
    benchmark("out", datasets=datasets, models=models, trials=1, seeds=[1])
    text = Path("out/leaderboard.tex").read_text()
    assert r"\label{tab:recall-20}" in text and "\nTrending & -- & 0." in text
    assert re.search(r"PDAPlus\{\]\} & \\textbf\{0\.\d+\}\$\^\\uparrow\$ & ", text)
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{out/leaderboard}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True, timeout=100)
