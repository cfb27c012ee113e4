"""RecBole's caches of datasets and loaders. It unpickles one before it asks whether it is still current."""

import pickle
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import recbole.data.utils
import recbole.quick_start.quick_start

from recbole_pd.host import around, rebind_function


class _Outdated(SimpleNamespace):
    """Stands for a cache that names classes which another release of ours had. No config matches its own."""

    config: dict = defaultdict(object)

    def __iter__(self) -> Any:
        raise _OutdatedLoaders


class _OutdatedLoaders(Exception):
    pass


def _load(file: IO[bytes]) -> Any:
    try:
        return pickle.load(file)
    except (ImportError, AttributeError) as error:
        if "recbole_pd" not in str(error):
            raise
        return _Outdated()


recbole.data.utils.pickle = SimpleNamespace(load=_load, dump=pickle.dump)


@around(recbole.data.utils, "create_dataset")
def _create_dataset(original: Callable, config: Any) -> Any:
    """RecBole unpickles whatever is at the default path, which runs its code, even if no cache was requested."""
    if config["save_dataset"] or config["dataset_save_path"]:
        return original(config)
    config["dataset_save_path"] = str(Path(__file__, "no cache"))  # No path below a file exists.
    try:
        return original(config)
    finally:
        config["dataset_save_path"] = None


rebind_function(recbole.data.utils.create_dataset, recbole.data, recbole.quick_start.quick_start)


@around(recbole.data.utils, "load_split_dataloaders")
def _current_loaders(original: Callable, config: Any) -> Any:
    if not (config["save_dataloaders"] or config["dataloaders_save_path"]):
        return None
    try:
        return original(config)
    except _OutdatedLoaders:
        return None
