"""Commands that train on a user's log."""

from pathlib import Path
from typing import Any

import click

from recbole_pd.cli.options import (
    TAKES_SETTINGS,
    column_options,
    config_option,
    files_in,
    k_option,
    model_option,
    out_option,
    settings_argument,
    with_files,
)
from recbole_pd.errors import InputError
from recbole_pd.io.writing import check_out


@click.command(context_settings=TAKES_SETTINGS)
@click.argument("log", type=Path)
@out_option("The model folder to write.")
@model_option
@column_options
@config_option
@settings_argument
def fit(log: Path, out: Path, model: str | None, config_files: tuple, settings: dict, **columns: Any) -> None:
    """Choose settings on the latest rows of LOG, then train on all of it. Other settings include --seed."""
    values = _settings(model, config_files, settings)
    check_out(out, [log, *files_in(config_files, values)], is_folder=True)
    from recbole_pd.cli import terminal
    from recbole_pd.serving import fitting, folder

    folder.check_target(out)
    with terminal.narrated():
        recommender = fitting.fit(log, **values | {key: value for key, value in columns.items() if value is not None})
    recommender.save(out)
    if recommender.validation:
        terminal.show_results(recommender.validation, "Validation")
    if len(steps := recommender.trade_off):
        rows = [[f"{gamma:g}", *(f"{value:.4f}" for value in values)] for gamma, *values in steps.to_numpy()]
        terminal.show_table("Less weight on popularity, by recommend --intervention_gamma", list(steps), rows)
    terminal.say(f"Wrote {recommender} to {out}.")


@click.command(context_settings=TAKES_SETTINGS)
@click.argument("log", type=Path)
@click.option("--out", type=Path, help="A page to write, with the figures over time.")
@click.option("--from", "start", metavar="DATE", help="Where the replay starts.  [default: the last tenth of the rows]")
@click.option("--every", metavar="TIME", help="How often lists are made anew, such as 7d or 12h.  [default: ten times]")
@click.option("--against", type=Path, metavar="LISTS", help="Today's lists: user, item, and any rank and date.")
@click.option("--against-date", metavar="DATE", help="When the lists in --against were made, if they have no dates.")
@k_option
@model_option
@column_options
@config_option
@settings_argument
def backtest(
    log: Path, out: Path | None, model: str | None, config_files: tuple, settings: dict, **options: Any
) -> None:
    """Replay the end of LOG, and compare the model that `fit` makes with simple lists and with your own."""
    values = _settings(model, config_files, settings)
    if out:
        check_out(out, [log, options["against"], *files_in(config_files, values)])
    from recbole_pd.backtesting import playing
    from recbole_pd.cli import terminal

    with terminal.narrated():
        result = playing.backtest(log, **values | {key: value for key, value in options.items() if value is not None})
    terminal.show_table("Backtest", *result.grid(), [result.verdict])
    if out:
        result.save(out)
        terminal.say(f"Wrote {out}.")


def _settings(model: str | None, config_files: tuple, settings: dict) -> dict[str, Any]:
    values = with_files(config_files, settings) | ({"model": model} if model else {})
    if "log" in values:
        raise InputError("log is not a setting. The log is the command's first argument.")
    return values


@click.command()
@click.argument("model_dir", type=Path)
@click.argument("log", type=Path)
@click.option("--out", type=Path, help="The model folder to write.  [default: MODEL_DIR]")
@column_options
def update(model_dir: Path, log: Path, out: Path | None, **columns: Any) -> None:
    """Train a model further on the rows of LOG that it does not have yet. LOG is read with the options of fit."""
    out = out or model_dir
    check_out(out, [log], is_folder=True)
    from recbole_pd.cli import terminal
    from recbole_pd.serving import folder, recommender

    folder.check_target(out)
    with terminal.narrated():
        model = recommender.load(model_dir).update(log, **columns)
    model.save(out)
    terminal.say(f"Wrote {model} to {out}.")
