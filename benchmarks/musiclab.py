"""Recover the item shares of Music Lab's control world from the worlds that showed download counts.

python benchmarks/musiclab.py --data_path datasets
"""

import logging
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import softmax

import recbole_pd

CONTROL = 9


def estimates(log: pd.DataFrame) -> Iterator[tuple[str, pd.Series, float]]:
    """Each method's shares, and the strength of the pull if it gives one."""
    shares = recbole_pd.effects(log, market="world").set_index("item_id")
    yield "raw counts", shares.observed, np.nan
    yield "equal shares", pd.Series(1 / len(shares), shares.index), np.nan
    yield "effects", shares.deconfounded, shares.attrs["pull"].strength
    if log.world.nunique() == 1:
        model = recbole_pd.fit(log)
        scores = np.array([model.score(user, model.items, "deconfounded") for user in model.users])
        yield "fit, deconfounded", pd.Series(softmax(scores, axis=1).mean(axis=0), model.items), np.nan


def scored(log: pd.DataFrame, truth: pd.Series) -> Iterator[dict]:
    for method, shares, strength in estimates(log):
        shares = shares.reindex(truth.index, fill_value=0)
        order = shares.corr(truth, "spearman") if shares.nunique() > 2 else np.nan
        yield {"method": method, "error": (shares - truth).abs().sum() / 2, "Spearman": order, "strength": strength}


@click.command(help=__doc__)
@click.option("--data_path", type=Path, default="datasets")
def main(data_path: Path) -> None:
    logging.disable(logging.WARNING)
    for number in (1, 2):
        log = pd.read_csv(data_path / "musiclab" / f"experiment-{number}.csv", dtype={"item_id": str})
        control, influenced = log[log.world == CONTROL], log[log.world != CONTROL]
        truth = control.item_id.value_counts(normalize=True)
        rows = [{"worlds": "one"} | row for _, world in influenced.groupby("world") for row in scored(world, truth)]
        rows += [{"worlds": "all eight"} | row for row in scored(influenced, truth)]
        table = pd.DataFrame(rows).groupby(["worlds", "method"], sort=False).mean().round(3)
        print(f"Experiment {number}", table, f"The control: {recbole_pd.effects(control).attrs['pull']}", sep="\n")


if __name__ == "__main__":
    main()
