"""Commands about what popularity does to a log."""

import shlex
from pathlib import Path
from typing import Any

import click

from recbole_pd.cli.options import (
    TAKES_SETTINGS,
    column_options,
    config_option,
    files_in,
    market_option,
    out_option,
    settings_argument,
    with_files,
)
from recbole_pd.io.writing import check_out, replacing


@click.command()
@click.argument("log", type=Path)
@out_option("The .csv or .parquet file to write.")
@market_option
@click.option("--repeatable", default=False, type=bool, help="true counts a user's repeats of an item.")
@column_options
def effects(log: Path, out: Path, **options: Any) -> None:
    """Write each item's share of LOG, and its share had popularity not pulled users towards it."""
    check_out(out, [log])
    from recbole_pd.cli import terminal
    from recbole_pd.diagnosis import shares
    from recbole_pd.io import results

    results.check_target(out)
    with terminal.narrated():
        found = shares.effects(log, **options)
        results.write([found], results.SHARES, out)
    if not (pull := found.attrs["pull"]).doubts:  # Those were logged as a warning.
        terminal.say(shares.in_words(pull), aside=True)
    terminal.say(f"Wrote the shares of {len(found):,} items to {out}.", aside=True)


@click.command(context_settings=TAKES_SETTINGS)
@click.argument("log", type=Path)
@out_option("The HTML page to write.", "report.html")
@market_option
@column_options
@config_option
@settings_argument
def diagnose(log: Path, out: Path, config_files: tuple, settings: dict, **columns: Any) -> None:
    """Say what popularity did to LOG, and whether the model that fit makes would help."""
    values = with_files(config_files, settings)
    check_out(out, [log, *files_in(config_files, values)])
    from recbole_pd.cli import terminal
    from recbole_pd.diagnosis import answers, measuring, report
    from recbole_pd.io.logs import LogOptions, read_log

    with terminal.narrated():
        found = measuring.diagnose(read_log(log, LogOptions(**columns)), values)
    with replacing(out) as draft:
        draft.write_text(report.html(log.name, found), encoding="utf-8")
    for part in answers.parts(found):
        terminal.show_table(part.question, part.header, part.rows, [part.answer])
    terminal.say(f"Wrote {out}.")


@click.command()
@out_option("The dataset folder to write, such as datasets/simulated.")
@click.option("--users", default=500, show_default=True, help="With --markets, in each.")
@click.option("--items", default=300, show_default=True)
@click.option("--stages", default=10, show_default=True)
@click.option("--impressions", default=2_000_000, show_default=True)
@click.option("--gamma", default=0.3, show_default=True, help="The strength of conformity.")
@click.option("--interest", default=1.5, show_default=True, help="The spread of users' interest, in logits.")
@click.option(
    "--exposure", default=1.0, show_default=True, help="Items are shown in proportion to popularity to this power."
)
@click.option("--drift", default=0.5, show_default=True, help="0 keeps popularity still; 1 draws each stage afresh.")
@click.option("--personalised", default=0.0, show_default=True, help="Breaks an assumption: exposure follows interest.")
@click.option(
    "--conformity",
    default="power",
    type=click.Choice(["power", "threshold"]),
    show_default=True,
    help="threshold breaks an assumption.",
)
@click.option("--clicks-only", is_flag=True, help="Write clicks, not labelled impressions.")
@click.option("--markets", type=int, help="Write clicks in which the rich get richer, in this many separate markets.")
@click.option("--shape", type=click.Choice(["rank", "count", "recency"]), help="Of the pull in those.  [default: rank]")
@click.option("--seed", default=0, show_default=True)
@click.pass_context
def simulate(context: click.Context, /, out: Path, **options: Any) -> None:
    """Draw a log whose true effects are known: from the causal graph, or with --markets, from a feedback loop."""
    check_out(out, [], is_folder=True)
    from recbole_pd.causal.simulator_files import write_world
    from recbole_pd.cli import terminal
    from recbole_pd.io import datasets

    datasets.check_target(out)
    given = {key for key in options if context.get_parameter_source(key) != click.core.ParameterSource.DEFAULT}
    terminal.say(f"Wrote {out}. Try: {shlex.join(write_world(out, {key: options[key] for key in given}))}")
