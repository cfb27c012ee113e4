"""Each user's items, packed into flat tensors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def distinct(values: NDArray) -> NDArray:
    """Sorted distinct integers. For millions of them, this is several times faster than `np.unique`."""
    values = np.sort(values)
    return values[np.r_[True, values[1:] != values[:-1]][: len(values)]]


def stable_order(ids: NDArray) -> NDArray:
    """A stable `argsort`. Sorting numbers that hold both the id and the position is several times as fast."""
    size = max(len(ids), 1)
    return np.sort(ids * size + np.arange(len(ids))) % size


def list_starts(users: NDArray, n_users: int) -> Tensor:
    """Where each user's list starts once rows are ordered by user, followed by the number of rows."""
    return torch.from_numpy(np.r_[0, np.bincount(users, minlength=n_users).cumsum()])


@dataclass(frozen=True)
class ItemLists:
    """User u's items are `items[starts[u] : starts[u + 1]]`."""

    starts: Tensor
    items: Tensor

    def to(self, device: torch.device) -> Self:
        return replace(self, starts=self.starts.to(device), items=self.items.to(device))

    def sizes(self) -> Tensor:
        return self.starts.diff()

    def pairs(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """All items of these users, each with its user's position in `users`."""
        first = self.starts[users]
        sizes = self.starts[users + 1] - first
        position = torch.repeat_interleave(sizes)
        shift = (first - sizes.cumsum(0) + sizes).index_select(0, position)
        return position, self.items.index_select(0, shift + torch.arange(len(position), device=users.device)).long()

    def of_users(self, users: Tensor) -> ItemLists:
        """The lists of these users, in this order."""
        sizes = self.starts[users + 1] - self.starts[users]
        return ItemLists(torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]), self.pairs(users)[1])

    def extended(self, users: NDArray, items: NDArray, n_users: int) -> ItemLists:
        """The lists of `n_users`, with each of `items` added at the end of its user's. `users` are sorted."""
        starts = torch.cat([self.starts, self.starts[-1:].expand(n_users + 1 - len(self.starts))])
        joined = np.insert(self.items.numpy(), starts.numpy()[users + 1], items)
        return ItemLists(starts + list_starts(users, n_users), torch.from_numpy(joined))

    def followed_by(self, others: ItemLists) -> ItemLists:
        """Each user's list here, then their list in `others`."""
        owners = torch.cat([torch.repeat_interleave(lists.sizes()) for lists in (self, others)])
        return ItemLists(
            self.starts + others.starts, torch.cat([self.items, others.items])[owners.argsort(stable=True)]
        )

    def holds(self, users: Tensor, items: Tensor) -> Tensor:
        """Whether `items[n]` is in the list of `users[n]`."""
        return torch.isin(users << 32 | items, torch.repeat_interleave(self.sizes()) << 32 | self.items)

    def padded(self) -> Tensor:
        """[user, the longest size]. Shorter lists end in item 0."""
        sizes = self.sizes()
        filled = torch.arange(int(sizes.max()), device=sizes.device) < sizes[:, None]
        return torch.zeros_like(filled, dtype=torch.long).masked_scatter(filled, self.items.long())

    def __getitem__(self, users: Any) -> Any:
        """One user's items, or a list of several users', as RecBole reads `uid2history_item`."""
        if isinstance(users, list) or np.ndim(users):
            return [self[user] for user in users]
        return self.items[self.starts[users] : self.starts[users + 1]].long()


@dataclass(frozen=True)
class ItemSets(ItemLists):
    """Lists that are sorted and hold each item once."""

    n_items: int

    @classmethod
    def of(cls, users: NDArray, items: NDArray, n_users: int, n_items: int) -> ItemSets:
        owners, members = np.divmod(distinct(users * n_items + items), n_items)
        return cls(list_starts(owners, n_users), torch.from_numpy(members.astype(np.int32)), n_items)

    def hide(self, scores: Tensor, users: Tensor, items: Tensor) -> None:
        """Set `scores` [team, user, item] to −inf where that one of `users` has that one of the sorted `items`."""
        if users.device.type != "cpu":
            scores.masked_fill_(self.contains_on_device(users[..., None], items[:, None]), -torch.inf)
            return
        from recbole_pd.data.kernels import hide_own

        hide_own(self.starts, self.items, users.contiguous(), items, scores)

    def contains(self, users: Tensor, items: Tensor) -> Tensor:
        """Whether `items[n]` belongs to `users[n]`."""
        if users.device.type != "cpu":
            return self.contains_on_device(users, items)
        from recbole_pd.data.kernels import find_pairs

        found = torch.empty(len(users), dtype=torch.bool)
        find_pairs(self.starts, self.items, self._bitmap, users.contiguous(), items.contiguous(), found)
        return found

    def contains_on_device(self, users: Tensor, items: Tensor) -> Tensor:
        wanted = users * self.n_items + items
        return self._keys[torch.searchsorted(self._keys[:-1], wanted)] == wanted

    @cached_property
    def _bitmap(self) -> Tensor:
        from recbole_pd.data.kernels import mark_pairs

        bitmap = torch.zeros(4 * len(self.items) + 1, dtype=torch.uint8)
        mark_pairs(self.starts, self.items, bitmap)
        return bitmap

    @cached_property
    def _keys(self) -> Tensor:
        """Every pair as one sorted number, then a last one that matches no pair."""
        keys = torch.repeat_interleave(self.sizes()) * self.n_items + self.items
        return torch.cat([keys, keys.new_tensor([-1])])
