"""The rows of one training step, with their negatives."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Shared:
    """Sets of negatives. A batch's runs are dealt into as many teams, and each team shares one set."""

    items: Tensor  # [team, negative] Each set is sorted.
    log_q: Tensor  # [team, negative] The log of the chance of being drawn.

    def in_teams(self, values: Tensor) -> Tensor:
        """From [run, ...] to [team, member, ...]. Places that are left over hold 0."""
        if spare := -len(values) % len(self.items):
            values = F.pad(values, (0, 0) * (values.dim() - 1) + (0, spare))
        return values.unflatten(0, (len(self.items), -1))


@dataclass(frozen=True)
class Runs:
    """A run is a few of one user's rows in a stage, which are all predicted from what came before the first of them."""

    firsts: Tensor  # [run] The place of its first row in the batch.
    of_rows: Tensor  # [row] The run that it is in.

    def dots(self, run_vectors: Tensor, row_vectors: Tensor) -> Tensor:
        """[row]: each row's vector times that of its run."""
        return (run_vectors.index_select(0, self.of_rows) * row_vectors).sum(dim=1)


@dataclass(frozen=True)
class Batch:
    rows: Tensor  # [row] Positions among the training rows. The rows of a run all have that of its first.
    users: Tensor  # [row]
    stages: Tensor  # [row]
    items: Tensor  # [1 + negatives, row] The row's own item, then its negatives.
    shared: Shared | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice | Tensor) -> Batch:
        return Batch(self.rows[part], self.users[part], self.stages[part], self.items[:, part], self.shared)

    @cached_property
    def runs(self) -> Runs:
        _, of_rows, sizes = torch.unique_consecutive(self.rows, return_inverse=True, return_counts=True)
        return Runs(sizes.cumsum(0) - sizes, of_rows)
