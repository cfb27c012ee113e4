"""Writing files whole or not at all, and never over an input."""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile

from recbole_pd.errors import InputError
from recbole_pd.io.locking import lock_directory
from recbole_pd.io.paths import files_of
from recbole_pd.io.staging import create_staging_directory, is_temporary


def check_out(out: Path, inputs: Iterable[str | PathLike | None], is_folder: bool = False) -> None:
    """Refuse, before any work, an `out` that cannot be written, or that is, holds or lies in one of `inputs`."""
    if _is_stream(out) and not is_folder:
        return
    if out.exists() and out.is_dir() != is_folder:
        kinds = ("file", "folder") if is_folder else ("folder", "file")
        raise InputError(f"--out is {out}, which is a {kinds[0]}. Give a {kinds[1]}'s name.")
    for source in filter(None, inputs):
        if any(_contains(out, path) or _contains(path, out) for path in _paths_of(source)):
            raise InputError(f"--out is {out}, which would alter the input {source}. Choose another place.")
    start = out.resolve() if is_folder else out.resolve().parent
    try:
        TemporaryFile(dir=next(place for place in (start, *start.parents) if place.exists())).close()
    except OSError as error:
        raise InputError(f"--out is {out}, which cannot be written: {error.strerror}. Choose another place.") from None


def _paths_of(source: str | PathLike) -> list[Path]:
    """A file or a folder, or the files that a pattern matches. A missing input is left for its reader to report."""
    with suppress(InputError):
        return [Path(source)] if Path(source).exists() else files_of(source)
    return []


def _contains(outer: Path, inner: Path) -> bool:
    """Whether `inner` is `outer` or lies in it, by whatever links."""
    places = (inner.resolve(), *inner.resolve().parents)
    return outer.exists() and any(place.exists() and place.samefile(outer) for place in places)


def _is_stream(path: Path) -> bool:
    """Such as a pipe, or /dev/stdout on a terminal."""
    return path.is_fifo() or path.is_char_device()


def check_replaceable(target: Path, kind: str, is_ours: Callable[[set[str]], bool]) -> None:
    """Refuse a target that holds anything but an earlier folder of this kind. `is_ours` gets the names in it."""
    if target.is_dir():
        names = {path.name for path in target.iterdir() if not is_temporary(path)} - {".DS_Store", "lost+found"}
        if not names or is_ours(names):
            return
    if target.exists():
        raise InputError(
            f"{target} exists and holds something other than a {kind}. Choose another place, or remove it."
        )


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write a file to. It replaces `target` if the block ends well."""
    if _is_stream(target):
        yield target
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with create_staging_directory(target.parent) as drafts:
        yield drafts / target.name
        publish(drafts / target.name, target)


@contextmanager
def updating_folder(target: Path, check: Callable[[Path], None], is_private: bool = False) -> Iterator[Path]:
    """A folder for drafts, to `publish` into `target` while no other writer can.

    `target` itself is never renamed, so it may be a mount point, and it keeps its permissions. If it is new and
    `is_private`, only its owner has access.
    """
    check(target)
    with open_output_directory(target, is_private=is_private), create_staging_directory(target) as staging_directory:
        yield staging_directory


@contextmanager
def open_output_directory(target: Path, wait: bool = True, is_private: bool = False) -> Iterator[None]:
    """Create and lock `target`. If the block fails and leaves a new directory empty, it is removed."""
    is_new = not target.exists()
    target.resolve().mkdir(0o700 if is_private else 0o777, parents=True, exist_ok=True)
    try:
        with lock_directory(target, wait):
            yield
    except BaseException:
        if is_new:
            with suppress(OSError):
                target.rmdir()
        raise


def publish(draft: Path, target: Path, like: Path | None = None, is_private: bool = False) -> None:
    """Move `draft` to `target` in one step, with the permissions and owner of `like`, or else of `target`.

    If that file does not exist and `is_private` is set, only the owner has access.
    """
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    if (earlier := like or target).exists():
        _copy_access(earlier, draft)
    elif is_private:
        draft.chmod(0o600)
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        shutil.copyfile(draft, target)  # A file that is itself mounted can only be written in place.


def _copy_access(source: Path, target: Path) -> None:
    owner = source.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):  # Anyone may give a file to a group of theirs, but only root to another user.
            os.chown(target, -1, owner.st_gid)
            os.chown(target, owner.st_uid, -1)
    shutil.copystat(source, target)
    target.touch()
