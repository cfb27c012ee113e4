"""Record the metrics and recommendations of every model family, to check that a refactoring changes none.

python benchmarks/snapshot.py before.json
python benchmarks/snapshot.py after.json --compare before.json

It calls only the documented interface, on one thread. Compare snapshots from the same machine.
"""

import json
import logging
import re
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd
import torch

import recbole_pd
from recbole_pd import experiment
from recbole_pd.models.registry import MODELS

SETTINGS: dict[str, Any] = {"epochs": 3, "train_batch_size": 256}
ROW_COUNT, BATCH_ROW_COUNT, USER_COUNT, ITEM_COUNT = 12_000, 600, 300, 240
RUN_CASES: dict[str, tuple[str, dict[str, Any]]] = {
    **{model: (model, {}) for model in (*MODELS, "BPR", "BPR-A")},
    **{f"PDA on {name}": ("PDA", {"backbone": name}) for name in ("LightGCN", "NeuMF")},
    "PDA on GRU4Rec": ("PDA", {"backbone": "GRU4Rec", "MAX_ITEM_LIST_LENGTH": 5}),
    **{f"{model} replay": (model, {"time_split": "replay"}) for model in ("PDAPlus", "Trending", "FastBPR-A")},
    "PDA uniform": ("PDA", {"time_split": None, "uniform_split": True}),
}
FIT_CASES: dict[str, dict[str, Any]] = {
    **{model: {"model": model} for model in ("PD", "PDA", "PDAPlus")},
    "PDA on LightGCN": {"model": "PDA", "backbone": "LightGCN"},
    "repeats": {"repeatable": True},
    "impressions": {"label": "is_positive"},
}


def generate_log() -> pd.DataFrame:
    """Return interactions with drifting popularity, in which each user prefers a third of the items."""
    rng = np.random.default_rng(0)
    users, times = rng.integers(USER_COUNT, size=ROW_COUNT), np.arange(ROW_COUNT)
    ranks = (rng.geometric(0.05, ROW_COUNT) + times * 60 // ROW_COUNT) % (ITEM_COUNT // 3)
    is_preferred = rng.random(ROW_COUNT) < 0.7
    items = 3 * ranks + np.where(is_preferred, users % 3, rng.integers(3, size=ROW_COUNT))
    return pd.DataFrame(
        {"user_id": users, "item_id": items, "timestamp": 1_700_000_000 + 600 * times, "is_positive": is_preferred}
    )


def hash_recommendations(table: pd.DataFrame) -> str:
    return sha256(table.drop(columns="score").to_csv().encode()).hexdigest()[:16]


def record_run(model: str, overrides: dict[str, Any], log: pd.DataFrame) -> dict[str, Any]:
    Path("dataset/snapshot").mkdir(parents=True, exist_ok=True)
    header = ["user_id:token", "item_id:token", "timestamp:float"]
    log.iloc[:, :3].to_csv("dataset/snapshot/snapshot.inter", sep="\t", header=header, index=False)
    settings = SETTINGS | {"time_split": "forward", "show_progress": False, "metric_decimal_place": 8}
    return experiment.run(model, "snapshot", settings | overrides)


def record_fit(options: dict[str, Any], log: pd.DataFrame) -> dict[str, Any]:
    model, batch = recbole_pd.fit(log[:-BATCH_ROW_COUNT], **SETTINGS, **options), log[-BATCH_ROW_COUNT:]
    model.save("model")
    tables = {
        "recommend": model.recommend(k=10),
        "load": recbole_pd.load("model").recommend(k=10),
        "similar": model.similar(k=5),
        "with_history": model.with_history(batch).recommend(k=10),
        "update": model.update(batch).recommend(k=10),
    }
    return {"validation": model.validation} | {name: hash_recommendations(table) for name, table in tables.items()}


def record_backtest(log: pd.DataFrame) -> dict[str, Any]:
    return {"figures": recbole_pd.backtest(log, **SETTINGS).figures.to_csv()}


@click.command(help=__doc__)
@click.argument("output_path", type=Path)
@click.option("--compare", "reference_path", type=Path, help="An earlier snapshot.")
@click.option("--only", "pattern", default="", help="A regular expression that selects cases by name.")
def main(output_path: Path, reference_path: Path | None, pattern: str) -> None:
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    cases: dict[str, Callable[[pd.DataFrame], dict[str, Any]]] = {
        **{f"run {name}": partial(record_run, *arguments) for name, arguments in RUN_CASES.items()},
        **{f"fit {name}": partial(record_fit, options) for name, options in FIT_CASES.items()},
        "backtest": record_backtest,
    }
    with TemporaryDirectory() as directory, chdir(directory):
        results = {name: record(generate_log()) for name, record in cases.items() if re.search(pattern, name)}
    output_path.write_text(json.dumps(results, indent=1), "utf-8")
    if reference_path:
        reference = json.loads(reference_path.read_text("utf-8"))
        changed = [name for name, result in results.items() if result != reference.get(name)]
        for name in changed:
            print(f"{name}:\n  before: {reference.get(name)}\n  after:  {results[name]}")
        print(f"{len(results) - len(changed)} of {len(results)} cases are equal.")


if __name__ == "__main__":
    main()
