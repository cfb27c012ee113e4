"""RecBole's training log. It calls `logging.basicConfig`, which does nothing once the root logger has a handler."""

import logging
import sys

import recbole.utils.logger

from recbole_pd.host import StandIn

HANDLER_NAME = "recbole"


def _install_handlers(level: int, handlers: list[logging.Handler]) -> None:
    """Replace the previous run's handlers. The application's stay, and if one prints, no second one is added."""
    root = logging.getLogger()
    for handler in [handler for handler in root.handlers if handler.name == HANDLER_NAME]:
        root.removeHandler(handler)
        handler.close()
    has_console = any(
        getattr(handler, "stream", None) in (sys.stderr, sys.stdout, sys.__stderr__, sys.__stdout__)
        and handler.level <= level
        for handler in root.handlers
    )
    for handler in handlers:
        if isinstance(handler, logging.FileHandler) or not has_console:
            handler.name = HANDLER_NAME
            root.addHandler(handler)
    root.setLevel(level)


recbole.utils.logger.logging = StandIn(logging, basicConfig=_install_handlers)
