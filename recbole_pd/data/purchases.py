"""How often and how lately each user has chosen each of their items."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.data.itemlists import ItemSets, list_starts, stable_order
from recbole_pd.data.rows import Rows

HALF_LIVES = (0.05, 0.2, 0.8)  # As shares of the span.
PRIOR_ROWS = 5  # Pull an item's or a user's rate of repeats towards the log's.


@dataclass(frozen=True, eq=False)
class Purchases:
    """A pair is a user and one of their items. A visit is a user's rows at one time, such as an invoice."""

    sets: ItemSets
    user: NDArray  # [pair], in the order of `sets`.
    firsts: NDArray  # [pair] Where its rows start in the next two, which hold them in time order.
    age: NDArray  # [row] As a share of the time that the rows span.
    later_visits: NDArray  # [row] The user's visits since.
    _decayed: dict[float, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, n_items: int) -> Purchases:
        by_time = np.argsort(rows.time, kind="stable")
        rows = rows[by_time[stable_order(rows.user[by_time])]]
        visit = np.r_[True, (np.diff(rows.user) != 0) | (np.diff(rows.time) != 0)].cumsum()
        later_visits = visit[np.bincount(rows.user).cumsum()[rows.user] - 1] - visit
        order = np.argsort(keys := rows.user * n_items + rows.item, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        user, item = np.divmod(keys[order[firsts]], n_items)
        sets = ItemSets(list_starts(user, user[-1] + 2), torch.from_numpy(item), n_items)
        return cls(
            sets, user, firsts, (rows.time.max() - rows.time[order]) / (np.ptp(rows.time) or 1), later_visits[order]
        )

    def pairs_of(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """These users' pairs, each with its user's position in `users`. A user with no row has none."""
        return self._numbered.pairs(users.cpu().clamp(max=len(self.sets.starts) - 2))

    @cached_property
    def _numbered(self) -> ItemSets:
        return ItemSets(self.sets.starts, torch.arange(len(self.user)), len(self.user))

    def decayed(self, half_life: float) -> Tensor:
        """[pair]"""
        if half_life not in self._decayed:
            counts = np.add.reduceat(np.exp2(-self.age / half_life), self.firsts)
            self._decayed[half_life] = torch.from_numpy(counts).float()
        return self._decayed[half_life]

    @cached_property
    def features(self) -> Tensor:
        """[pair, feature]: the logs of what tells whether the user will choose the item again."""
        user, item, counts = self.user, self.sets.items.numpy(), np.diff(self.firsts, append=len(self.age))
        lasts, rate = self.firsts + counts - 1, 1 - len(counts) / counts.sum()
        own_firsts = np.flatnonzero(np.diff(user, prepend=-1))
        place = np.diff(user, prepend=-1).clip(max=1).cumsum() - 1

        def repeat_rate(ids: NDArray) -> NDArray:
            return ((np.bincount(ids, counts - 1) + PRIOR_ROWS * rate) / (np.bincount(ids, counts) + PRIOR_ROWS))[ids]

        columns = [
            counts,
            *(self.decayed(half_life).numpy() for half_life in HALF_LIVES),
            self.age[lasts],
            self.age[self.firsts],
            self.later_visits[lasts] + 1,
            self.later_visits[self.firsts] + 1,
            np.minimum.reduceat(self.age[lasts], own_firsts)[place],
            np.maximum.reduceat(self.later_visits[self.firsts], own_firsts)[place] + 1,
            np.bincount(user)[user],
            repeat_rate(user),
            repeat_rate(item),
        ]
        return torch.from_numpy(np.stack([np.log(column + 0.02, dtype=np.float32) for column in columns], axis=1))
