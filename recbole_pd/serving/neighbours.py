"""Lists that start from items: those like one item, and those that go with a basket."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from logging import getLogger

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from recbole_pd.data.itemlists import ItemLists
from recbole_pd.errors import InputError
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.scoring import Scorer, with_columns
from recbole_pd.ranking.topk import Catalogue
from recbole_pd.serving.lists import in_parts, table_of
from recbole_pd.serving.shelf import ItemGroups, Shelf


@dataclass(frozen=True, eq=False)
class Likeness:
    """The cosine of two items' vectors. Training left popularity out of those, and what all share is taken off."""

    fitted: Fitted
    shelf: Shelf

    def tables(self, ids: NDArray, k: int, sections: ItemGroups) -> Iterator[pd.DataFrame]:
        rows = self.shelf.items.rows(ids).numpy()
        if len(unknown := ids[rows == 0]):
            raise InputError(f"The model does not know {len(unknown):,} of the items, such as {unknown[0]!r}.")
        catalogues = map(self._catalogue.limited_to, sections)
        return (self._table(part, k, among) for among in catalogues for part in in_parts(rows, k))

    def _table(self, rows: NDArray, k: int, among: Catalogue) -> pd.DataFrame:
        blocks = torch.from_numpy(rows).split(among.users_at_once(k))
        found = (among.top(among.scorer.items[own], ItemLists(torch.arange(len(own) + 1), own), k) for own in blocks)
        scores, items = map(torch.cat, zip(*found, strict=True))
        return table_of(self.shelf, scores, items, {"query_id": self.shelf.items.named(rows)})

    @cached_property
    def _catalogue(self) -> Catalogue:
        vectors = self.fitted.taste.tables[1]
        return Catalogue(Scorer.of(F.normalize(vectors - vectors[1:].mean(dim=0)), "exp", np.ones(len(vectors))))


def for_basket(fitted: Fitted, shelf: Shelf, ids: NDArray, k: int, sections: ItemGroups) -> Iterator[pd.DataFrame]:
    """The basket's items, with equal weights, stand for a user's history. They are not in the list."""
    if not len(ids):
        raise InputError("The basket is empty. For a visitor with no items, `recommend` gives popular ones.")
    rows = shelf.items.rows(ids)
    if not rows.any():
        raise InputError(f"The model knows none of the basket's items, such as {ids[0]!r}.")
    if not rows.all():
        getLogger("recbole_pd").warning(f"Left out of the basket, as unknown: {ids[int(rows.argmin())]!r}.")
    basket = rows[rows > 0].unique()
    vector = fitted.taste.tables[1][basket].sum(dim=0, keepdim=True) / len(basket) ** 0.5
    vector = vector if fitted.taste.item_bias is None else with_columns(vector, 1.0)
    hidden = ItemLists(torch.tensor([0, len(basket)]), basket)
    return (table_of(shelf, *fitted.catalogue.limited_to(allowed).top(vector, hidden, k), {}) for allowed in sections)
