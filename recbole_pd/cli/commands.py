"""The group of all commands. Each imports what it needs only when it runs, so that --help answers at once."""

import os
import signal
from pathlib import Path
from typing import Any

import click

from recbole_pd.cli import causes, lists, research, serving
from recbole_pd.errors import InputError

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Commands(click.Group):
    """Ends every expected failure with a message, not a traceback."""

    stopped = False

    def stop(self, *_: Any) -> None:
        self.stopped = True
        raise KeyboardInterrupt  # So that drafts are cleared.

    def invoke(self, context: click.Context) -> Any:
        self.stopped = False
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, self.stop)
        try:
            return super().invoke(context)
        except Exception as error:
            if self.stopped:  # Libraries turn Ctrl-C into errors of their own.
                raise click.Abort from None
            if isinstance(error, MemoryError) or "can't allocate memory" in str(error) or "out of memory" in str(error):
                raise click.ClickException(f"Out of memory. {error}") from None
            if isinstance(error, InputError | OSError) and not isinstance(error, BrokenPipeError):
                raise click.ClickException(str(error)) from None
            raise


COMMANDS = [
    *(research.run, research.benchmark, research.prepare),
    *(serving.fit, serving.update, serving.backtest),
    *(lists.recommend, lists.similar, lists.vectors),
    *(causes.effects, causes.diagnose, causes.simulate),
]


@click.group(cls=Commands, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="recbole-pd")
def main() -> None:
    """Popularity-bias deconfounding for RecBole."""
    # Torch then asks for huge pages, as NumPy does, and fills large new tensors several times as fast. It reads this
    # once, as it is imported.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
