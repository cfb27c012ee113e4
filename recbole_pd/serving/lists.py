"""Top-k lists as tables, in the user's own ids."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.errors import InputError
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.reasons import reasons
from recbole_pd.ranking.topk import Catalogue
from recbole_pd.runtime.memory import check_fits
from recbole_pd.serving.shelf import Shelf
from recbole_pd.serving.state import State
from recbole_pd.serving.user_items import UserItems

MAX_K = 10_000
ROWS_PER_FRAME = 1 << 19
BYTES_PER_ROW = 120
SOURCES = pd.CategoricalDtype(["popularity", "personal"])


def checked_k(k: Any, n_items: int) -> int:
    if not isinstance(k, Integral) or isinstance(k, bool) or not 1 <= int(k) <= MAX_K:
        raise InputError(f"k must be a whole number from 1 to {MAX_K:,}, got {k!r}")
    return min(int(k), n_items)


def in_parts(ids: NDArray, k: int) -> Iterator[NDArray]:
    """At least one, each with few enough ids that their lists make one frame."""
    step = max(1, ROWS_PER_FRAME // k)
    return (ids[start : start + step] for start in range(0, max(len(ids), 1), step))


@dataclass(frozen=True, eq=False)
class FrameStream(Iterator[pd.DataFrame]):
    """A result table in parts, of which there is at least one."""

    frames: Iterator[pd.DataFrame]
    max_row_count: int

    def __next__(self) -> pd.DataFrame:
        return next(self.frames)

    def collect(self, advice: str) -> pd.DataFrame:
        """Return the whole table. If it would not fit in memory, raise `InputError` with `advice`."""
        if self.max_row_count > ROWS_PER_FRAME:
            check_fits(self.max_row_count * BYTES_PER_ROW, f"A table of {self.max_row_count:,} recommendations", advice)
        first, *rest = self.frames
        return pd.concat([first, *rest], ignore_index=True) if rest else first


def table_of(
    shelf: Shelf, scores: Tensor, items: Tensor, owners: dict[str, NDArray], more: Callable[..., dict] | None = None
) -> pd.DataFrame:
    """A row for each filled place of `items` [list, k]. `more` gives more columns, from the lists and places."""
    row, rank = items.numpy().nonzero()
    listed = items.numpy()[row, rank]
    columns = {name: ids[row] for name, ids in owners.items()}
    columns |= {"item_id": shelf.items.named(listed), "rank": rank + 1, "score": scores.numpy()[row, rank]}
    return pd.DataFrame(columns | (more(row, rank) if more else {}) | shelf.described(listed), copy=False)


@dataclass(frozen=True, eq=False)
class UserLists:
    """Makes users' lists from the `allowed` items."""

    state: State
    fitted: Fitted  # The state's, under the choices asked for.
    shelf: Shelf
    allowed: Tensor | None
    k: int
    include_seen: bool
    explain: bool
    candidates: UserItems | None
    blocked: UserItems | None

    def table(self, ids: NDArray) -> pd.DataFrame:
        users = self.state.users.rows(ids)
        personal = self.fitted.is_personal(users)
        scores = torch.empty(len(users), self.k, dtype=torch.float32)
        items, because = torch.zeros(2, len(users), self.k, dtype=torch.long)
        for is_personal in (True, False):
            places = (personal == is_personal).nonzero()[:, 0]
            for block in places.split(Catalogue.users_at_once(self.k)) if len(places) else ():
                scores[block], items[block], because[block] = self._lists(ids[block.numpy()], users[block], is_personal)

        def more(row: NDArray, rank: NDArray) -> dict[str, Any]:
            source = pd.Categorical.from_codes(personal.numpy()[row].astype(np.int8), dtype=SOURCES, validate=False)
            why = {"because": self.shelf.items.named(because.numpy()[row, rank])} if self.explain else {}
            return {"source": source} | why

        return table_of(self.shelf, scores, items, {"user_id": ids}, more)

    def _lists(self, ids: NDArray, users: Tensor, is_personal: bool) -> tuple[Tensor, Tensor, Any]:
        fitted, among = self.fitted, self._personal if is_personal else self._popular
        hidden = self.state.timelines.of_users(users * (not self.include_seen))  # User 0 has no items.
        if self.blocked:
            hidden = hidden.followed_by(self.blocked.get_items(ids))
        candidates = self.candidates and self.candidates.get_items(ids)

        def rank_by_weight(k: int) -> tuple[Tensor, Tensor]:
            if candidates:
                vector = among.vectors.new_zeros(1, among.vectors.shape[1])
                return among.rank_candidates(
                    candidates, hidden, k, lambda _, items: among.scorer.among(vector, items[None])[0]
                )
            return among.top(among.vectors.new_zeros(len(users), among.vectors.shape[1]), hidden, k)

        if not is_personal:
            scores, items = rank_by_weight(self.k)
        elif candidates:
            scores, items = among.rank_candidates(
                candidates, hidden, self.k, lambda owners, items: fitted.scores(users[owners], items)
            )
        else:
            scores, items = fitted.top(users, hidden, self.k, among)
        because = reasons(fitted, users, items, rank_by_weight) if self.explain and is_personal else 0
        return among.scorer.probabilities(scores, items) if fitted.is_probability else scores, items, because

    @cached_property
    def _personal(self) -> Catalogue:
        return self.fitted.catalogue.limited_to(self.allowed)

    @cached_property
    def _popular(self) -> Catalogue:
        return self.fitted.popular.limited_to(self.allowed)
