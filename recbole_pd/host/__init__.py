"""The integration with RecBole: the mechanisms that `patches` uses, and the datasets and loaders in `adapters`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from inspect import signature
from types import ModuleType
from typing import Any

PATCH_MODULES = (
    *("repairs", "frames", "caches", "checkpoints", "backports", "loggers"),
    *("configs", "figures", "model_paths", "registration"),
)


def join_recbole() -> None:
    """Repair RecBole and register with it: now if it is imported, or else as soon as it is, which takes seconds."""

    @call_on_import("recbole")
    def apply_patches(_module: ModuleType) -> None:
        for name in PATCH_MODULES:
            import_module(f"{__name__}.patches.{name}")


def call_on_import(module_name: str) -> Callable[[Callable[[Any], None]], None]:
    """Call the decorated function with the module once that is imported, or at once if it already is."""

    def register(callback: Callable[[Any], None]) -> None:
        if module_name in sys.modules:
            callback(sys.modules[module_name])
        else:
            sys.meta_path.insert(0, _ImportHook(module_name, callback))

    return register


@dataclass(eq=False)
class _ImportHook:
    module_name: str
    callback: Callable[[Any], None]
    is_searching: bool = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.module_name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec: Any = find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_notify(module: ModuleType) -> None:
                execute(module)
                self.callback(module)

            spec.loader.exec_module = execute_and_notify
        return spec


def around(owner: Any, name: str) -> Callable[[Callable], Callable]:
    """Replace `owner.name` by the decorated function, which gets the original as its first argument.

    Unless it takes `*arguments`, it gets the original's leading parameters by position. Any others, such as one that a
    newer RecBole adds, go straight to the original.
    """

    def install(replacement: Callable) -> Callable:
        original, parameters = getattr(owner, name), list(signature(replacement).parameters.values())[1:]
        is_variadic = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)

        @wraps(original)
        def call(*arguments: Any, **options: Any) -> Any:
            if is_variadic or (not options and len(arguments) == len(parameters)):
                return replacement(original, *arguments, **options)
            bound = signature(original).bind(*arguments, **options)
            bound.apply_defaults()
            extra = dict(list(bound.arguments.items())[len(parameters) : len(bound.args)]) | bound.kwargs
            return replacement(partial(original, **extra), *bound.args[: len(parameters)])

        setattr(owner, name, call)
        return replacement

    return install


class StandIn:
    """A library with some names replaced, to be put in one of RecBole's modules. Other callers keep the real one."""

    def __init__(self, library: ModuleType, **replaced: Any) -> None:
        vars(self).update(replaced, _library=library)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)


def rebind_function(function: Callable, *modules: ModuleType) -> None:
    """Replace the copies that `modules` imported of a function before it was patched."""
    for module in modules:
        setattr(module, function.__name__, function)
