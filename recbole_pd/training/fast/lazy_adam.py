"""The fast path's optimiser, which updates only the rows that a batch reads."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import nn

from recbole_pd.data.batches import Batch
from recbole_pd.data.sampler import PopularitySampler
from recbole_pd.ranking.lookup import Table, tables_of
from recbole_pd.runtime.overlap import overlapped
from recbole_pd.training.fast.kernels import descend
from recbole_pd.training.fast.pairs import pair_steps
from recbole_pd.training.fast.tape import Tape, Term


class LazyAdam:
    """Adam's step sizes at the cost of the rows that a batch touches.

    Between two batches that touch a row, dense Adam only fades its second moment and pays out its momentum. Here the
    fading is caught up at the next touch, and the whole payout is made at once, so a learning rate means what it does
    for Adam. One second moment serves a whole row.
    """

    epsilon = 1e-8
    fading = 0.999 ** torch.arange(20_000, dtype=torch.float64)  # β^n, until it no longer matters.

    def __init__(self, model: nn.Module, learning_rate: float) -> None:
        self.param_groups, self.clock = [{"lr": learning_rate, "rate": 1.0}], 0
        self.moments = {table: torch.zeros(table.num_embeddings, 2, dtype=torch.float64) for table in tables_of(model)}

    def lookup(self, decay: float) -> Tape:
        """The lookup for the next step's loss."""
        self.tape = Tape(decay)
        return self.tape

    def zero_grad(self) -> None:
        for table in self.moments:
            table.weight.grad = None

    def step(self) -> None:
        """Each table steps once, on the sum of its gradient."""
        self.clock += 1
        by_table: dict[Table, list[Term]] = {}
        for term in [*self.tape.terms(), *self._outside_terms()]:
            by_table.setdefault(term.table, []).append(term)
        sums = [Term.sum_of(terms) for terms in by_table.values()]
        # One term may read a table in place, if it goes first. That spares the plain pairwise loss a copy.
        first = next((term for term in sums if term.reads_table and term.source is not term.table.weight), None)
        others = [term.gathered() if term.reads_table else term for term in sums if term is not first]
        for term in [first, *others] if first else others:
            self._descend(term)

    def step_through(self, model: Any, sampler: PopularitySampler, epoch: int) -> Iterator[tuple[int, float]]:
        """An epoch of a model that keeps to its `formula`. It yields numbers of batches done, with their loss."""
        users, items = model.backbone.user_embedding, model.backbone.item_embedding
        steps = pair_steps(users.embedding_dim, model.formula)

        def work(part: tuple[Batch, torch.Tensor]) -> tuple[int, float]:
            (rows, factors), total = part, np.zeros(1)
            steps(
                *(users.weight, self.moments[users], items.weight, self.moments[items]),
                *(rows.users, rows.items, factors, sampler.batch_size, model.settings.reg_weight),
                *(self.param_groups[0]["lr"], self.clock, self.fading, self.epsilon, total),
            )
            self.clock += (n_batches := ceil(len(rows) / sampler.batch_size))
            return n_batches, total[0]

        return overlapped(work, ((rows, model.pair_factors(rows)) for rows in sampler.stretches(epoch)))

    def _outside_terms(self) -> Iterator[Term]:
        """The gradients that autograd left on tables which the loss read without the lookup."""
        for table in self.moments:
            if (gradient := table.weight.grad) is not None and len(rows := gradient.any(dim=1).nonzero()[:, 0]):
                yield Term.of_rows(table, rows, gradient[rows], 0.0)

    def _descend(self, term: Term) -> None:
        table, shift = term.table, len(term.rows).bit_length()
        small = table.num_embeddings << shift < 2**32  # Then the sort takes half the time.
        uses: Any = term.rows.numpy().astype(np.uint32 if small else np.int64)
        uses <<= shift
        uses |= np.arange(len(uses), dtype=uses.dtype)
        uses.sort()
        gradient = uses, shift, term.factors, term.source, term.picks, float(term.decay), term.n_penalised
        schedule = self.param_groups[0]["lr"] * table.rate, self.clock, self.fading, self.epsilon
        descend(table.embedding_dim)(table.weight, self.moments[table], *gradient, *schedule)

    @property
    def state(self) -> dict[torch.Tensor, dict[str, Any]]:
        """As torch's optimisers give it."""
        return {table.weight: {"step": self.clock, "moments": moments} for table, moments in self.moments.items()}

    def go_on_from(self, parameter: torch.Tensor, state: dict[str, torch.Tensor]) -> None:
        """Take up one parameter's entry of `state`."""
        self.state[parameter]["moments"][:], self.clock = state["moments"], int(state["step"].item())

    def state_dict(self) -> dict[str, Any]:
        return {"clock": self.clock, "moments": list(self.moments.values())}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.clock, self.moments = state["clock"], dict(zip(self.moments, state["moments"], strict=True))
