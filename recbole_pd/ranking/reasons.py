"""Why an item is in a user's list."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.history import window

LATEST = 100  # The items looked at, under a backbone that has no history of its own.
NUMBERS_AT_ONCE = 1 << 22


def reasons(
    fitted: Fitted, users: Tensor, lists: Tensor, rank_by_weight: Callable[[int], tuple[Tensor, Tensor]]
) -> Tensor:
    """[user, k]: the user's own item that adds most to each score, or 0 where popularity decided.

    That is where none adds anything, or where the weights alone would also have put the item in the list.
    `rank_by_weight(k)` returns the scores and items [user, k] of the ranking by weight alone.
    """
    assert fitted.timelines is not None
    width = getattr(fitted.taste.backbone.settings, "history_length", LATEST)
    step = max(1, NUMBERS_AT_ONCE // ((lists.shape[1] + width) * (width + fitted.taste.items.shape[1])))
    blocks = zip(users.split(step), lists.split(step), strict=True)
    because = torch.cat([_strongest(fitted, some, their_lists, width) for some, their_lists in blocks])
    if fitted.imposes_table or fitted.choices["intervention"] != "deconfounded":
        weights, unmatched = fitted.scorer.log_weight, rank_by_weight(lists.shape[1] + 1)[1]
        first_left_out = weights[unmatched[:, -1:]].masked_fill(unmatched[:, -1:] == 0, -torch.inf)
        because[weights[lists] > first_left_out] = 0
    if fitted.repeats:
        is_own = fitted.timelines.of_users(users).holds(torch.arange(len(users))[:, None], lists)
        because = lists.where(is_own, because)
    return because


def _strongest(fitted: Fitted, users: Tensor, lists: Tensor, width: int) -> Tensor:
    assert fitted.timelines is not None
    latest, vectors = window(fitted.timelines, users, fitted.timelines.starts[users + 1], width), fitted.taste.tables[1]
    own, weights = torch.zeros(len(users), width, dtype=torch.long), torch.zeros(len(users), width, dtype=torch.float32)
    cells = latest.owners, torch.arange(len(latest.items)) - latest.firsts[latest.owners]
    own[cells], weights[cells] = latest.items, latest.weights
    most, place = (F.embedding(lists, vectors) @ F.embedding(own, vectors).mT * weights[:, None]).max(dim=2)
    return own.gather(1, place) * (most > 0)
