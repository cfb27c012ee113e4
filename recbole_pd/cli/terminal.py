"""Tables, progress and notes in the terminal. Users' text is never read as markup."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from recbole_pd.io.escaping import for_terminal


def say(message: str, aside: bool = False) -> None:
    Console(stderr=aside).print(Text(for_terminal(message)), soft_wrap=True)


def show_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], notes: Sequence[str] = ()) -> None:
    """A table that is too wide for the terminal goes on in a second one, so that no number is cut."""
    console = Console()
    grid = [[Text(for_terminal(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(cell.cell_len for cell in column) + 2 for column in zip(*grid, strict=True)]
    limit = console.width if console.is_terminal else sum(widths)
    console.width = max(console.width, limit)
    groups: list[list[int]] = []
    for n in range(1, len(widths)):
        if not groups or sum(widths[column] for column in [*groups[-1], n]) > limit:
            groups.append([0])
        groups[-1].append(n)
    console.print(Text(f"\n{for_terminal(title)}", style="bold"))
    for group in groups:
        table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), show_edge=False)
        for n in group:
            table.add_column(grid[0][n], justify="right" if n else "left", overflow="fold")
        for row in grid[1:]:
            table.add_row(*(row[n] for n in group))
        console.print(table, "")
    for note in notes:
        say(note)


def show_results(results: Mapping[str, Mapping[str, float]], title: str = "Test") -> None:
    metrics = list(next(iter(results.values())))
    show_table(
        title, ["model", *metrics], [[name, *(f"{values[m]:.4f}" for m in metrics)] for name, values in results.items()]
    )


def progress() -> Progress:
    columns: list = [BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "spent,", TimeRemainingColumn(), "left"]
    return Progress(
        "{task.description}", *columns, console=Console(stderr=True), refresh_per_second=2, speed_estimate_period=3600
    )


class _Aside(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), aside=True)


@contextmanager
def narrated() -> Iterator[None]:
    """Show the package's log messages while the block runs."""
    logger, handler = logging.getLogger("recbole_pd"), _Aside()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True
