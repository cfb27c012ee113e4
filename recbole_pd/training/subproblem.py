"""The part of a model that one update trains: the recent stages, with their users and items renumbered.

Its size does not grow with the age of the model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.causal.popularity import stage_counts
from recbole_pd.data.incremental_stages import find_window
from recbole_pd.data.itemlists import distinct
from recbole_pd.data.rows import Rows, StagedRows
from recbole_pd.data.sampler import epoch_seed
from recbole_pd.models.losses import user_weights
from recbole_pd.ranking.backbones import MF

REPLAY_RATIO = 4  # Old interactions for each new one. Over many updates, each trains about as often as in `fit`.
REPLAY_STAGE_COUNT = 8
RECENCY_POWER = 6  # A replayed stage's age is a uniform number to this power, as recent stages have trained least.
USER_TABLE, ITEM_TABLE, ITEM_BIAS = "user_embedding.weight", "item_embedding.weight", "item_bias.weight"

type Tensors = Mapping[str, Tensor]
"""Parameters by name, or an optimizer's state under the names that `optimizers.arrays_of` gives it."""


@dataclass(frozen=True)
class Subproblem:
    data: StagedRows  # In local indices, where 0 is padding too. Its counts include all other users' interactions.
    is_sampled: NDArray  # [row] The other rows only provide histories and seen items.
    users: Tensor  # [local user] Its index in the model, ascending.
    items: Tensor  # [local item]
    user_weights: Tensor  # [local user]
    n_users: int  # Of the model after the update.
    n_items: int

    def gather(self, tensors: Tensors, initial_rows: Tensors | None = None) -> dict[str, Tensor]:
        """Return copies of the subproblem's rows. Those that a table lacks get its `initial_rows` entry, or 0."""
        local = {}
        for name, values in tensors.items():
            if selection := self._get_selection(name):
                local[name] = values[selection[0].clamp(max=len(values) - 1)]
                local[name][selection[0] >= len(values)] = (initial_rows or {}).get(name, 0.0)
            else:
                local[name] = values.clone()
        return local

    def scatter(self, local: Tensors, tensors: Tensors, initial_rows: Tensors | None = None) -> dict[str, Tensor]:
        """Return copies of `tensors`, grown to the model's new size, with the subproblem's rows taken from `local`."""
        merged = dict(local)
        for name, values in local.items():
            if selection := self._get_selection(name):
                (indices, row_count), previous = selection, tensors.get(name, values[:0])
                # NumPy asks for huge pages, which fill several times as fast as those that torch allocates.
                table = torch.from_numpy(np.empty((row_count, *values.shape[1:]), values.numpy().dtype))
                table[: len(previous)], table[len(previous) :] = previous, (initial_rows or {}).get(name, 0.0)
                merged[name] = table.index_copy_(0, indices, values)
        return merged

    def _get_selection(self, name: str) -> tuple[Tensor, int] | None:
        """Return the subproblem's indices and the model's row count, if the tensor has a row for each user or item."""
        name = name.removeprefix("backbone.")
        if name.endswith(".step") or not name.startswith((USER_TABLE, ITEM_TABLE, ITEM_BIAS)):
            return None
        return (self.users, self.n_users) if name.startswith(USER_TABLE) else (self.items, self.n_items)


def build_subproblem(data: StagedRows, new_count: int, backbone: MF, seed: int) -> Subproblem:
    """`data` ends with `new_count` new interactions. A sparse backbone needs only the sampled users' rows."""
    window, first_stage = find_window(data) if backbone.sparse else (np.arange(len(data.rows)), 0)
    window = np.r_[window[window < len(data.rows) - new_count], np.arange(len(data.rows) - new_count, len(data.rows))]
    rows, stage = data.rows[window], (data.stage[window] - first_stage).clip(min=0)
    is_sampled = _sample_rows(rows, stage, new_count, np.random.default_rng(epoch_seed(seed, len(data.rows))))
    weights = user_weights(rows.user, data.n_users, backbone.settings.user_weight_power)
    users, items = np.arange(data.n_users), np.arange(data.n_items)
    if backbone.sparse:
        users, items = (distinct(np.r_[0, indices]) for indices in (rows.user[is_sampled], rows.item))
    rows = replace(rows, user=_renumber(rows.user, users, data.n_users), item=_renumber(rows.item, items, data.n_items))
    counts, is_needed = stage_counts(stage, rows.item, len(items)), rows.user > 0
    return Subproblem(
        StagedRows(rows[is_needed], stage[is_needed], len(users), len(items), counts),
        is_sampled[is_needed],
        torch.from_numpy(users),
        torch.from_numpy(items),
        torch.as_tensor(weights[users], dtype=torch.float32),
        data.n_users,
        data.n_items,
    )


def _sample_rows(rows: Rows, stage: NDArray, new_count: int, rng: np.random.Generator) -> NDArray:
    """Return a mask of the last `new_count` rows, and of up to `REPLAY_RATIO` times as many earlier ones."""
    old_count = len(rows) - new_count
    is_sampled = np.arange(len(rows)) >= old_count
    if old_count:
        stages = stage[old_count - 1 - (old_count * rng.random(REPLAY_STAGE_COUNT) ** RECENCY_POWER).astype(int)]
        candidates = np.flatnonzero(np.isin(stage[:old_count], stages))
        by_user = np.argsort(rng.random(rows.user.max() + 1)[rows.user[candidates]], kind="stable")  # Keeps runs whole.
        is_sampled[candidates[by_user[: REPLAY_RATIO * new_count]]] = True
    return is_sampled


def _renumber(indices: NDArray, kept_indices: NDArray, size: int) -> NDArray:
    """Return the position of each of `indices` in `kept_indices`, or 0 if it is not there."""
    positions = np.zeros(size, dtype=np.int64)
    positions[kept_indices] = np.arange(len(kept_indices))
    return positions[indices]
