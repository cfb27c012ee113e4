"""Time and peak memory of each command, Python call, model, backbone, loss and evaluation mode, at 1× and 10×.

    python benchmarks/scaling.py --shape balanced --only "epoch|fit"

Commands run as new processes, start-up included. Other cases share this process. Their time leaves out their setup,
such as building the model, and their memory is the most that the process grew by, setup included.
"""

import logging
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import pandas as pd
import yaml
from meter import memory, seconds_an_epoch, timed
from synthetic import write_log

import recbole_pd
from recbole_pd import experiment
from recbole_pd.config import configure
from recbole_pd.models.base import Learner
from recbole_pd.models.registry import MODELS, model_class
from recbole_pd.ranking.rerankers import RERANKERS

# isort: split
from recbole.quick_start import load_data_and_model, run_recbole
from recbole.utils.case_study import full_sort_topk

# Rows, users and items at 1× and at 10×. In each, rows and users × items both grow tenfold.
SHAPES = {
    "balanced": ((50_000, 2_000, 5_000), (500_000, 20_000, 5_000)),
    "many-users": ((300_000, 100_000, 5_000), (3_000_000, 1_000_000, 5_000)),
    "many-items": ((200_000, 20_000, 50_000), (2_000_000, 20_000, 500_000)),
}
WARM_UP = (5_000, 300, 500)
ONE_EPOCH = {"epochs": 1, "time_split": "forward", "show_progress": False}
VARIANTS: dict[str, dict[str, Any]] = {
    "LightGCN": {"backbone": "LightGCN"},
    "History": {"backbone": "History"},
    "softmax": {"loss": "softmax"},
    "pointwise": {"loss": "pointwise"},
}
MODES: dict[str, dict[str, Any]] = {
    "full": {},
    "full with GAUC": {"metrics": ["GAUC"], "valid_metric": "GAUC"},
    "uni100": {"eval_args": {"mode": "uni100"}},
    "pop100": {"eval_args": {"mode": "pop100"}},
    "labeled": {"eval_args": {"mode": "labeled"}, "metrics": ["AUC"], "valid_metric": "AUC"},
}
Work = Callable[[], Any]
Case = tuple[str, Callable[[], Work]]
"""A name, and the setup that returns the work to time."""


def newer(log: Path) -> pd.DataFrame:
    """1% more rows, which follow the log's own."""
    rows = pd.read_csv(log, sep="\t", header=0, names=["user", "item", "time"])
    drawn = {name: rows[name].sample(frac=0.01, random_state=n).to_numpy() for n, name in enumerate(["user", "item"])}
    return pd.DataFrame(drawn).assign(time=lambda new: rows.time.max() + 1 + new.index)


def commands(log: Path, rows: int) -> Iterator[Case]:
    """Training is held to one epoch, so that sizes compare."""
    data = ["--data_path=.", *(f"--{key}={value}" for key, value in ONE_EPOCH.items())]
    plan = {"datasets": [log.stem], "models": ["Trending", "PDA"], "trials": 1, "seeds": [1]}
    Path("plan.yaml").write_text(yaml.safe_dump(plan))
    newer(log).to_csv("newer.csv", index=False)
    run = ["run", "--model=PD", f"--dataset={log.stem}", *data]
    cases: dict[str, list] = {
        "--help": ["--help"],
        "prepare": ["prepare", log, "--out=prepared"],
        "simulate": ["simulate", f"--impressions={rows}", "--out=simulated"],
        "run": run,
        "run --nproc=2": [*run, "--nproc=2", "--ip=127.0.0.1"],
        "benchmark": ["benchmark", "plan.yaml", "--out=results", *data],
        "diagnose": ["diagnose", log, "--epochs=1"],
        "effects": ["effects", log, "--out=effects.csv"],
        "fit": ["fit", log, "--out=model", "--epochs=1"],
        "update": ["update", "model", "newer.csv", "--out=updated"],
        "recommend": ["recommend", "model", "--out=lists.parquet"],
        "similar": ["similar", "model", "--out=similar.parquet"],
        "vectors": ["vectors", "model", "--out=vectors"],
        "backtest": ["backtest", log, "--epochs=1"],
    }
    for name, words in cases.items():
        command = [sys.executable, "-m", "recbole_pd", *map(str, words)]
        yield f"`recbole-pd {name}`", partial(partial, subprocess.run, command, check=True, capture_output=True)


def calls(log: Path) -> Iterator[Case]:
    """Those of a recommender use the one that the command `fit` wrote."""

    def loaded(call: Callable[[Any], Any]) -> Work:
        model = recbole_pd.load("model")
        model.recommend(model.users[0])
        return partial(call, model)

    def top_of_checkpoint() -> Work:
        _, model, _, _, _, test_data = load_data_and_model(max(Path("saved").iterdir()))
        return partial(full_sort_topk, test_data.uid_list[:100], model, test_data, 20)

    yield "`run_recbole()`", lambda: partial(run_recbole, "PD", log.stem, config_dict=ONE_EPOCH | {"data_path": "."})
    yield "`load_data_and_model()`", lambda: partial(load_data_and_model, max(Path("saved").iterdir()))
    yield "`full_sort_topk()`, 100 users", top_of_checkpoint
    yield "`fit()`, PD on a DataFrame", lambda: partial(recbole_pd.fit, pd.read_csv(log, sep="\t"), "PD", epochs=1)
    yield "`load()`", lambda: partial(recbole_pd.load, "model")
    for name, call in {
        "`save()`": lambda model: model.save("model"),
        "`update()`, 1% more rows": lambda model: model.update("newer.csv"),
        "`recommend()`, 100 calls of one user": lambda model: [model.recommend(user) for user in model.users[:100]],
        "`recommend()`, 2,000 users": lambda model: model.recommend(model.users[:2000]),
        "`recommend()`, 2,000 users, explained": lambda model: model.recommend(model.users[:2000], explain=True),
        "`similar()`, 100 calls of one item": lambda model: [model.similar(item) for item in model.items[:100]],
        "`recommend_for()`, 100 baskets": lambda model: [
            model.recommend_for(model.items[n : n + 3]) for n in range(100)
        ],
        "`score()`, every item": lambda model: model.score(model.users[0], model.items),
        "`with_history()`, 2,000 rows": lambda model: model.with_history(
            pd.DataFrame({"user": model.users[:2000], "item": model.items[0]})
        ),
    }.items():
        yield name, partial(loaded, call)


def steps(log: Path) -> Iterator[Case]:
    shared = ONE_EPOCH | {"data_path": "."}
    rows = pd.read_csv(log, sep="\t")
    Path("labelled").mkdir()
    rows.assign(**{"label:float": (rows.index % 20 > 0) * 1}).to_csv("labelled/labelled.inter", sep="\t", index=False)
    split = experiment.load(configure("PD", "labelled", shared)).split()

    def built(model: str, values: dict[str, Any]) -> tuple:
        config = configure(model, "labelled", shared | values)
        loaders = experiment.loaders(config, split)
        return experiment.build(config, loaders[0]), *loaders

    def epoch(model: str, values: dict[str, Any]) -> Work:
        trainer, train_data, _, _ = built(model, values)
        return partial(seconds_an_epoch, trainer, train_data)

    def evaluation(values: dict[str, Any], reranker: str | None = None) -> Work:
        trained = experiment.train(configure("PD", "labelled", shared | values | {"eval_step": 0}), split)
        return partial(trained.evaluate, trained.test_data, reranker, RERANKERS[reranker].start if reranker else None)

    for model in MODELS:
        if issubclass(model_class(model), Learner):
            yield f"An epoch of {model}", partial(epoch, model, {})
        else:
            yield f"Building {model}", partial(partial, built, model, {})
    for name, values in VARIANTS.items():
        yield f"An epoch of PD, `{name}`", partial(epoch, "PD", values)
    for name, values in MODES.items():
        yield f"Evaluation, {name}", partial(evaluation, values)
    for name in RERANKERS:
        yield f"Evaluation, re-ranked by -{name}", partial(evaluation, {}, name)


def measure(size: tuple[int, int, int], only: str) -> Iterator[tuple[str, float, float]]:
    """Each case's name, seconds and GB. A case that the product refuses is left out."""
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        log = write_log(Path("log"), *size, seed=7)
        for name, setup in chain(commands(log, size[0]), calls(log), steps(log)):
            if re.search(only, name):
                try:
                    with memory() as growth:
                        seconds = timed(setup())[0]
                except recbole_pd.InputError as error:
                    print(f"{size} {name}: {error}", file=sys.stderr)
                    continue
                print(f"{size} {name}: {seconds:.3f} s, {max(growth):.2f} GB", file=sys.stderr)
                yield name, seconds, max(growth)
        os.chdir("..")


def _pair(values: list[float], least: float) -> str:
    return " → ".join(f"{value:.0f}" if value >= 10 else f"{max(value, least):.2g}" for value in values)


@click.command(help=__doc__)
@click.option("--shape", "shapes", multiple=True, type=click.Choice(list(SHAPES)), help="[default: all]")
@click.option("--only", default="", metavar="REGEX", help="The cases to run. Some need the files of earlier ones.")
def main(shapes: tuple[str, ...], only: str) -> None:
    del sys.argv[1:]  # RecBole would read them.
    logging.disable(logging.WARNING)
    list(measure(WARM_UP, only))  # Compiles and loads the kernels.
    table: dict[str, dict[str, str]] = {}
    for shape in shapes or SHAPES:
        results = pd.DataFrame(chain(*(measure(size, only) for size in SHAPES[shape])), columns=["case", "s", "GB"])
        for case, both in results.groupby("case", sort=False):
            cell = f"{_pair(both['s'], 0.001)} s; {_pair(both['GB'].round(1), 0)} GB"
            table.setdefault(case, {})[shape] = cell + ", then refused" * (len(both) == 1)
    print(pd.DataFrame(table).T.fillna("Refused").to_markdown())


if __name__ == "__main__":
    main()
