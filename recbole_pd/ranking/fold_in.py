"""Vectors for items that a model has not trained on, estimated from the users who interacted with them."""

import numpy as np
import torch
from torch import Tensor

from recbole_pd.data.itemlists import ItemLists
from recbole_pd.data.tally import Tally
from recbole_pd.ranking.taste import Taste

SHRINKAGE = 10  # The number of clicks at which an item gets half of its estimated offset.
REFERENCE_SIZE = 4096


def fold_in_items(taste: Taste, tally: Tally, timelines: ItemLists | None, has_labels: bool) -> Taste:
    """Return `taste` with a vector for each untrained item: the last stage's mean item vector, plus its offset."""
    taste = taste.without_new_items()
    offsets, bias = estimate_offsets(taste, tally, timelines, has_labels), taste.item_bias
    if bias is not None:
        bias = torch.cat([bias, compute_last_stage_mean(bias, tally).expand(len(offsets), 1)])
    return Taste(taste.backbone, bias, compute_last_stage_mean(taste.tables[1], tally) + offsets)


def compute_last_stage_mean(values: Tensor, tally: Tally) -> Tensor:
    """Return the mean of `values` [item, n] over the interactions of the last trained stage."""
    counts = next(tally.data.iterate_counts(1))
    items = np.flatnonzero(counts)
    return (torch.tensor(counts[items] / counts.sum(), dtype=torch.float32)[:, None] * values[items]).sum(dim=0)


def estimate_offsets(taste: Taste, tally: Tally, timelines: ItemLists | None, has_labels: bool) -> Tensor:
    """Return [new item, dimension]: the linear discriminant between the users who clicked each item and the others.

    `taste` has only trained items. With `has_labels`, the others are those who saw the item and did not click. Without,
    they are the latest users of any item, as a batch may hold one item alone.
    """
    (user_table, item_table), rows = taste.tables, tally.get_untrained_rows()
    offsets = torch.zeros(tally.data.n_items - len(item_table), item_table.shape[1], dtype=torch.float32)
    rows = rows[rows.user < len(user_table)]
    if not len(new_rows := rows[rows.item >= len(item_table)]):
        return offsets
    if timelines is not None and taste.backbone.reads_history:  # Index 0 is padding, whose vector is near 0.
        timelines = ItemLists(timelines.starts, timelines.items.where(timelines.items < len(item_table), 0))
    reference_users = np.r_[tally.data.rows.user[-REFERENCE_SIZE:], rows.user][-REFERENCE_SIZE:]
    users, positions = torch.from_numpy(np.r_[reference_users, new_rows.user]).unique(return_inverse=True)
    reference, vectors = taste.users(users, timelines)[positions].tensor_split([len(reference_users)])

    items, mean = new_rows.item - len(item_table), reference.mean(dim=0)
    click_counts = np.bincount(items, new_rows.clicked)[items]
    residuals = new_rows.clicked - has_labels * click_counts / np.bincount(items)[items]
    weights = torch.tensor(residuals / (click_counts + SHRINKAGE), dtype=torch.float32)
    offsets.index_add_(0, torch.from_numpy(items), weights[:, None] * (vectors - mean))
    covariance = (reference - mean).T @ (reference - mean) / len(reference)
    ridge = covariance.trace() / len(mean) + reference.square().mean() / len(reference) + 1e-6
    return torch.linalg.solve(covariance + ridge * torch.eye(len(mean), dtype=torch.float32), offsets.T).T
