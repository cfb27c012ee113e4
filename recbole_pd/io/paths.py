"""The files that a path stands for."""

from glob import glob
from os import PathLike
from pathlib import Path

from recbole_pd.errors import InputError


def files_of(source: str | PathLike) -> list[Path]:
    """The file itself, those in a folder at any depth, or those that a pattern such as logs/*.csv matches."""
    path = Path(source)
    if path.is_file():
        return [path]
    matches = [path] if path.exists() else map(Path, glob(str(path), recursive=True))  # noqa: PTH207
    found = sorted({file for match in matches for file in _files_under(match)})
    if not found:
        raise InputError(f"{source} is not a file, and neither holds nor matches any. Check the path.")
    return found


def _files_under(path: Path) -> list[Path]:
    """Names that start with . or _ are bookkeeping, such as Spark's _SUCCESS."""
    if path.name.startswith((".", "_")) and path.is_file():
        return []
    if not path.is_dir():
        return [path] if path.is_file() else []
    return [file for child in path.iterdir() if not child.name.startswith((".", "_")) for file in _files_under(child)]
