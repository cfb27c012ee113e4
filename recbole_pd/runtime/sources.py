"""Digests of our own source, so that nothing cached outlives an edit to the code that made it."""

import sys
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

PACKAGE = Path(__file__).parent.parent


def digest(paths: Iterable[Path]) -> str:
    total = sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                total.update(block)
    return total.hexdigest()


def of_package() -> str:
    return digest(PACKAGE.rglob("*.py"))


def of_module(name: str) -> str:
    """Of the module's file, and of every file of ours from which it takes a function or a class, at any remove."""
    found, waiting = set(), {name}
    while waiting:
        found.add(module := waiting.pop())
        origins = {str(getattr(value, "__module__", "")) for value in vars(sys.modules[module]).values()}
        waiting |= {origin for origin in origins if origin.startswith(f"{PACKAGE.name}.")} - found
    return digest(Path(str(sys.modules[module].__file__)) for module in found)
