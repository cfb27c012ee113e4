import errno
import os
import signal
import stat
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

import recbole_pd
from recbole_pd.io.textfiles import TextFile
from recbole_pd.io.writing import open_output_directory, replacing
from tests.support import ROOT, command, python, start

MODEL = ROOT / "tests/stored/release-0.1.0/clicks"


def tree():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "words",
    [
        "diagnose log.csv --out log.csv",
        "diagnose log.csv --out link.csv",
        "diagnose l*.csv --out ./d/../log.csv",
        "diagnose log.csv --config mine.yaml --out mine.yaml",
        "prepare d/d.inter --out d",
        "fit d --out d/model",
        "recommend model --history log.csv --out log.csv",
        "recommend model --users log.csv --out hard.csv",
        "recommend model --intervention log.csv --out log.csv",
        "recommend model --out model/recs.csv",
    ],
)
def test_out_never_alters_an_input(log, words):
    log.to_csv("log.csv", index=False)
    Path("link.csv").symlink_to("log.csv")
    Path("hard.csv").hardlink_to("log.csv")
    Path("mine.yaml").write_text("epochs: 1")
    command("prepare", "log.csv", "--out=d")
    recbole_pd.load(MODEL).save("model")
    before = tree()
    assert "would alter the input" in command(*words.split(), fails=True)
    assert tree() == before


@pytest.mark.parametrize("name", ["fit", "diagnose", "prepare", "benchmark"])
def test_out_is_checked_before_anything_is_read(name):
    Path("file").touch()
    assert "cannot be written" in command(name, "missing.csv", "--out=file/out", fails=True)


def test_what_is_replaced_keeps_its_permissions_and_a_folder_stays_the_same_folder():
    model = recbole_pd.load(MODEL)
    model.save("model")
    Path("out.csv").touch()
    modes = {"model": 0o750, "model/model.json": 0o600, "model/arrays.safetensors": 0o640, "out.csv": 0o600}
    for name, mode in modes.items():
        Path(name).chmod(mode)
    folder = Path("model").stat().st_ino
    model.save("model")
    command("recommend", "model", "--out=out.csv")
    assert {name: stat.S_IMODE(Path(name).stat().st_mode) for name in modes} == modes
    assert Path("model").stat().st_ino == folder


def test_a_new_model_or_dataset_is_readable_only_by_its_owner(log):
    log.to_csv("log.csv", index=False)
    command("prepare", "log.csv", "--out=dataset")
    recbole_pd.load(MODEL).save("model")
    paths = ["dataset", "dataset/dataset.inter", "model", "model/model.json", "model/arrays.safetensors"]
    assert [stat.S_IMODE(Path(path).stat().st_mode) for path in paths] == [0o700, 0o600, 0o700, 0o600, 0o600]


def test_a_second_benchmark_in_one_directory_is_rejected():
    Path("plan.yaml").write_text("{datasets: [toy], models: [MostPop]}")
    with open_output_directory(Path("out")):
        assert "Another process is writing to out" in command("benchmark", "plan.yaml", "--out=out", fails=True)


def test_out_may_be_a_mount_point():
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        pytest.skip("cannot mount here")
    for name in ("volume", "model"):
        Path(name).mkdir()
    for name in ("outside.csv", "out.csv"):
        Path(name).touch()
    script = f"""
import subprocess, recbole_pd, recbole_pd.cli
subprocess.run("mount --bind volume model && mount --bind outside.csv out.csv", shell=True, check=True)
recbole_pd.load({str(MODEL)!r}).save("model")
recbole_pd.cli.main(["recommend", "model", "--out=out.csv"])
"""
    python("-c", f"import os, sys; os.execvp('unshare', ['unshare', '-rm', sys.executable, '-c', {script!r}])")
    assert set(pd.read_csv("outside.csv", dtype=str).user_id) == set(recbole_pd.load("volume").users)


def test_ctrl_c_leaves_the_earlier_file_and_nothing_else():
    Path("out.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing(Path("out.csv")) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert tree() == {"out.csv": b"earlier"}


TWO_MODELS = f"""
import warnings
warnings.filterwarnings("ignore", "This process .* is multi-threaded")
import os, sys, pandas as pd, recbole_pd
old = recbole_pd.load({str(MODEL)!r})
new = old.with_history(pd.DataFrame({{"user": ["newcomer"], "item": old.items[:1]}}))
"""


def test_a_kill_at_any_step_of_a_save_leaves_a_whole_model_and_the_next_save_tidies_up():
    script = """
def save_until(last_step):
    steps = iter(range(last_step))
    sys.addaudithook(lambda event, _: event.startswith(("os.", "open")) and next(steps, None) is None and os._exit(9))
    new.save("model")
    os._exit(0)

found, step, status = set(), 0, 9
while status:
    old.save("model")
    assert sorted(os.listdir("model")) == ["arrays.safetensors", "model.json"]
    status = os.waitpid(os.fork() or save_until(step), 0)[1]
    found.add(len(recbole_pd.load("model").users) - len(old.users))
    step += 1
print(sorted(found), step > 10)
"""
    assert python("-c", TWO_MODELS + script).strip() == "[0, 1] True"


def test_a_reader_among_two_writers_always_finds_a_whole_model():
    script = """
def write(model):
    for _ in range(60):
        model.save("model")
    os._exit(0)

old.save("model")
writers, found = {os.fork() or write(model) for model in (old, new)}, set()
while writers:
    found.add(len(recbole_pd.load("model").users) - len(old.users))
    writer, status = os.waitpid(-1, os.WNOHANG)
    assert not status
    writers.discard(writer)
print(found <= {0, 1}, sorted(os.listdir("model")))
"""
    assert python("-c", TWO_MODELS + script).strip() == "True ['arrays.safetensors', 'model.json']"


def test_a_killed_writers_draft_goes_at_the_next_write_beside_it():
    script = """
import os, pathlib
from recbole_pd.io.writing import replacing
with replacing(pathlib.Path("monday.csv")) as draft:
    draft.write_text("private")
    os._exit(0)
"""
    python("-c", script)
    assert b"private" in tree().values()
    with replacing(Path("tuesday.csv")) as draft:
        draft.write_text("new")
    assert tree() == {"tuesday.csv": b"new"}


def test_another_hosts_staging_directory_is_kept_until_it_has_been_idle_for_a_week():
    script = """
import os, pathlib, socket
from recbole_pd.io.writing import replacing
socket.gethostname = lambda: "other-host"
with replacing(pathlib.Path("other.csv")) as staged:
    staged.write_text("in progress")
    os._exit(0)
"""
    python("-c", script)
    for idle_days, is_kept in ((6, True), (8, False)):
        for path in Path().rglob("*"):
            os.utime(path, (time.time() - idle_days * 86_400,) * 2)
        with replacing(Path("own.csv")) as staged:
            staged.write_text("new")
        assert (b"in progress" in tree().values()) == is_kept


def test_a_model_is_saved_on_a_file_system_without_flock(monkeypatch):
    def fail_to_lock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", fail_to_lock)
    model = recbole_pd.load(MODEL)
    model.save("copy")
    assert recbole_pd.load("copy").recommend(k=3).equals(model.recommend(k=3))


def test_outside_linux_the_copy_of_a_text_file_has_a_name_and_is_removed(monkeypatch):
    Path("log.csv").write_bytes(b"user,item\r\na,b\r\n")
    monkeypatch.setattr("recbole_pd.io.textfiles.sys", SimpleNamespace(platform="win32"))
    with TextFile(Path("log.csv"), None).plain_copy() as path:
        assert Path(path).read_bytes() == b"user,item\na,b\n"
        assert os.path.realpath(path) not in {file.path for file in psutil.Process().open_files()}
    assert not Path(path).parent.exists()


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="watches the process through /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_while_reading_leaves_no_copy_and_no_traceback(stop):
    Path("log.csv").write_text("user,item\n" + "a,b\n" * 10_000_000)
    (temporary := Path("temporary").resolve()).mkdir()
    script = "import signal, recbole_pd.cli as cli; signal.signal(2, signal.default_int_handler); cli.main()"
    process = start("-c", script, "prepare", "log.csv", "--out=d", TMPDIR=str(temporary))

    def handles_on_the_copy():
        """Python first tries the folder with a tiny file of its own, which does not count."""
        with suppress(FileNotFoundError):  # One was closed meanwhile.
            handles = [path for path in Path(f"/proc/{process.pid}/fd").iterdir() if path.stat().st_size > 100]
            return sum(str(temporary) in os.path.realpath(path) for path in handles)

    while process.poll() is None and not handles_on_the_copy():
        time.sleep(0.005)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[0] and process.returncode
    assert set(tree()) == {"log.csv", "temporary"}
