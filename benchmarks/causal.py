"""Estimate the causal effect where it is known: in simulated worlds, and on coat's randomly exposed test set.

python benchmarks/causal.py --data_path datasets
"""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

import recbole_pd
from recbole_pd.causal.feedback import Markets, simulate_markets
from recbole_pd.causal.simulator import World, simulate

WORLDS = {
    "as assumed": (World(), 5),
    "no conformity": (World(gamma=0), 2),
    "personalised exposure": (World(personalised=1), 2),
    "threshold conformity": (World(conformity="threshold"), 2),
}
SEEDS = range(100, 120)
SMALL = Markets(markets=8, users=250, items=50, gamma=1.0, interest=0.5)
MARKETS = {
    "8 markets, no pull": replace(SMALL, gamma=0),
    "8 markets, by rank": SMALL,
    "8 markets, by count": replace(SMALL, shape="count", gamma=0.7),
    "8 markets, by recency": replace(SMALL, shape="recency", gamma=0.7),
    "8 markets, by rank, strong tastes": replace(SMALL, interest=1.5),
    "1 market, no pull": replace(SMALL, markets=1, gamma=0),
    "1 market, by rank": replace(SMALL, markets=1),
    "1 market, by count": replace(SMALL, markets=1, shape="count", gamma=0.7),
}


def estimate(world: World) -> dict[str, float]:
    """The learned γ, and the mean over items of the absolute bias against the true effect."""
    drawn = simulate(world)
    users, items = np.divmod(np.arange(drawn.effect.size), world.items)

    def bias(model: recbole_pd.Recommender, intervention: str) -> float:
        error = model.score(users, items, intervention).reshape(drawn.effect.shape) - drawn.effect
        return np.abs(error.mean(axis=0)).mean()

    log = pd.DataFrame(vars(drawn.log))
    model, naive = recbole_pd.fit(log, "PD", seed=world.seed), recbole_pd.fit(log, "PD", seed=world.seed, gamma=0)
    return {
        "gamma": model.gamma,
        "backdoor": bias(model, "backdoor"),
        "observed": bias(model, "observed"),
        "gamma 0": bias(naive, "backdoor"),
    }


def recover(world: Markets) -> dict[str, float]:
    """How near `effects` comes to the true shares, and whether its intervals hold the truth."""
    clicks, shares = simulate_markets(world)
    found = recbole_pd.effects(pd.DataFrame(vars(clicks)), market="market")
    truth, pull = shares[found.item_id.astype(int)], found.attrs["pull"]
    return {
        "raw error": (found.observed - truth).abs().sum() / 2,
        "error": (found.deconfounded - truth).abs().sum() / 2,
        "shares covered": ((found.low <= truth) & (truth <= found.high)).mean(),
        "strength": pull.strength,
        "strength covered": pull.low <= world.gamma <= pull.high,
        "cannot tell": bool(pull.doubts),
    }


def coat(folder: Path) -> pd.DataFrame:
    """A rating of 4 or 5 is a click. Test pairs that were also rated in training are left out."""
    train, test = (
        pd.read_csv(folder / f"coat.{part}.inter", sep="\t", header=0, names=["user", "item", "rating"])
        for part in ("train", "test")
    )
    test = test[~test.set_index(["user", "item"]).index.isin(train.set_index(["user", "item"]).index)]
    train["label"], clicked = train["rating"] >= 4, test["rating"] >= 4
    rows: list[dict[str, Any]] = []
    for seed in range(5):
        fit = partial(recbole_pd.fit, train, "PD", seed=seed, train_batch_size=256)
        model, naive = fit(), fit(gamma=0)
        for name, fitted, intervention in (
            ("backdoor", model, "backdoor"),
            ("deconfounded", model, "deconfounded"),
            ("gamma 0", naive, "backdoor"),
        ):
            p = fitted.score(test["user"], test["item"], intervention)
            rows.append(
                {
                    "row": name,
                    "gamma": fitted.gamma,
                    "AUC": roc_auc_score(clicked, p),
                    "LogLoss": log_loss(clicked, p),
                    "mean": p.mean(),
                }
            )
    print(f"coat: click rate {train['label'].mean():.3f} logged, {clicked.mean():.3f} in {len(test):,} at random")
    return pd.DataFrame(rows).groupby("row").mean()


@click.command(help=__doc__)
@click.option("--data_path", type=Path, default="datasets")
def main(data_path: Path) -> None:
    logging.disable(logging.WARNING)
    means = {
        name: pd.DataFrame(recover(replace(world, seed=n)) for n in SEEDS).mean() for name, world in MARKETS.items()
    }
    print(pd.DataFrame(means).T.round(3).to_string(), flush=True)
    print(coat(data_path / "coat").round(4).to_string(), flush=True)
    for name, (world, seeds) in WORLDS.items():
        runs = pd.DataFrame([estimate(replace(world, seed=seed)) for seed in range(seeds)])
        print(f"\n{name}, {seeds} seeds\n{runs.agg(['mean', 'min', 'max']).round(4).to_string()}", flush=True)


if __name__ == "__main__":
    main()
