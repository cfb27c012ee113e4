"""The account of what was read from a log, which commands print and a model folder keeps."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from logging import INFO, WARNING, getLogger
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_pd.io.schema import RecordSchema
from recbole_pd.io.times import epoch_seconds


@dataclass(frozen=True)
class Reading:
    source: str
    rows: int  # Before any was left out.
    columns: dict[str, str]  # By role.
    span: list[str] | None = None  # The first and last time.
    left_out: dict[str, int] = field(default_factory=dict)  # By reason.
    notes: list[str] = field(default_factory=list)
    where: str | None = None
    options: dict[str, Any] = field(default_factory=dict)  # The other options that were given.

    @property
    def kept(self) -> int:
        return self.rows - sum(self.left_out.values())

    @property
    def has_dates(self) -> bool:
        return self.span is not None and self.span[0].endswith("UTC")

    def leaving_out(self, counts: Mapping[str, int]) -> Reading:
        more = {reason: self.left_out.get(reason, 0) + int(count) for reason, count in counts.items() if count}
        return replace(self, left_out=self.left_out | more)

    def noting(self, *notes: str) -> Reading:
        return replace(self, notes=[*self.notes, *notes])

    def announce(self) -> None:
        """Log the account: as a warning if rows were left out, so that Python shows it unasked."""
        for line in self.lines():
            getLogger("recbole_pd").log(WARNING if self.left_out else INFO, line)

    def lines(self) -> list[str]:
        times = f"from {self.span[0]} to {self.span[1]}" if self.span else "none"
        return [
            f"Read {self.rows:,} rows of {self.source}, and kept {self.kept:,}.",
            f"  Columns: {', '.join(f'{role} {name!r}' for role, name in self.columns.items())}.",
            f"  Times: {times}.",
            *([f"  Condition: {self.where}"] if self.where else []),
            *(f"  Left out: {count:,} {reason}." for reason, count in self.left_out.items()),
            *(f"  {note}" for note in self.notes),
        ]


READING_SCHEMA = RecordSchema(Reading, "source", "rows", "columns", "span", "left_out", "notes", "where", "options")


def span_of(seconds: NDArray, are_dates: bool) -> list[str]:
    ends = np.array([np.nanmin(seconds), np.nanmax(seconds)])
    if not are_dates:
        return [f"{ends[0]:.15g}", f"{ends[1]:.15g} (plain numbers, not dates)"]
    return [f"{text.replace('T', ' ')} UTC" for text in np.datetime_as_string(np.floor(ends).astype("datetime64[s]"))]


def epoch_span(times: NDArray) -> list[str]:
    """The span of numbers that are used as they are: as dates, if their size gives them a unit."""
    ends = np.array([np.nanmin(times), np.nanmax(times)])
    are_dates = bool(np.isfinite(epoch_seconds(ends)).all())
    return span_of(epoch_seconds(ends) if are_dates else ends, are_dates)


def without_blanks(rows: pd.DataFrame, roles: Mapping[str, str]) -> tuple[pd.DataFrame, dict[str, int]]:
    """The rows that have every column in `roles`, and the number of others by the first role that they lack."""
    kept, counts = np.ones(len(rows), dtype=bool), {}
    for column in filter(rows.__contains__, roles):
        blank = kept & rows[column].isna().to_numpy()
        kept, counts[f"with no {roles[column]}"] = kept & ~blank, int(blank.sum())
    return (rows if kept.all() else rows[kept].reset_index(drop=True)), counts
