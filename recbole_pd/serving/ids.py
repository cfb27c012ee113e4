"""From users' own ids to rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.io.ids import IdIndex


@dataclass(frozen=True, eq=False)
class Ids:
    """The id at position n has row n + 1.

    The ids are in segments, each under half the size of the one before, so adding a few rarely hashes the others again.
    """

    segments: tuple[IdIndex, ...]

    @classmethod
    def of(cls, ids: Sequence[str] | NDArray) -> Ids:
        return cls((IdIndex.of(ids),))

    def __len__(self) -> int:
        return sum(map(len, self.segments))

    @cached_property
    def index(self) -> pd.Index:
        first, *others = (segment.ids for segment in self.segments)
        return pd.Index(np.concatenate([first, *others]), dtype=object) if others else first

    def rows(self, ids: NDArray) -> Tensor:
        """Each id's row, or 0 for an unknown id."""
        rows, offset = np.zeros(len(ids), dtype=np.int64), 1
        for segment in self.segments:
            if len(unknown := np.flatnonzero(rows == 0)):
                positions = segment.positions(ids[unknown])
                rows[unknown] = np.where(positions >= 0, offset + positions, 0)
            offset += len(segment)
        return torch.from_numpy(rows)

    def named(self, rows: NDArray) -> NDArray:
        """The id of each row, or None for row 0."""
        return self._by_row[rows]

    @cached_property
    def _by_row(self) -> NDArray:
        return np.r_[None, self.index.to_numpy()]

    def including(self, ids: NDArray) -> Ids:
        """Return these ids, followed by the unknown ones among `ids` in order of first occurrence."""
        distinct = pd.unique(ids)
        if not len(added := distinct[self.rows(distinct).numpy() == 0]):
            return self
        segments = list(self.segments)
        while segments and 2 * len(added) >= len(segments[-1]):
            added = np.concatenate([segments.pop().ids, added])
        return Ids((*segments, IdIndex.of(added)))
