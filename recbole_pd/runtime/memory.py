"""Refusing work that cannot fit, before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from recbole_pd.errors import InputError

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
"""For versions 2 and 1 of Linux's control groups: the limit, the use, and the prefix of the names in memory.stat."""


def check_fits(needed: float, task: str, fix: str) -> None:
    """`needed` is in bytes."""
    if needed > (free := free_memory()):
        raise InputError(
            f"{task} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {fix}"
        )


def free_memory() -> int:
    """The bytes that the machine, the container and this process's own limits all leave."""
    return max(0, min(psutil.virtual_memory().available, *_left_in_groups(), *_left_in_process(), 2**63))


def _left_in_groups() -> Iterator[int]:
    """A group is also bound by every group above it. Cached files give way, so they count as free."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, own = line.split(":", 2)
        if controller not in GROUP_FILES:
            continue
        limit, use, prefix = GROUP_FILES[controller]
        for group in (Path(own), *Path(own).parents):
            folder = GROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # It is hidden from this container, or its limit is "max".
                stat = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                cached = sum(int(stat.get(prefix + kind, 0)) for kind in ("active_file", "inactive_file"))
                yield int((folder / limit).read_text()) - int((folder / use).read_text()) + cached


def _left_in_process() -> Iterator[int]:
    """Under `ulimit -v` and `ulimit -d`."""
    if not psutil.LINUX:
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, use in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - use
