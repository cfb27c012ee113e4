"""Tables for a paper: one for each metric, with the datasets side by side."""

import re

from recbole.evaluator import smaller_metrics

from recbole_pd.io.escaping import for_latex
from recbole_pd.leaderboard.runner import Run
from recbole_pd.leaderboard.standings import Board, Standing, title
from recbole_pd.leaderboard.tables import number

MARKS = {1: r"$^\uparrow$", -1: r"$^\downarrow$", 0: ""}


def tables(run: Run, boards: list[Board]) -> str:
    metrics = dict.fromkeys(metric for board in boards for metric in board.metrics)
    each = (_table(run, [board for board in boards if metric in board.metrics], metric) for metric in metrics)
    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx}", *each]) + "\n"


def _table(run: Run, boards: list[Board], metric: str) -> str:
    lines = [" & ".join(["Model", *(for_latex(board.name) for board in boards)]) + r" \\", r"\midrule"]
    for key in run.plan.models:
        rows = [next(row for row in board.rows if row.key == key) for board in boards]
        cells = [_cell(board, row, metric) for board, row in zip(boards, rows, strict=True)]
        lines.append(" & ".join([for_latex(key), *cells]) + r" \\")
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_caption(run, boards, metric)}}}",
            rf"\label{{tab:{re.sub(r'[^a-z0-9]+', '-', metric)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{",
            rf"\begin{{tabular}}{{l{'l' * len(boards)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )


def _cell(board: Board, row: Standing, metric: str) -> str:
    if not row.seeds:
        return "--"
    best = (min if metric.partition("@")[0] in smaller_metrics else max)(one.metrics[metric] for one in board.finished)
    text = number(row.metrics[metric])
    return (rf"\textbf{{{text}}}" if text == number(best) else text) + MARKS[row.sign * (metric == board.metric)]


def _caption(run: Run, boards: list[Board], metric: str) -> str:
    seeds = len(run.plan.seeds)
    caption = f"Test {for_latex(title(metric))}, over {seeds} seed{'s' * (seeds > 1)}. The best is in bold."
    if reference := next((board.reference for board in boards if board.metric == metric and board.reference), None):
        caption += (
            rf" $\uparrow$ and $\downarrow$ mark results significantly better and worse than {for_latex(reference)} "
            r"(paired t-tests over users at 5\%, with Holm's correction)."
        )
    return caption
