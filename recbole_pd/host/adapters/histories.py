"""The lists of earlier rows that a sequential model reads, made from a split that any model can share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from recbole.data.dataset import SequentialDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType
from torch import Tensor

from recbole_pd.data.itemlists import list_starts
from recbole_pd.data.rows import Rows
from recbole_pd.errors import InputError
from recbole_pd.host.adapters.atomic import EXACT_TIME


@dataclass(frozen=True, eq=False)
class Histories:
    """Gives RecBole's list of each column, such as item_id_list, and item_length. An empty list holds one padding."""

    config: Any
    rows: Rows
    columns: dict[str, Tensor]

    def followed_by(self, rows: Rows, columns: dict[str, Tensor]) -> Histories:
        joined = {name: torch.cat([self.columns[name], values]) for name, values in columns.items()}
        return Histories(self.config, self.rows + rows, joined)

    def describe_rows_of(self, train: Any) -> None:
        """Each row gets the user's clicks before it, in columns that are declared as RecBole's own dataset has them."""
        for name in ("field2type", "field2source", "field2seqlen"):  # Other models share the split.
            setattr(train, name, dict(getattr(train, name)))
        train.max_item_list_len = self.config["MAX_ITEM_LIST_LENGTH"]
        train.item_list_length_field = self.config["ITEM_LIST_LENGTH_FIELD"]
        train.set_field_property(EXACT_TIME, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)
        SequentialDataset._aug_presets(train)
        train.inter_feat.update(Interaction(self._lists(*self._spans_of_rows)))

    def describe_users_of(self, part: Any) -> None:
        """Each user gets their latest clicks. As features, those are joined to whatever is asked of the user."""
        starts = self._starts(part.user_num)[: part.user_num + 1]
        part.user_feat = Interaction(part.get_user_feature().interaction | self._lists(starts[:-1], starts[1:]))

    def has_earlier(self) -> NDArray:
        """[row]: whether a click of the user's comes before it. No other row can train a sequential model."""
        firsts, ends = self._spans_of_rows
        return ends > firsts

    @cached_property
    def _order(self) -> tuple[NDArray, NDArray]:
        return self.rows.click_order(self.config["seed"])

    def _starts(self, n_users: int) -> NDArray:
        return list_starts(self.rows.clicks().user, n_users).numpy()

    @property
    def _spans_of_rows(self) -> tuple[NDArray, NDArray]:
        return self._starts(self.rows.user.max() + 1)[self.rows.user], self._order[1]

    def _lists(self, firsts: NDArray, ends: NDArray) -> dict[str, Tensor]:
        """The last clicks of each span, oldest first."""
        offsets = np.arange(self.config["MAX_ITEM_LIST_LENGTH"])
        sizes = (ends - firsts).clip(max=len(offsets))
        filled = offsets < sizes[:, None]
        rows = torch.from_numpy(self._order[0][((ends - sizes)[:, None] + offsets)[filled]])
        lists = {self.config["ITEM_LIST_LENGTH_FIELD"]: torch.from_numpy(sizes.clip(min=1))}
        for name, values in self.columns.items():
            lists[name + self.config["LIST_SUFFIX"]] = table = values.new_zeros(*filled.shape, *values.shape[1:])
            table[torch.from_numpy(filled)] = values[rows]
        return lists


def add_histories(config: Any, train: Any, valid: Any, test: Any) -> None:
    """To one model's own copies of a split's parts. A list is made from all that was known at the cut."""
    if not train.timed:
        raise InputError(
            f"A sequential model needs times, but {train.dataset_name} has no times in a column {train.time_field}. "
            "Name the right one with TIME_FIELD."
        )
    train.histories = known = Histories(config, train.rows(), _columns(train))
    if not known.has_earlier().any():
        raise InputError("No user has two training rows, so a sequential model has nothing to learn from.")
    known.describe_rows_of(train)
    known.describe_users_of(valid)
    if config["time_split"] or config["eval_args"]["order"] == "TO":
        known = known.followed_by(valid.rows(), _columns(valid))
    known.describe_users_of(test)


def _columns(part: Any) -> dict[str, Tensor]:
    return {name: part.inter_feat[name] for name in part.inter_feat if name not in (part.uid_field, EXACT_TIME)}
