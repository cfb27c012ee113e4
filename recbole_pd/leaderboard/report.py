"""report.html, and writing all of a benchmark's files."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.text import Text

from recbole_pd.io.writing import replacing
from recbole_pd.leaderboard import latex, tables
from recbole_pd.leaderboard.runner import Run
from recbole_pd.leaderboard.standings import Board, Standing, title
from recbole_pd.pages import BLUE, COLOURS, GREY, chart, page, rates_chart, short

MOST_LINES = 6


def write_reports(run: Run, boards: list[Board], out: Path, seconds: float) -> None:
    html = page(
        "leaderboard.html",
        boards=[(board, _charts(board)) for board in boards],
        legend=tables.legend(run),
        tables=tables,
        chosen=_chosen,
        versions=run.versions,
    )
    for name, text in {
        "results.csv": tables.results_csv(boards),
        "leaderboard.md": tables.markdown(run, boards),
        "leaderboard.tex": latex.tables(run, boards),
        "record.json": tables.record(run, boards, seconds),
        "report.html": html,
    }.items():
        with replacing(out / name) as draft:
            draft.write_text(text, encoding="utf-8")
    with replacing(out / "per_user.parquet") as draft:
        tables.per_user(run, boards).to_parquet(draft)


def _chosen(row: Standing) -> str:
    best = row.tuning["best"]
    values = best["settings"] | best["chosen"] | best["reranking"] | best["kept_up"] | {"epochs": best["epochs"]}
    return ", ".join(
        f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}" for key, value in values.items()
    )


def _charts(board: Board) -> list[tuple[str, str, Markup]]:
    rows, charts = board.finished, []
    k = board.metric.partition("@")[2]
    bias = next((name for name in (f"averagepopularity@{k}", f"recratespread@{k}") if name in board.metrics), None)
    reach = next((name for name in (f"itemcoverage@{k}", bias) if name in board.metrics), None)
    if bias:
        caption = "Up is more accurate, and left is less biased. Bars are 95% intervals."
        charts.append(("Accuracy against popularity bias", caption, chart(partial(_bias, board, bias))))
    if f"giniindex@{k}" in board.metrics:
        caption = "Gini is 0 if all items are recommended equally often, and near 1 if a few fill every list."
        charts.append(("Accuracy against concentration", caption, chart(partial(_bias, board, f"giniindex@{k}"))))
    if rated := [row for row in rows if row.each("rates")]:
        always = ("BPR", "PD", "PDA", "PDAPlus", "MostPop", board.reference)
        shown = sorted(rated, key=lambda row: row.key not in always)[:MOST_LINES]
        rates = {row.name: np.mean(row.each("rates"), axis=0) for row in shown}
        charts.append(rates_chart(rates))
    if reach and any(row.each("trade_off") for row in rows):
        caption = "One trained model, ranked at each labelled γ̃. Grey points are the other rows."
        charts.append(("The trade-off as γ̃ varies", caption, chart(partial(_trade_off, board, reach))))
    if rows:
        height = max(4.0, 0.2 * len(rows) + 0.6)
        charts.append(
            ("Training time", "One run, with any validation it makes.", chart(partial(_times, board), height=height))
        )
    return charts


def _label(axes: Any, points: list[tuple[str, float, float]], **style: Any) -> None:
    """Put each name in the nearest free place beside its point."""
    axes.margins(0.12)
    axes.figure.draw_without_rendering()
    frame = axes.get_window_extent()
    taken: list[Any] = []
    spots = axes.transData.transform([point[1:] for point in points])
    for name, x, y in points:
        for rise, side in (
            (rise, side) for step in range(14) for rise in {10 * step: 0, -10 * step: 0} for side in (1, -1)
        ):
            line = {"arrowstyle": "-", "color": "#c5cbd5", "linewidth": 0.6, "shrinkA": 0} if rise else None
            text = axes.annotate(
                short(name),
                (x, y),
                (6 * side, rise),
                textcoords="offset points",
                va="center",
                ha="left" if side > 0 else "right",
                fontsize=8,
                arrowprops=line,
                **style,
            )
            text.get_window_extent()  # This puts it in place.
            box = Text.get_window_extent(text).padded(1)
            if (
                frame.count_contains(box.corners()) == 4
                and not box.count_overlaps(taken)
                and not box.count_contains(spots)
            ):
                text.set_in_layout(False)
                taken.append(box)
                break
            text.remove()


def _bias(board: Board, bias: str, axes: Any) -> None:
    points = [(row.name, row.metrics[bias], row.metrics[board.metric]) for row in board.finished]
    for row, (_, x, y) in zip(board.finished, points, strict=True):
        colour = BLUE if row.key.startswith("PD") else GREY
        axes.errorbar(x, y, row.half_width(board.metric), fmt="o", color=colour, ecolor=colour + "44", markersize=5)
    axes.set(xlabel=title(bias), ylabel=title(board.metric))
    _label(axes, points)


def _trade_off(board: Board, reach: str, axes: Any) -> None:
    curved = [row for row in board.finished if row.each("trade_off")][: len(COLOURS)]
    lines, labels = [], []
    for row in curved:
        curve = pd.DataFrame([point for seed in row.each("trade_off") for point in seed]).groupby("gamma").mean()
        lines += axes.plot(curve[reach], curve[board.metric], marker="o", markersize=4)
        labels += [(f"{gamma:g}", point[reach], point[board.metric]) for gamma, point in curve.iterrows()] * (
            len(lines) <= 2
        )
    others = [(row.name, row.metrics[reach], row.metrics[board.metric]) for row in board.finished if row not in curved]
    axes.scatter([x for _, x, _ in others], [y for _, _, y in others], color=GREY, s=12)
    axes.legend(lines, [" " + short(row.name) for row in curved])
    axes.set(xlabel=title(reach), ylabel=title(board.metric))
    _label(axes, others + labels, color="#566072")


def _times(board: Board, axes: Any) -> None:
    rows = sorted(board.finished, key=lambda row: -row.train_seconds)
    colours = [BLUE if row.key.startswith("PD") else GREY for row in rows]
    bars = axes.barh(range(len(rows)), [row.train_seconds for row in rows], color=colours)
    axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [short(row.name) for row in rows], fontsize=9)
    axes.set(xlabel="Seconds")
    axes.margins(x=0.1, y=0.01)
    axes.grid(axis="y", visible=False)
