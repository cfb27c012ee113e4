"""Sampled evaluation (modes `uniN` and `popN`): each positive brings N negatives, from RecBole's distributions."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from recbole_pd.data.itemlists import ItemLists, list_starts
from recbole_pd.data.negatives import Negatives
from recbole_pd.data.rows import Rows
from recbole_pd.data.sampler import epoch_seed
from recbole_pd.errors import InputError
from recbole_pd.settings import Sampling

PAIRS_PER_BLOCK = 1 << 16


class Candidates:
    """The draws follow from `seed` and `stream`, so every epoch and every model meets the same ones."""

    def __init__(
        self, rows: Rows, earlier: Rows, shape: tuple[int, int], asked: dict, repeatable: bool, seed: int, stream: int
    ) -> None:
        n_users, n_items = shape
        self.items, self.per_row, self.seed, self.stream = torch.tensor(rows.item), asked["sample_num"], seed, stream
        known = earlier + rows
        counts = np.bincount(known.item, minlength=n_items)[None]
        self._negatives = Negatives(counts, Sampling(negatives=asked["distribution"], power=1), torch.device("cpu"))
        # A row's negatives avoid its owner's set: all the user's items so far, or if they may repeat, the row's alone.
        if repeatable:
            known = replace(rows, user=np.arange(len(rows)))
        self._owner = torch.from_numpy(known.user[len(known) - len(rows) :])
        self._seen = known.sets(known.user.max(initial=0) + 1, n_items)
        if (self._seen.sizes()[self._owner] >= n_items - 1).any():
            raise InputError(
                "A user has every item, so no negative can be drawn for them. Set eval_args.mode to full, or leave "
                "such users out with user_inter_num_interval."
            )
        by_user = torch.from_numpy(np.argsort(rows.user, kind="stable"))
        self._rows_of = ItemLists(list_starts(rows.user, n_users), by_user)

    def blocks(self, most_users: int) -> list[Tensor]:
        """Users with equally many rows share a block, which makes its candidates a matrix."""
        sizes, users = self._rows_of.sizes().sort(stable=True)
        counts, lengths = sizes.unique_consecutive(return_counts=True)
        blocks: list[Tensor] = []
        for count, group in zip(counts.tolist(), users.split(lengths.tolist()), strict=True):
            if count:
                blocks += group.split(max(1, min(most_users, PAIRS_PER_BLOCK // (count * (1 + self.per_row)))))
        return blocks

    def draw(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """A block's items, and the row that brought each: [user, candidate], in order of item. Items can repeat."""
        rows = self._rows_of.pairs(users)[1]
        random = torch.Generator().manual_seed(epoch_seed(self.seed, int(users[0]), self.stream))
        owners = self._owner[rows].repeat_interleave(self.per_row)
        drawn = self._negatives.unseen(self._seen, owners, torch.zeros_like(owners), random).view(len(rows), -1)
        items = torch.cat([self.items[rows, None], drawn], dim=1)
        # With the item in its upper half and the row in its lower, one number sorts both.
        packed = torch.from_numpy(np.sort((items << 32 | rows[:, None]).view(len(users), -1).numpy()))
        return packed >> 32, packed & (2**32 - 1)
