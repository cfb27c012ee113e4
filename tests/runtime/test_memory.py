from pathlib import Path

import psutil
import pytest

from recbole_pd.runtime import memory
from tests.support import python

GROUPS = {
    "version 2": ("0::/pod/job", "pod", "memory.max", "memory.current", "inactive_file"),
    "version 1": (
        "4:memory:/hidden/job",
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


@pytest.mark.parametrize(("own", "folder", "limit", "use", "cache"), GROUPS.values(), ids=GROUPS)
def test_a_containers_limit_counts_and_its_cached_files_do_not(monkeypatch, own, folder, limit, use, cache):
    Path("cgroup").write_text(f"1:cpu:/\n{own}\n")
    Path(folder, "job").mkdir(parents=True)
    for name, text in {limit: "1000", use: "700", "memory.stat": f"anon 500\n{cache} 200"}.items():
        Path(folder, name).write_text(text)
        Path(folder, "job", name).write_text("max" if name == limit else text)
    monkeypatch.setattr(memory, "OWN_GROUPS", Path("cgroup"))
    monkeypatch.setattr(memory, "GROUPS", Path())
    assert memory.free_memory() == 500


@pytest.mark.skipif(not psutil.LINUX, reason="needs Linux's limits")
def test_the_processs_own_limit_counts():
    script = """
import resource
from recbole_pd.runtime.memory import free_memory
resource.setrlimit(resource.RLIMIT_AS, (500_000_000, -1))
print(free_memory())
"""
    assert 300_000_000 < int(python("-c", script)) < 500_000_000
