"""An exclusive lock on an output directory. The operating system releases it even if its process is killed."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recbole_pd.errors import InputError
from recbole_pd.io.staging import PREFIX

LOCK_NAME = f"{PREFIX}lock"
UNSUPPORTED_ERRORS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)

if sys.platform == "win32":

    @contextmanager
    def lock_directory(directory: Path, wait: bool) -> Iterator[None]:
        """Windows has no `flock`, so writers are not serialized there."""
        yield

else:
    import fcntl

    @contextmanager
    def lock_directory(directory: Path, wait: bool) -> Iterator[None]:
        """Hold the lock during the block. If another process has it, wait, or without `wait` raise `InputError`.

        The lock is on a file that is open for writing, which NFS shares between hosts. Where the file system has no
        locks, the block runs without one.
        """
        path = directory / LOCK_NAME
        while True:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)
            try:
                with suppress(OSError):
                    os.fchmod(descriptor, 0o666)  # It is empty, and another user may have to lock it after a kill.
                _acquire_lock(descriptor, directory, wait)
                if _is_linked(descriptor, path):  # Otherwise the previous holder has removed it.
                    try:
                        yield
                    finally:
                        with suppress(OSError):
                            path.unlink()
                    return
            finally:
                with suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may have inherited the descriptor.
                os.close(descriptor)

    def _acquire_lock(descriptor: int, directory: Path, wait: bool) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise InputError(f"Another process is writing to {directory}. Wait for it, or change --out.") from None
        except OSError as error:
            if error.errno not in UNSUPPORTED_ERRORS:
                raise

    def _is_linked(descriptor: int, path: Path) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), path.stat())
        except FileNotFoundError:
            return False
