import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from hypothesis import HealthCheck, settings

import recbole_pd  # noqa: F401
from recbole_pd.models.losses import LOSSES
from recbole_pd.ranking.backbones import BACKBONES
from tests.support import clicks, write_atomic

settings.register_profile(
    "seeded", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """RecBole writes to the working folder, reads the command line and keeps its log files open."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["test"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    torch.set_num_threads(1)
    handlers = logging.root.handlers[:]
    with patch.dict(BACKBONES), patch.dict(LOSSES):  # The manual's recipes add to them.
        yield
    logging.root.handlers = handlers


@pytest.fixture
def log():
    return clicks()


@pytest.fixture
def toy(log):
    """The log as the RecBole dataset `toy`, in RecBole's default data_path."""
    return write_atomic(log)


@pytest.fixture
def browser():
    """Opens a page in Chromium, and returns its document once any script in it has run."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def open_page(path):
        words = [program, *flags.split(), f"--user-data-dir={Path('profile').resolve()}", Path(path).resolve().as_uri()]
        return subprocess.run(words, capture_output=True, text=True, check=True, timeout=120).stdout

    return open_page
