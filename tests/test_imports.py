import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support import ROOT, python
from tests.test_layout import imports

IMPORT_EACH_FIRST = """
import importlib, os, sys, warnings
import duckdb, matplotlib.figure, optuna, pandas, scipy.stats, sklearn.metrics, torch.utils.tensorboard

warnings.filterwarnings("ignore", "This process .* is multi-threaded")
for name in sys.argv[1:]:
    if not (child := os.fork()):
        try:
            importlib.import_module(name)
        except Exception as error:
            print("FAILED", name, repr(error)[:200], flush=True)
        os._exit(0)
    os.waitpid(child, 0)
"""
SOURCES = sorted((ROOT / "recbole_pd").rglob("*.py"))


def test_any_module_can_be_imported_first():
    paths = [path.relative_to(ROOT).with_suffix("") for path in SOURCES if path.stem != "__main__"]
    names = [".".join(path.parts).removesuffix(".__init__") for path in paths]
    for start in range(0, len(names), 30):
        assert "FAILED" not in python("-c", IMPORT_EACH_FIRST, *names[start : start + 30])


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"[\w-]+", requirement)[0].lower() for requirement in project["dependencies"]}
    packages = {parts[0] for path in SOURCES for parts in imports(path)} - sys.stdlib_module_names
    distributions = packages_distributions()
    optional = {"recbole_pd", "distributed"}
    names = {package: distributions[package][0].lower().replace("_", "-") for package in packages - optional}
    assert {package for package, name in names.items() if name not in declared} == set()
