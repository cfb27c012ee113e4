"""Making each user's top-k list, from a `Fitted` or from any model's scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_pd.data.itemlists import ItemLists
from recbole_pd.data.queries import Queries
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.runtime import ranks


@dataclass(frozen=True)
class Scored:
    """A block of users' scores, which are −inf for what may not enter a list."""

    users: Tensor  # [user]
    scores: Tensor  # [user, candidate]
    items: Tensor | None = None  # [user, candidate], in order. Unset, every item is a candidate.

    @classmethod
    def distinct(cls, users: Tensor, scores: Tensor, items: Tensor) -> Scored:
        """An item that is a candidate twice counts once."""
        repeated = items == F.pad(items[:, :-1], (1, 0))
        return cls(users, scores.masked_fill(repeated, -torch.inf), items)

    def best(self, k: int) -> Tensor:
        """[user, k]. A short list ends in item 0."""
        values, columns = self.scores.topk(min(k, self.scores.shape[1]))
        items = columns if self.items is None else self.items.gather(1, columns)
        return F.pad(items * (values != -torch.inf), (0, k - items.shape[1])).cpu()

    def ranks(self, positives: ItemLists) -> Tensor:
        """[user, 3] for GAUC: the sum of the positives' ranks, which ties share; the candidates; the positives."""
        wanted = positives.of_users(self.users).padded().to(self.scores.device)
        own = self.scores.gather(1, wanted if self.items is None else torch.searchsorted(self.items, wanted))
        # On CPUs, NumPy sorts ten times as fast as torch.
        ordered = torch.from_numpy(np.sort(self.scores.numpy())) if own.is_cpu else self.scores.sort().values
        below, up_to = (torch.searchsorted(ordered, own, right=right).double() for right in (False, True))
        rank = ordered.shape[1] - (below + up_to - 1) / 2
        candidates = ordered.shape[1] - torch.searchsorted(ordered, own.new_full((len(own), 1), -torch.inf), right=True)
        return torch.stack([(rank * (wanted > 0)).sum(dim=1), candidates[:, 0], (wanted > 0).sum(dim=1)], dim=1).cpu()


type Score = Callable[[Tensor], Scored]
"""A model's scores for one of the blocks of users."""


def scores_of(fitted: Fitted, queries: Queries) -> Score:
    def score(users: Tensor) -> Scored:
        asked = users.to(fitted.device)
        if queries.candidates:
            items = queries.candidates.draw(users)[0].to(fitted.device)
            return Scored.distinct(users, fitted.among(asked, items), items)
        assert queries.hidden is not None
        scores = fitted.matrix(asked)
        scores[queries.hidden.pairs(users)] = scores[:, 0] = -torch.inf
        return Scored(users, scores)

    return score


def from_scores(score: Score, queries: Queries, k: int, with_ranks: bool) -> tuple[Tensor, Tensor | None]:
    """The lists [user, k], and if asked, `Scored.ranks`."""

    def summarise(users: Tensor) -> tuple[Tensor, Any]:
        scored = score(users)
        return scored.best(k), scored.ranks(queries.positives) if with_ranks else None

    lists, sums = zip(*_shared_out(queries.blocks, summarise), strict=True)
    return torch.cat(lists), torch.cat(sums) if with_ranks else None


def by_search(fitted: Fitted, queries: Queries, k: int, hits_only: bool) -> Tensor:
    """The lists, found without scoring every item. With `hits_only`, only the positives' places are sure."""
    assert queries.hidden is not None
    hidden = queries.hidden.to(fitted.device)

    def lists(users: Tensor) -> Tensor:
        wanted = queries.positives.of_users(users) if hits_only else None
        users = users.to(fitted.device)
        return fitted.top(users, hidden.of_users(users), k, wanted=wanted)[1].cpu()

    return torch.cat(_shared_out(queries.users.split(fitted.catalogue.users_at_once(k)), lists))


def _shared_out[T](blocks: Sequence[Tensor], work: Callable[[Tensor], T]) -> list[T]:
    """The results for all blocks of users, with each rank working out its share."""
    rank, size = ranks.world()
    shares = ranks.from_all([work(block) for block in blocks[rank::size]])
    return [shares[n % size][n // size] for n in range(len(blocks))]
