"""`prepare`: converting a log, or the files of a published split, to a RecBole dataset."""

from pathlib import Path

import pandas as pd

from recbole_pd.errors import InputError
from recbole_pd.io import datasets
from recbole_pd.io.ids import one_spelling
from recbole_pd.io.logs import Log, LogOptions, read_batch, read_log


def prepare_dataset(
    output_directory: Path, log: Path, valid: Path | None, test: Path | None, options: LogOptions
) -> tuple[int, list[str]]:
    """Write the dataset. Return its number of rows, and the flags with which `run` reads it."""
    if valid and not test:
        raise InputError("--valid needs --test. Give the test file, or leave out --valid.")
    datasets.check_target(output_directory)
    paths = {name: path for name, path in (("train", log), ("valid", valid), ("test", test)) if path}
    parts = _read_split(paths, options) if test else {"": _read_whole_log(log, options)}
    files = {f"{name}.inter".removeprefix("."): rows for name, rows in parts.items()}
    datasets.write_dataset(output_directory, files, is_private=True)

    roles = next(iter(parts.values())).columns
    fields = ", ".join(datasets.ATOMIC_NAMES[role].partition(":")[0] for role in roles)
    flags = {"dataset": output_directory.resolve().name, "data_path": output_directory.parent}
    if "time" in roles:
        flags |= {"TIME_FIELD": "timestamp", "load_col": f"{{inter: [{fields}]}}"}
    if test:
        flags["benchmark_filename"] = f"[{', '.join(parts)}]"
    if test and not valid:
        is_later = "time" in roles and parts["test"]["time"].min() >= parts["train"]["time"].max()
        flags["validation_split"] = "latest" if is_later else "random"
    return sum(map(len, parts.values())), [f"--{key}={value}" for key, value in flags.items()]


def _read_whole_log(path: Path, options: LogOptions) -> pd.DataFrame:
    log = read_log(path, options)
    reading = log.reading
    if "label" not in log.rows and (repeat_count := log.rows.duplicated(["user", "item"]).sum()):
        reading = reading.noting(
            f"Kept: {repeat_count:,} repeats of a user and item. `run` needs --repeatable=true to use them."
        )
    reading.announce()
    return log.rows


def _read_split(paths: dict[str, Path], options: LogOptions) -> dict[str, pd.DataFrame]:
    """Read each part as a batch, whose time gaps and constant label mean nothing. Ids get one spelling in all."""
    logs: dict[str, Log] = {}
    for name, path in paths.items():
        logs[name] = read_batch(path, options, None)
        logs[name].reading.announce()
        if roles := set(logs[name].rows) ^ set(logs["train"].rows):
            raise InputError(
                f"Only one of {paths['train']} and {path} has a {min(roles)} column. Add it to the other, or ignore it "
                f"with --{min(roles)} ''."
            )
    rows = pd.concat({name: log.rows for name, log in logs.items()})
    rows = rows.assign(**{role: one_spelling(rows[role].to_numpy()) for role in ("user", "item")})
    if "label" in rows and rows["label"].all():
        rows = rows.drop(columns="label")
    return {name: rows.loc[name] for name in logs}
