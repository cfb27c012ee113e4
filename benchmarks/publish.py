"""Print the tables of docs/leaderboard.md from a run of configs/leaderboard.yaml, and draw its figure.

python benchmarks/publish.py results/leaderboard --ablation results/ablation
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from replay import LOGS
from scipy.stats import gmean

from recbole_pd.pages import chart

FIGURE = Path(__file__).parent.parent / "docs" / "figures" / "leaderboard.svg"
DRAWN = ["PDAPlus", "EASE-A", "BPR-A", "PDA", "Trending", "FastBPR"]
REACH = ["recall@20", "tailrecall@20", "itemcoverage@20"]
MARKS = {"better": "↑", "unclear": "°"}


def rows_of(folder: Path) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """Each finished row of a benchmark's record, after its place in the tables."""
    for name, board in json.loads((folder / "record.json").read_text("utf-8"))["datasets"].items():
        place = {"protocol": board["time_split"]["protocol"], "dataset": LOGS[name.split()[0]]}
        yield from ((place | {"model": key.split()[0]}, row) for key, row in board["models"].items() if "test" in row)


def results_in(folder: Path) -> pd.DataFrame:
    """By protocol, model and dataset: the means over seeds, the mark of the test, and what tuning gained."""
    return pd.DataFrame(
        place
        | pd.DataFrame(seed["metrics"] for seed in row["test"].values()).mean().to_dict()
        | {"mark": MARKS.get((row["against_reference"] or {}).get("verdict", ""), "")}
        | {"untuned": row["trials"][0]["score"] / row["best"]["score"]}
        for place, row in rows_of(folder)
    ).set_index(["protocol", "model", "dataset"])


def curves_in(folder: Path) -> pd.DataFrame:
    """PDAPlus's means over seeds, by protocol, γ̃ and dataset."""
    seeds = [(at, seed) for at, row in rows_of(folder) if at["model"] == "PDAPlus" for seed in row["test"].values()]
    points = pd.DataFrame(place | point for place, seed in seeds for point in seed["trade_off"])
    return points.groupby(["protocol", "gamma", "dataset"])[REACH].mean()


def wide(values: pd.Series) -> pd.DataFrame:
    return values.unstack()[list(LOGS.values())]


def figures(values: pd.DataFrame, places: int = 3) -> pd.DataFrame:
    return values.map(lambda value: "–" if np.isnan(value) else f"{value:.{places}f}".removeprefix("0"))


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n\n{table.to_markdown(disable_numparse=True)}")


def show_recall(title: str, rows: pd.DataFrame) -> None:
    """The rows are in the order of their mean share of PDAPlus's recall."""
    recall = wide(rows["recall@20"])
    order = (recall / recall.loc["PDAPlus"]).mean(axis=1).sort_values(ascending=False).index
    show(title, (figures(recall) + wide(rows["mark"]).fillna("")).loc[order])


def multiples(table: pd.DataFrame) -> pd.DataFrame:
    """PDAPlus over each rival, on each dataset and as a geometric mean. Globo's ratios can dwarf the others."""
    rivals = table.loc[["PDA", "FastBPR", "Trending"]]
    rivals.loc["The best other row"] = table.drop("PDAPlus").max()
    ratios = rivals.rdiv(table.loc["PDAPlus"])
    means = {"Mean": ratios, "Without Globo": ratios.drop(columns="Globo", errors="ignore")}
    return ratios.assign(**{name: values.apply(gmean, axis=1) for name, values in means.items()})


def draw(recall: pd.DataFrame, title: str, axes: Any) -> None:
    """A model is drawn only if it has run on every log."""
    drawn = recall.reindex(DRAWN).dropna()
    for n, (model, values) in enumerate(drawn.iterrows()):
        places = np.arange(len(LOGS)) + (n - (len(drawn) - 1) / 2) * 0.14
        axes.bar(places, values / recall.max(), 0.13, label=model)
    axes.set_xticks(range(len(LOGS)), LOGS.values())
    axes.set(ylabel="Recall@20, as a share of the best", title=title, ylim=(0, 1.15), yticks=np.linspace(0, 1, 6))
    axes.grid(axis="x", visible=False)
    axes.legend(ncols=len(drawn), loc="upper center")


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--ablation", type=Path, help="The folder of a run of configs/ablation.yaml.")
def main(folder: Path, ablation: Path | None) -> None:
    results, curves = results_in(folder), curves_in(folder)
    protocols = results.index.unique("protocol")
    for protocol in protocols:
        rows = results.xs(protocol)
        show_recall(f"Recall@20, {protocol}", rows)
        for metric in ("recall@20", "ndcg@20"):
            show(f"PDAPlus's {metric} as a multiple, {protocol}", figures(multiples(wide(rows[metric])), 2))
        show(f"The defaults' share of the best validation, {protocol}", figures(wide(rows["untuned"])))
        reach = pd.concat([rows.query("model in @DRAWN")[REACH], curves.loc[protocol]]).rename(str, level=0)
        show(f"Recall / tail recall / coverage, {protocol}", wide(figures(reach).agg(" / ".join, axis=1)))
    if ablation:
        show_recall("Recall@20 with one part changed", results_in(ablation).droplevel("protocol"))
    recall = wide(results.xs(protocols[0])["recall@20"])
    FIGURE.write_text(chart(partial(draw, recall, f"The {protocols[0]} protocol"), 8, 3.6), "utf-8")


if __name__ == "__main__":
    main()
