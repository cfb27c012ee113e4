"""Staging directories, in which a writer prepares files before it renames them to their targets."""

import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

PREFIX = ".recbole_pd-draft-"
MAX_IDLE_SECONDS = 7 * 86_400


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty private directory in `parent`, and remove those that killed writers left there.

    Its name has the host and the process id, because locks are not visible between hosts on some file systems.
    """
    host_prefix = f"{PREFIX}{_get_host_id()}-"
    for directory in parent.glob(f"{PREFIX}*/"):
        with suppress(OSError):
            if _is_abandoned(directory, host_prefix):
                shutil.rmtree(directory)
    with TemporaryDirectory(prefix=f"{host_prefix}{os.getpid()}-", dir=parent) as path:
        yield Path(path)


def is_temporary(path: Path) -> bool:
    return path.name.startswith(PREFIX)


def _get_host_id() -> str:
    """Return an id for the scope in which process ids are unique. Containers can share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return sha256(f"{socket.gethostname()} {namespace.exists() and namespace.readlink()}".encode()).hexdigest()[:12]


def _is_abandoned(directory: Path, host_prefix: str) -> bool:
    process_id = directory.name.removeprefix(host_prefix).partition("-")[0]
    if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
        return True
    return time.time() - max(path.lstat().st_mtime for path in (directory, *directory.rglob("*"))) > MAX_IDLE_SECONDS
