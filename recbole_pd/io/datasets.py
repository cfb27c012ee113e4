"""Writing RecBole datasets."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from recbole_pd.errors import InputError
from recbole_pd.io.writing import check_replaceable, publish, updating_folder

ATOMIC_NAMES = {
    "user": "user_id:token",
    "item": "item_id:token",
    "time": "timestamp:float",
    "label": "label:float",
    "market": "market:token",
}
MANIFEST = ".recbole_pd"
"""Lists the files that we wrote, so that a folder with any others is never replaced."""


def _written(folder: Path) -> set[str]:
    """The files there that we wrote."""
    manifest = folder / MANIFEST
    return {MANIFEST, *manifest.read_text("utf-8").splitlines()} if manifest.is_file() else set()


def check_target(folder: Path) -> None:
    check_replaceable(folder, "dataset that recbole-pd wrote", lambda names: names <= _written(folder))


def write_dataset(
    folder: Path, logs: Mapping[str, pd.DataFrame], others: Mapping[str, str] | None = None, is_private: bool = False
) -> None:
    """`logs` maps a file's ending, such as "inter", to its rows. `others` maps file names to their text."""
    ids = (str(id) for log in logs.values() for role in ("user", "item") for id in log[role].unique())
    for value in ids:
        if "\n" in value or "\r" in value:
            raise InputError(f"The id {value!r} spans lines, which an atomic file cannot hold. Change it.")
    with updating_folder(folder, check_target, is_private) as draft:
        for ending, log in logs.items():
            path = draft / f"{folder.resolve().name}.{ending}"
            log.rename(columns=ATOMIC_NAMES).to_csv(path, sep="\t", index=False, lineterminator="\n")
        for name, text in (others or {}).items():
            (draft / name).write_text(text, encoding="utf-8")
        new, earlier = {path.name for path in draft.iterdir()}, _written(folder) - {MANIFEST}
        (draft / MANIFEST).write_text("\n".join(sorted(new | earlier)), encoding="utf-8")
        publish(draft / MANIFEST, folder / MANIFEST)
        for path in folder.iterdir():
            if path.name in earlier - new:
                path.unlink()
        for name in new:
            publish(draft / name, folder / name, is_private=is_private)
        (draft / MANIFEST).write_text("\n".join(sorted(new)), encoding="utf-8")
        publish(draft / MANIFEST, folder / MANIFEST)
