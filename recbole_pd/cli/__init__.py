"""The command line."""

from recbole_pd.cli.commands import main

__all__ = ["main"]
