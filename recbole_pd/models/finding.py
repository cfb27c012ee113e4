"""From the name or path that a key gives to a class of RecBole's, or of the user's own.

RecBole's import hook imports this module, so it imports RecBole only inside its functions.
"""

import sys
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules, resolve_name

import yaml

from recbole_pd.errors import InputError, did_you_mean

RECBOLE = Path(find_spec("recbole").origin).parent  # type: ignore[union-attr, arg-type]
ADDED_IN_1_2_1 = ("asymknn", "gru4reccpr", "sasreccpr")
UPGRADE_ADVICE = "needs RecBole 1.2.1. Install it with: pip install --no-deps recbole==1.2.1."


class ImportedName(str):
    """The name of a model that was given as `module:Class`. It is pickled as plain text."""

    model_class: type

    def __new__(cls, model_class: type) -> ImportedName:
        name = super().__new__(cls, model_class.__name__)
        name.model_class = model_class
        return name

    def __reduce__(self) -> tuple:
        return str, (str(self),)


def stock_defaults() -> list[Path]:
    """A file for each of RecBole's models."""
    return list((RECBOLE / "properties" / "model").glob("*.yaml"))


@cache
def stock_model_keys() -> set[str]:
    return {key for path in stock_defaults() for key in yaml.safe_load(path.read_text("utf-8")) or {}}


def nearest_stock_name(model: type) -> str:
    """The name that RecBole has defaults under: the class's own, or else that of its nearest ancestor."""
    known = {path.stem for path in stock_defaults()}
    ancestors = [base.__name__ for base in model.__mro__ if base.__module__.startswith("recbole.")]
    return next((name for name in (model.__name__, *ancestors) if name in known), model.__name__)


def has_own_dataset(name: str) -> bool:
    """Whether RecBole gives the model of this name a dataset class of its own."""
    import recbole.data.dataset

    return hasattr(recbole.data.dataset, f"{name}Dataset")


def stock_class(key: str, name: str, ours: Iterable[str]) -> type:
    """`ours` are the other names that the key takes."""
    from recbole.utils import get_model

    try:
        return get_model(name)
    except (ImportError, AttributeError, ValueError) as error:
        if name.lower() in ADDED_IN_1_2_1:
            raise InputError(f"{key} is {name}, which {UPGRADE_ADVICE}") from None
        modules = {module.name for path in (RECBOLE / "model").iterdir() for module in iter_modules([str(path)])}
        if isinstance(error, ImportError) and name.lower() in modules:
            raise InputError(f"{key} is {name}, which needs a package that is missing: {error}.") from None
        raise InputError(
            f"{key} is {name!r}, which is neither RecBole's nor one of {', '.join(ours)}."
            f"{did_you_mean(name, [*ours, *(path.stem for path in stock_defaults())])}"
        ) from None


def imported(key: str, path: str) -> type:
    """`path` is such as `my.module:MyModel`."""
    if str(Path.cwd()) not in sys.path:  # Python leaves the working folder out for an installed command.
        sys.path.append(str(Path.cwd()))
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{key} is {path!r}, which cannot be imported: {error}. Put it in this folder, or on PYTHONPATH."
        ) from None
