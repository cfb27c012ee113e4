"""Commands that train and compare models on RecBole's datasets."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import click

from recbole_pd.cli.options import (
    TAKES_SETTINGS,
    column_options,
    config_option,
    out_option,
    settings_argument,
    with_files,
)
from recbole_pd.errors import InputError
from recbole_pd.io.writing import check_out, open_output_directory


@click.command(context_settings=TAKES_SETTINGS)
@click.option("--model", "-m", help="Ours or RecBole's.  [default: the config's, or PD]")
@click.option("--dataset", "-d", help="A folder in data_path.  [default: the config's, or ml-100k]")
@config_option
@click.option("--resume", metavar="CHECKPOINT", help="Go on from a checkpoint.")
@click.option("--nproc", default=1, type=click.IntRange(1), help="Training processes on this machine.")
@click.option("--world_size", default=-1, help="Training processes on all machines.")
@click.option("--group_offset", default=0, help="The rank of this machine's first process.")
@click.option("--ip", default="localhost", help="The address of rank 0.")
@click.option("--port", default="5678", help="The port of rank 0.")
@settings_argument
@click.pass_context
def run(
    context: click.Context,
    /,
    model: str | None,
    dataset: str | None,
    config_files: tuple,
    resume: str | None,
    settings: dict,
    **group: Any,
) -> None:
    """Train and test one model, as RecBole's run_recbole.py does. With no arguments, run the quick leaderboard."""
    sources = (context.get_parameter_source(name) for name in context.params if name != "settings")
    if not settings and all(source == click.core.ParameterSource.DEFAULT for source in sources):
        with TemporaryDirectory() as folder:
            _benchmark(None, Path(folder), {}, jobs=2)
        return
    values = with_files(config_files, settings)
    from recbole_pd.cli import launch, terminal

    results = launch.run(
        model or values.get("model") or "PD", dataset or values.get("dataset") or "ml-100k", values, resume, **group
    )
    if results and any(results.values()):
        terminal.show_results(results)
    elif results:
        terminal.say("The model is trained and saved. The split has no test rows, so there are no metrics.")


@click.command(context_settings=TAKES_SETTINGS)
@click.argument("config", type=Path)
@out_option("The folder for results. The same command resumes from it.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="Processes to run at once.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@settings_argument
def benchmark(config: Path, out: Path, settings: dict, jobs: int, scheduler: str | None) -> None:
    """Tune, test and compare the models and datasets that CONFIG lists."""
    check_out(out, [], is_folder=True)
    with open_output_directory(out, wait=False):
        _benchmark(config, out, settings, jobs, scheduler)


def _benchmark(config: Path | None, out: Path, settings: dict, jobs: int, scheduler: str | None = None) -> None:
    from recbole_pd.cli import terminal
    from recbole_pd.io.reading import READING_SCHEMA
    from recbole_pd.leaderboard import plan, report, runner, standings, tables

    start = perf_counter()
    with terminal.progress() as progress:
        finished = runner.run_plan(plan.read_plan(config or plan.QUICK, settings), out, progress, jobs, scheduler)
    boards = standings.boards(finished)
    for dataset in finished.datasets.values():
        for line in READING_SCHEMA.deserialize(dataset["reading"]).lines():
            terminal.say(line)
    for board in boards:
        rows = [tables.cells(board, row) for row in board.finished]
        notes = [tables.summary(board), *tables.problems(board), *tables.caution(board)]
        terminal.show_table(board.name, tables.header(board), rows, notes)
    terminal.say(tables.legend(finished))
    if config:
        report.write_reports(finished, boards, out, perf_counter() - start)
        terminal.say(f"Wrote report.html, the tables and the record to {out}.")
    if finished.failures:
        raise InputError(f"{len(finished.failures)} of the rows failed. The tables give the reasons.")


@click.command()
@click.argument("log", type=Path)
@click.option("--valid", type=Path, help="The validation file of a published split, whose training file is LOG.")
@click.option("--test", type=Path, help="The test file of that split.")
@out_option("The dataset folder to write, such as datasets/shop.")
@column_options
def prepare(log: Path, valid: Path | None, test: Path | None, out: Path, **columns: Any) -> None:
    """Turn LOG into a RecBole dataset. With --test, keep the split that the files give."""
    check_out(out, [log, valid, test], is_folder=True)
    from recbole_pd.cli import terminal
    from recbole_pd.io import preparation
    from recbole_pd.io.logs import LogOptions

    with terminal.narrated():
        row_count, flags = preparation.prepare_dataset(out, log, valid, test, LogOptions(**columns))
    terminal.say(f"Wrote {row_count:,} rows. Try: recbole-pd run {shlex.join(flags)}")
