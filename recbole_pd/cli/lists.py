"""Commands that write out what a model folder recommends."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from recbole_pd.cli.options import column_options, combine, encoding_option, files_in, k_option, out_option
from recbole_pd.errors import InputError
from recbole_pd.io.writing import check_out

SHELF_FILES = ("candidates", "blocked")

shelf_options = combine(
    click.option("--items", type=Path, metavar="TABLE", help="A table of items, whose columns join the output."),
    click.option("--only", metavar="SQL", help="List only the items in --items that meet this, such as 'price < 5'."),
    click.option("--per", metavar="COLUMN", help="Make a list for each value of this column of --items."),
    click.option("--candidates", type=Path, help="A file of the only item ids to list, or of user-item pairs."),
    click.option("--blocked", type=Path, help="A file of item ids never to list, or of user-item pairs."),
)
ranking_options = combine(
    click.option(
        "--include-seen/--exclude-seen",
        default=None,
        help="Whether to recommend what a user already has.  [default: only if fitted with --repeatable=true]",
    ),
    click.option(
        "--intervention",
        metavar="NAME_OR_FILE",
        help="deconfounded, backdoor, observed, forecast, or a table of item and popularity.",
    ),
    click.option(
        "--intervention_gamma",
        "--intervention-gamma",
        type=float,
        help="How much popularity weighs. Lower gives more varied lists.  [default: as fit chose]",
    ),
)


@click.command()
@click.argument("model_dir", type=Path)
@out_option("The .csv or .parquet file to write.")
@k_option
@click.option("--users", type=Path, help="A file of user ids.  [default: every user]")
@click.option("--explain", is_flag=True, help="Add the user's own item that adds most to each score.")
@ranking_options
@shelf_options
@click.option("--history", type=Path, help="A log of newer rows.")
@column_options
def recommend(
    model_dir: Path,
    out: Path,
    users: Path | None,
    items: Path | None,
    history: Path | None,
    **options: Any,
) -> None:
    """Write each user's top items. The column options describe --history."""
    check_out(out, [model_dir, users, items, history, *map(options.get, SHELF_FILES), *files_in((), options)])
    from recbole_pd.cli import terminal
    from recbole_pd.io import results
    from recbole_pd.io.logs import LogOptions

    columns = LogOptions.taken_from(options)
    for name, value in vars(columns).items():
        if value is not None and name != "encoding" and not history:
            raise InputError(f"--{name.replace('_', '-')} describes --history, which is not given. Remove it.")
    results.check_target(out)
    with terminal.narrated():
        model = _load(model_dir)
        model = model.with_history(history, **vars(columns)) if history else model
        model = model.with_catalogue(items, columns.encoding) if items else model
        frames = model.stream(users, encoding=columns.encoding, **options)
        schema = [*results.RECOMMENDATIONS, *([results.BECAUSE] if options["explain"] else []), *model.catalogue_fields]
        rows = results.write(frames, schema, out)
    terminal.say(f"Wrote {rows:,} recommendations to {out}.", aside=True)


@click.command()
@click.argument("model_dir", type=Path)
@out_option("The .csv or .parquet file to write.")
@click.option("--k", "-k", default=10, show_default=True, help="Items in each list.")
@click.option("--of", type=Path, help="A file of the item ids to find others like.  [default: every item]")
@shelf_options
@encoding_option
def similar(model_dir: Path, out: Path, of: Path | None, items: Path | None, **options: Any) -> None:
    """Write the items that are most like each item, by taste and not by popularity."""
    check_out(out, [model_dir, of, items, *map(options.get, SHELF_FILES)])
    from recbole_pd.cli import terminal
    from recbole_pd.io import results

    results.check_target(out)
    with terminal.narrated():
        model = _load(model_dir)
        model = model.with_catalogue(items, options["encoding"]) if items else model
        frames = model.stream_similar(of, **options)
        rows = results.write(frames, [*results.SIMILAR, *model.catalogue_fields], out)
    terminal.say(f"Wrote {rows:,} similar items to {out}.", aside=True)


@click.command()
@click.argument("model_dir", type=Path)
@out_option("The folder for users.parquet and items.parquet.")
@ranking_options
@encoding_option
def vectors(model_dir: Path, out: Path, **options: Any) -> None:
    """Write vectors whose inner products give the model's order, for a vector index."""
    check_out(out, [model_dir, *files_in((), options)], is_folder=True)
    from recbole_pd.cli import terminal
    from recbole_pd.serving.vectors import check_target

    check_target(out)
    with terminal.narrated():
        _load(model_dir).save_vectors(out, **options)
    terminal.say(f"Wrote users.parquet and items.parquet to {out}.", aside=True)


def _load(model_dir: Path) -> Any:
    from recbole_pd.cli import terminal

    with _uncollected():
        from recbole_pd.serving.recommender import load

        model = load(model_dir)
    terminal.say(f"Read {model} from {model_dir}.", aside=True)
    return model


@contextmanager
def _uncollected() -> Iterator[None]:
    """Libraries and a model stay to the end, and searching them for garbage slows a short command."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
