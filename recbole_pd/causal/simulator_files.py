"""A simulation as a RecBole dataset."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from recbole_pd.causal.feedback import Markets, simulate_markets
from recbole_pd.causal.simulator import World, simulate
from recbole_pd.errors import InputError
from recbole_pd.io.datasets import write_dataset


def write_world(folder: Path, options: dict[str, Any]) -> list[str]:
    """Write the kind of world that the options ask for. Returns a command to try on it."""
    kind = Markets if "markets" in options else World
    for key in sorted(options.keys() - {field.name for field in fields(kind)} - {"clicks_only"}):
        raise InputError(f"--{key} has no effect {'with' if kind is Markets else 'without'} --markets. Remove it.")
    world = {key: value for key, value in options.items() if key != "clicks_only"}
    if kind is Markets:
        _write_markets(folder, Markets(**world))
        log = folder / f"{folder.resolve().name}.inter"
        return ["recbole-pd", "effects", str(log), "--market=market", "--out=effects.csv"]
    _write_impressions(folder, World(**world), "clicks_only" in options)
    return ["recbole-pd", "run", f"--config_files={folder / 'config.yaml'}"]


def _write_markets(folder: Path, world: Markets) -> None:
    clicks, shares = simulate_markets(world)
    truth = pd.DataFrame({"item_id": range(world.items), "share": shares})
    write_dataset(folder, {"inter": pd.DataFrame(vars(clicks))}, _described(world, truth))


def _described(world: World | Markets, truth: pd.DataFrame) -> dict[str, str]:
    return {
        "truth.csv": truth.to_csv(index=False, float_format="%.6g", lineterminator="\n"),
        "world.yaml": yaml.safe_dump(vars(world), sort_keys=False),
    }


def _write_impressions(folder: Path, world: World, clicks_only: bool) -> None:
    """The whole log, the same cut into training and validation, the random test set, the truth and a config."""
    drawn = simulate(world)
    log, test = (pd.DataFrame(vars(rows)).astype({"label": int}) for rows in (drawn.log, drawn.random_test))
    if clicks_only:
        log, test = (rows[rows.pop("label") == 1] for rows in (log, test))
    held_out = log.sample(frac=0.1, random_state=world.seed).sort_index()
    users, items = divmod(pd.RangeIndex(drawn.effect.size), world.items)
    truth = pd.DataFrame({"user_id": users, "item_id": items, "effect": drawn.effect.ravel()})
    config = {
        "model": "PD",
        "dataset": folder.resolve().name,
        "data_path": str(folder.resolve().parent),
        "benchmark_filename": ["train", "valid", "test"],
        "n_stages": world.stages,
        "intervention": ["observed", "backdoor", "deconfounded", "forecast"],
    }
    if not clicks_only:
        config |= {
            "loss": "pointwise",
            "eval_args": {"mode": "labeled"},
            "metrics": ["AUC", "LogLoss"],
            "valid_metric": "LogLoss",
        }
    write_dataset(
        folder,
        {"inter": log, "train.inter": log.drop(held_out.index), "valid.inter": held_out, "test.inter": test},
        _described(world, truth) | {"config.yaml": yaml.safe_dump(config, sort_keys=False)},
    )
