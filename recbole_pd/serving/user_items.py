"""Candidates or blocked items that differ for each user."""

from dataclasses import dataclass
from logging import getLogger

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_pd.data.itemlists import ItemLists, ItemSets
from recbole_pd.io.ids import one_spelling
from recbole_pd.serving.ids import Ids


@dataclass(frozen=True, eq=False)
class UserItems:
    """A set of the model's items for each user of a table of pairs. The model need not know those users."""

    users: Ids
    sets: ItemSets

    @classmethod
    def from_pairs(cls, pairs: dict[str, NDArray], items: Ids, name: str) -> UserItems:
        """`pairs` has the ids under "user" and "item". `name` describes them in the warning about unknown items."""
        codes, user_ids = pd.factorize(one_spelling(pairs["user"]))
        item_indices = items.rows(pairs["item"]).numpy()
        if unknown_count := np.count_nonzero(item_indices == 0):
            getLogger("recbole_pd").warning(f"The model does not know the item of {unknown_count:,} pairs in {name}.")
        is_known = item_indices > 0
        return cls(
            Ids.of(user_ids),
            ItemSets.of(codes[is_known] + 1, item_indices[is_known], len(user_ids) + 1, len(items) + 1),
        )

    def get_items(self, user_ids: NDArray) -> ItemLists:
        """Return each user's items. A user who is not in the table has none."""
        return self.sets.of_users(self.users.rows(user_ids))
