"""Exact top-k in bounded memory."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.data.itemlists import ItemLists
from recbole_pd.ranking.scoring import MATCHES, Scorer, all_dots

SCORES_AT_ONCE, SCORES_AT_ONCE_ON_DEVICE = 1 << 19, 1 << 26
FIRST_TILE, TILE = 1 << 8, 1 << 11


class Catalogue:
    """A scorer's items, heaviest and then longest first, ready for many queries. Padding is never among them."""

    def __init__(self, scorer: Scorer, order: Tensor | None = None) -> None:
        """`order` is a part of another catalogue's."""
        self.scorer = scorer
        if order is None:
            order = scorer.items[1:].norm(dim=1).argsort(descending=True, stable=True) + 1
            order = order[scorer.log_weight[order].argsort(descending=True, stable=True)]
        self.order = order
        self._items = torch.cat([order, order.new_zeros(1)])
        self.place = torch.full_like(scorer.log_weight, -1, dtype=torch.long)
        self.place[order] = torch.arange(len(order), device=order.device)
        self.vectors, self.weights = scorer.items.index_select(0, order), scorer.finite_weight[order]
        self.weighted = int(scorer.log_weight[order].isfinite().sum())
        lengths = self.vectors.norm(dim=1)
        self.longest_from = lengths.flip(0).cummax(0).values.flip(0) * (1 + 1e-4)  # A margin for rounding.

    @classmethod
    def of_weights(cls, weights: NDArray) -> Catalogue:
        """One that ranks by these alone. Every user's vector for it is [0]."""
        return cls(Scorer.of(torch.zeros(len(weights), 1, dtype=torch.float32), "exp", weights))

    def limited_to(self, allowed: Tensor | None) -> Catalogue:
        """`allowed`: [item], or None for all."""
        return self if allowed is None else Catalogue(self.scorer, self.order[allowed[self.order]])

    @staticmethod
    def users_at_once(k: int) -> int:
        return max(1, SCORES_AT_ONCE // max(k, 128))

    def top(self, users: Tensor, hidden: ItemLists, k: int, wanted: ItemLists | None = None) -> tuple[Tensor, Tensor]:
        """The best scores and their items, [user, k], for up to `users_at_once` user vectors.

        `hidden` lists the items to leave out for each. A short list ends in item 0, at −inf. Given each user's
        `wanted` items, only their places in the lists are sure to be right, which takes far less work.
        """
        places = ItemLists(hidden.starts, self.place[hidden.items])
        scores, best = self.on_cpu(users, places, k, wanted) if users.is_cpu else self.on_device(users, places, k)
        return scores, self._items[best]

    def rank_candidates(
        self, candidates: ItemLists, hidden: ItemLists, k: int, score_pairs: Callable[[Tensor, Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return what `top` does, among each user's own `candidates`. `score_pairs` gets users' positions and items."""
        user_count = len(candidates.sizes())
        owners, items = candidates.pairs(torch.arange(user_count))
        is_eligible = (self.place[items] >= 0) & ~hidden.holds(owners, items)
        owners, items = owners[is_eligible], items[is_eligible]
        empty = (
            torch.full((user_count, k), -torch.inf, dtype=torch.float32),
            torch.zeros(user_count, k, dtype=torch.long),
        )
        return merged(*empty, owners, items, score_pairs(owners, items)) if len(items) else empty

    def on_cpu(self, users: Tensor, hidden: ItemLists, k: int, wanted: ItemLists | None) -> tuple[Tensor, Tensor]:
        """Scores and places, with −1 for an empty one. A user drops out once no later item could matter to them."""
        heaps = _Heaps(len(users), k)
        rule = (
            MATCHES.index(self.scorer.match),
            self.weights,
            self.weighted,
            self.scorer.drops(users)[:, 0].contiguous(),
        )
        active, lengths = torch.arange(len(users)), users.norm(dim=1, keepdim=True)
        undecided = _undecided(self.scorer, users, wanted) if wanted else torch.lt
        start, width = 0, FIRST_TILE if wanted else TILE
        while start < len(self.order) and len(active):
            width = max(width, SCORES_AT_ONCE // len(active))
            for block in active.split(max(1, SCORES_AT_ONCE // width)):
                dots = all_dots(users[block], self.vectors[start : start + width])
                heaps.offer(dots, start, block, *rule, hidden.starts, hidden.items)
            start, width = start + width, min(2 * width, TILE)
            if start < len(self.order):  # No later item can score above |u| · the longest length, at this weight.
                ceiling = self.scorer.of_dots(lengths * self.longest_from[start], users, self.order[start])
                active = undecided(heaps.scores[:, 0], ceiling[:, 0]).nonzero()[:, 0]
        return heaps.sorted()

    def on_device(self, users: Tensor, hidden: ItemLists, k: int) -> tuple[Tensor, Tensor]:
        """What `on_cpu` returns, from whole tiles of scores."""
        scores, best = users.new_full((len(users), k), -torch.inf), self.order.new_zeros(len(users), k)
        owner, place = hidden.pairs(torch.arange(len(users), device=users.device))
        tile = max(1, SCORES_AT_ONCE_ON_DEVICE // len(users))
        for start in range(0, len(self.order), tile):
            part = self.scorer.of_dots(
                users @ self.vectors[start : start + tile].T, users, self.order[start : start + tile]
            )
            inside = (place >= start) & (place < start + tile)
            part[owner[inside], place[inside] - start] = -torch.inf
            values, places = part.topk(min(k, part.shape[1]))
            scores, kept = torch.cat([scores, values], dim=1).topk(k)
            best = torch.cat([best, places + start], dim=1).gather(1, kept)
        return scores, best.masked_fill(scores.isinf(), -1)


def _undecided(scorer: Scorer, users: Tensor, wanted: ItemLists) -> Callable[[Tensor, Tensor], Tensor]:
    """Whose wanted items may still move, given each list's least score and the most that a later item could score."""
    owner, items = wanted.pairs(torch.arange(len(users)))
    scores = scorer.pairs(users.index_select(0, owner), items)
    rounding = 1e-4 * (scorer.drops(users)[owner, 0] + scores.abs())

    def undecided(least: Tensor, ceiling: Tensor) -> Tensor:
        within = (least[owner] <= scores + rounding) & (scores - rounding <= ceiling[owner])
        return torch.zeros(len(users), dtype=torch.bool).index_fill_(0, owner[within], True) & (least < ceiling)

    return undecided


def merged(scores: Tensor, items: Tensor, owner: Tensor, more: Tensor, more_scores: Tensor) -> tuple[Tensor, Tensor]:
    """The lists [user, k], once each of the items `more` has been offered to the user at position `owner`."""
    everyone = torch.arange(len(scores), device=scores.device)
    owners, values = (
        torch.cat([everyone.repeat_interleave(scores.shape[1]), owner]),
        torch.cat([scores.ravel(), more_scores]),
    )
    order = values.argsort(descending=True, stable=True)
    order = order[owners[order].argsort(stable=True)]
    best = order[
        torch.searchsorted(owners[order], everyone)[:, None] + torch.arange(scores.shape[1], device=scores.device)
    ]
    return values[best], torch.cat([items.ravel(), more])[best]


def best_items(scores: Tensor, k: int) -> Tensor:
    """[user, k] from float32 scores [user, item] that are −inf for hidden items. A short list ends in item 0."""
    if not scores.is_cpu:
        values, items = scores.topk(min(k, scores.shape[1]))
        return F.pad(items * values.isfinite(), (0, k - items.shape[1]))
    users, width = scores.shape
    heaps, nothing = _Heaps(users, k), torch.zeros(users + 1, dtype=torch.long)
    item_zeros, user_zeros = (torch.zeros(size, dtype=torch.float32) for size in (width, users))
    heaps.offer(scores, 0, torch.arange(users), 0, item_zeros, width, user_zeros, nothing, nothing)
    return heaps.sorted()[1].clamp(min=0)


class _Heaps:
    def __init__(self, users: int, k: int) -> None:
        from recbole_pd.ranking.kernels import LOWEST, keep_best

        self.scores = torch.full((users, k), float(LOWEST), dtype=torch.float32)
        self.places = torch.full((users, k), -1)
        self.keep_best = keep_best

    def offer(self, *tile: Any) -> None:
        self.keep_best(*tile, self.scores, self.places)

    def sorted(self) -> tuple[Tensor, Tensor]:
        scores, order = self.scores.masked_fill(self.places < 0, -torch.inf).sort(descending=True, stable=True)
        return scores, self.places.gather(1, order)
