"""The options that several commands share, and the settings that follow them."""

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import click

TAKES_SETTINGS = {"ignore_unknown_options": True}
TEXT_KEYS = ("_FIELD", "_path", "_dir", "_separator", "encoding")


def parse_settings(_context: Any, _parameter: Any, words: tuple[str, ...]) -> dict[str, Any]:
    """--key=value or --key value. A value is a Python or YAML literal, or else text; none is ever evaluated."""
    settings, rest = {}, iter(words)
    for word in rest:
        key, equals, text = word.removeprefix("--").partition("=")
        if not word.startswith("--") or (value := text if equals else next(rest, None)) is None:
            raise click.UsageError(
                f"Cannot use {word!r}. Write settings as --key=value, and a pattern of files in quotes."
            )
        key = key.replace("-", "_")
        settings[key] = value if key.endswith(TEXT_KEYS) else _literal(value)
    return settings


def _literal(text: str) -> Any:
    import yaml

    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        if text.startswith(("{", "[")) or text.lower() in ("true", "false", "null", "~"):
            from recbole_pd.io.yamls import Loader

            with suppress(yaml.YAMLError):
                return yaml.load(text, Loader)
    return text


def combine(*decorators: Callable) -> Callable:
    return lambda function: reduce(lambda wrapped, decorate: decorate(wrapped), reversed(decorators), function)


settings_argument = click.argument(
    "settings", nargs=-1, type=click.UNPROCESSED, callback=parse_settings, metavar="[--KEY=VALUE]..."
)
config_option = click.option(
    "--config_files", "--config", "config_files", multiple=True, metavar="YAML", help="Settings. Later files win."
)
market_option = click.option(
    "--market", metavar="COLUMN", help="The column of stores, regions or worlds that each have their own popularity."
)
encoding_option = click.option("--encoding", help="Of text files.  [default: UTF-8]")
k_option = click.option("--k", "-k", default=20, show_default=True, help="Items for each user.")
model_option = click.option("--model", help="Such as PDAPlus, PDA or PD.  [default: the config's, or PDAPlus]")
column_options = combine(
    click.option("--user", metavar="COLUMN", help="The column of user ids, if its name is not a usual one."),
    click.option("--item", metavar="COLUMN", help="The column of item ids, likewise."),
    click.option("--time", metavar="COLUMN", help="The column of times, likewise."),
    click.option(
        "--label", metavar="COLUMN", help="The 0/1 column that says which impressions were clicked, likewise."
    ),
    click.option("--quantity", metavar="COLUMN", help="The column in which 0 or less marks a return, likewise."),
    click.option("--where", metavar="SQL", help="Keep only the rows that meet this condition, such as 'rating >= 4'."),
    click.option("--columns", metavar="NAMES", help="The header of a file that has none, such as user,item,time."),
    click.option("--time-format", help="How times are written, such as '%d/%m/%Y %H:%M', or s, ms, us, ns or serial."),
    encoding_option,
    click.option("--force", is_flag=True, default=None, help="Accept times far ahead, or ids unlike the model's."),
)


def out_option(description: str, default: str | None = None) -> Callable:
    given: Any = {"default": default, "show_default": True} if default else {"required": True}
    return click.option("--out", type=Path, help=description, **given)


def config_paths(config_files: tuple[str, ...]) -> list[str]:
    """As in RecBole, one value can name several files, with spaces between."""
    return [path for value in config_files for path in ([value] if Path(value).is_file() else value.split())]


def with_files(config_files: tuple[str, ...], settings: dict[str, Any]) -> dict[str, Any]:
    from recbole_pd.io.yamls import read_yamls

    return read_yamls(config_paths(config_files)) | settings


def files_in(config_files: tuple[str, ...], values: dict[str, Any]) -> list[str]:
    """The files that a command's settings come from or name."""
    tables = values.get("intervention")
    names = tables if isinstance(tables, list | tuple) else [tables]
    return [*config_paths(config_files), *(name for name in names if isinstance(name, str) and Path(name).is_file())]
