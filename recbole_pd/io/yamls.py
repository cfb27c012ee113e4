"""Reading YAML configs."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from recbole_pd.errors import InputError


class Loader(yaml.SafeLoader):
    """YAML in which 1e-3 is a number, as RecBole's users expect, and 2024-10-15 is text."""


Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[0-9.]+[eE][-+]?[0-9]+$"), list("-+0123456789.")
)
Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_yaml(path: str | PathLike) -> dict[str, Any]:
    try:
        with Path(path).open("rb") as file:
            values = yaml.load(file, Loader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"The config {path} must hold `key: value` lines.")
    return values or {}


def read_yamls(paths: Sequence[str | PathLike]) -> dict[str, Any]:
    """Later files override earlier ones."""
    return {key: value for path in paths for key, value in read_yaml(path).items()}
