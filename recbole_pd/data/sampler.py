"""The popularity-aware sampler. It knows training rows only, and reads each negative at its positive's stage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.data.batches import Batch
from recbole_pd.data.itemlists import stable_order
from recbole_pd.data.negatives import Negatives, uniform
from recbole_pd.data.rows import StagedRows
from recbole_pd.errors import InputError
from recbole_pd.settings import Sampling

ROWS_DRAWN_TOGETHER = 1 << 15
NEIGHBOURS = 8  # Stored rows that are shuffled as one.
TEAM = 128  # Runs that share a set of negatives. Accuracy follows the number of sets more than their size.


@dataclass(eq=False)
class PopularitySampler:
    """Draws an epoch's batches, as a function of the seed and the epoch's number alone.

    Each row gets `negatives` of its own. With `share`, a batch comes from one stage, in runs that share theirs.
    """

    data: StagedRows
    settings: Sampling
    batch_size: int
    negatives: int
    seed: int
    device: torch.device
    smoothing: float = 0.0
    share: bool = False
    only: NDArray | None = None  # [row] Whether to draw it. Unset, all are drawn.

    def __post_init__(self) -> None:
        rows, n_items = self.data.rows, self.data.n_items
        self.source = Negatives(self.data.counts, self.settings, self.device, self.smoothing)
        if self.share:  # As in the timelines, so that no row of a run is in the history before it.
            order = stable_order(self.data.timelines(self.seed)[1])
        else:
            order = np.random.default_rng(self.seed).permutation(np.arange(len(rows), dtype=np.int32))
        if self.only is not None:
            order = order[self.only[order]]
        if self.negatives:
            seen = rows.sets(self.data.n_users, n_items)
            self._seen = seen.to(self.device)
            order = order[(seen.sizes() < n_items - 1).numpy()[rows.user][order]]
            if not len(order):
                raise InputError("Every user has every item, so no negative can be drawn. Use more items.")
        packed = np.stack([np.arange(len(rows)), rows.user, self.data.stage, rows.item], axis=1, dtype=np.int32)
        self._rows = torch.from_numpy(packed.take(order, axis=0)).to(self.device)

    def __len__(self) -> int:
        if self.share:
            return int(np.ceil(self.data.counts.sum(axis=1) / self.batch_size).sum())
        return ceil(len(self._rows) / self.batch_size)

    def epoch(self, number: int) -> Iterator[Batch]:
        if self.share:
            yield from self._sharing(number)
            return
        for drawn in self.stretches(number):
            for start in range(0, len(drawn), self.batch_size):
                yield drawn[start : start + self.batch_size]

    def stretches(self, number: int) -> Iterator[Batch]:
        """The rows of an epoch that shares no negatives, as they are drawn: many batches together.

        Even the shuffle waits for the first request, by when `overlapped` has held torch to one thread.
        """
        random = self._random(number)
        order = self._by_chance_of_user(random) if self.settings.rows == "user" else self._shuffled(random)
        for rows in order.split(self.batch_size * ceil(ROWS_DRAWN_TOGETHER / self.batch_size)):
            yield self._batch(rows, random)

    def _random(self, number: int) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(epoch_seed(self.seed, number))

    def _sharing(self, number: int) -> Iterator[Batch]:
        """Runs stay whole, so a batch may be a little over `batch_size`."""
        random = self._random(number)
        firsts, sizes = self._draw_runs(number, random)
        stage = self._rows[firsts, 2]
        groups: list[Tensor] = []
        for runs in stage.argsort(stable=True).split(stage.bincount().tolist()):
            if len(runs):
                groups += runs.tensor_split(min(len(runs), ceil(int(sizes[runs].sum()) / self.batch_size)))
        for n in torch.randperm(len(groups), generator=random, device=self.device).tolist():
            yield self._batch_of_runs(firsts[groups[n]], sizes[groups[n]], random)

    def _draw_runs(self, number: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """The runs' first rows and their sizes, in random order. The cuts between runs move on by a row each epoch."""
        if self.settings.rows == "user":
            return (firsts := self._by_chance_of_user(random)), torch.ones_like(firsts)
        is_first = (self._rows[:, 1:3] != self._rows[:, 1:3].roll(1, 0)).any(dim=1)
        is_first[0] = is_first[number % self.settings.run :: self.settings.run] = True
        firsts = is_first.nonzero()[:, 0].int()
        order = torch.randperm(len(firsts), generator=random, device=self.device, dtype=torch.int32)
        return firsts[order], firsts.diff(append=firsts.new_tensor([len(is_first)]))[order]

    def _batch_of_runs(self, firsts: Tensor, sizes: Tensor, random: torch.Generator) -> Batch:
        run = torch.repeat_interleave(sizes)
        head = (sizes.cumsum(0) - sizes).index_select(0, run)
        batch = self._batch(firsts.index_select(0, run) + torch.arange(len(run), device=self.device) - head, random)
        shared = self.source.shared(int(batch.stages[0]), ceil(len(firsts) / TEAM), random)
        return replace(batch, rows=batch.rows.index_select(0, head), shared=shared)

    def _shuffled(self, random: torch.Generator) -> Tensor:
        """The rows are stored in random order, so shuffling a few together mixes well, and is kinder to the cache."""
        size, few = len(self._rows), max(1, min(NEIGHBOURS, self.batch_size // 256))
        firsts = torch.randperm(size // few, generator=random, device=self.device, dtype=torch.int32) * few
        rest = torch.arange(size - size % few, size, device=self.device, dtype=torch.int32)
        return torch.cat([rest, (firsts[:, None] + torch.arange(few, device=self.device, dtype=torch.int32)).ravel()])

    def _by_chance_of_user(self, random: torch.Generator) -> Tensor:
        by_user, first, sizes = self._by_user
        user = torch.randint(len(first), (len(by_user),), generator=random, device=self.device)
        return by_user[first[user] + (uniform(len(by_user), random) * sizes[user]).long()]

    @cached_property
    def _by_user(self) -> tuple[Tensor, Tensor, Tensor]:
        users = self._rows[:, 1]
        sizes = users.bincount()
        sizes = sizes[sizes > 0]
        return users.argsort(stable=True), sizes.cumsum(0) - sizes, sizes

    def _batch(self, order: Tensor, random: torch.Generator) -> Batch:
        # Seen as one 16-byte number, a row is gathered three times as fast.
        picked = self._rows.view(torch.complex128)[:, 0].index_select(0, order).view(torch.int32).view(-1, 4)
        columns = torch.empty(4 + self.negatives, len(order), dtype=torch.long, device=self.device)
        for n in range(4):
            columns[n] = picked[:, n]
        rows, users, stages = columns[:3]
        for n in range(self.negatives):
            columns[4 + n] = self.source.unseen(self._seen, users, stages, random)
        return Batch(rows, users, stages, columns[3:])


def epoch_seed(seed: int, epoch: int, stream: int = 0) -> int:
    """Unrelated seeds for each epoch, so that a resumed run draws what an unbroken one would."""
    return int(np.random.SeedSequence([seed, epoch, stream]).generate_state(1)[0])
