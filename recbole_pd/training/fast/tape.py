"""The fast path's gradients: autograd runs on what a loss looked up, and the tape carries them back to those rows."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recbole_pd.data.batches import Runs
from recbole_pd.ranking.history import Window
from recbole_pd.ranking.lookup import Lookup, Table
from recbole_pd.runtime import ranks
from recbole_pd.training.fast.kernels import pair_dots


@dataclass(frozen=True)
class Term:
    """A share of a table's gradient: row `rows[n]` gets Σ_k factors[k, n] · source[picks[k, n]], and its L2."""

    table: Table
    rows: Tensor
    factors: Tensor
    source: Tensor
    picks: Tensor
    decay: float
    n_penalised: int = 2**62  # Only the uses before this one get the L2.

    @property
    def reads_table(self) -> bool:
        """Whether `source` is another table, which must not step before this term is used."""
        return isinstance(self.source, nn.Parameter)

    def gathered(self) -> Term:
        """The same gradient, with one pick for each use and a source of its own."""
        if len(self.picks) == 1 and not self.reads_table:
            return self
        sums = (self.factors[..., None] * self.source.detach()[self.picks]).sum(dim=0)
        return Term.of_rows(self.table, self.rows, sums, self.decay)

    @classmethod
    def of_rows(cls, table: Table, rows: Tensor, gradients: Tensor, decay: float) -> Term:
        return cls(
            table, rows, torch.ones(1, len(rows), dtype=torch.float32), gradients, _counting(len(rows), 1), decay
        )

    @classmethod
    def sum_of(cls, terms: list[Term]) -> Term:
        """One term for all that a step has for one table."""
        if len(terms) == 1:
            return terms[0]
        terms = sorted((term.gathered() for term in terms), key=lambda term: -term.decay)
        offsets = accumulate((len(term.source) for term in terms), initial=0)
        return cls(
            terms[0].table,
            torch.cat([term.rows for term in terms]),
            torch.cat([term.factors for term in terms], dim=1),
            torch.cat([term.source for term in terms]),
            torch.cat([term.picks + offset for term, offset in zip(terms, offsets, strict=False)], dim=1),
            terms[0].decay,
            sum(len(term.rows) for term in terms if term.decay),
        )

    def portable(self) -> tuple:
        """What another rank needs of this term. It has its own copy of every table."""
        source = self.source[:0] if self.reads_table else self.source
        return *(values.detach().numpy() for values in (self.rows, self.factors, source, self.picks)), self.decay

    def mean_of(self, shares: tuple[tuple, ...]) -> Term:
        """The mean of every rank's `portable` share of this term."""
        rows, factors, sources, picks, decays = zip(*shares, strict=True)
        offsets = accumulate(map(len, sources), initial=0)
        return replace(
            self,
            rows=_joined(rows),
            factors=_joined(factors, axis=1) / len(shares),
            source=self.source if self.reads_table else _joined(sources),
            picks=_joined([own + offset for own, offset in zip(picks, offsets, strict=False)], axis=1),
            decay=sum(decays) / len(shares) ** 2,
        )


def _joined(arrays: Any, axis: int = 0) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays, axis))


@lru_cache(8)
def _counting(size: int, runs: int) -> Tensor:
    """[1, n]: `runs` runs of 0 to size − 1."""
    return torch.arange(size).repeat(1, runs)


class Tape(Lookup):
    """Reads tables outside autograd, and remembers how to carry each result's gradient back to their rows."""

    def __init__(self, decay: float) -> None:
        super().__init__(decay)
        self.reads: list[tuple[Tensor, Any]] = []

    def terms(self) -> list[Term]:
        """The gradient after `backward`, as a mean over the ranks, which exchange only what their batches read."""
        reached = [(result.grad, carry) for result, carry in self.reads if result.grad is not None]
        terms = [term for gradient, carry in reached for term in carry(gradient.contiguous())]
        self.reads.clear()  # They refer back to the tape, so would keep whole tables alive until a garbage collection.
        if ranks.world()[1] == 1:
            return terms
        shares = zip(*ranks.from_all([term.portable() for term in terms]), strict=True)
        return [term.mean_of(each) for term, each in zip(terms, shares, strict=True)]

    def _record(self, result: Tensor, carry: Any) -> Tensor:
        result.requires_grad_().retain_grad()
        self.reads.append((result, carry))
        return result

    def _decay_of(self, table: Table) -> float:
        return self.decay * table.penalised

    def rows(self, table: Table, index: Tensor) -> Tensor:
        rows = index.reshape(-1)

        def carry(gradient: Tensor) -> list[Term]:
            return [Term.of_rows(table, rows, gradient.view(len(rows), -1), self._decay_of(table))]

        return self._record(table.weight.detach().index_select(0, rows).view(*index.shape, -1), carry)

    def dots(self, user_table: Table, users: Tensor, item_table: Table, items: Tensor) -> Tensor:
        items = items.contiguous()
        picked = user_table.weight.detach().index_select(0, users)

        def carry(gradient: Tensor) -> list[Term]:
            owners = _counting(len(users), len(items))
            return [
                Term(user_table, users, gradient, item_table.weight, items, self._decay_of(user_table)),
                Term(item_table, items.view(-1), gradient.view(1, -1), picked, owners, self._decay_of(item_table)),
            ]

        return self._record(_dots_with(picked, _counting(len(users), 1)[0], item_table.weight, items), carry)

    def run_dots(self, vectors: Tensor, runs: Runs, table: Table, items: Tensor) -> Tensor:
        def carry(gradient: Tensor) -> list[Term]:
            return [Term(table, items, gradient[None], vectors.detach(), runs.of_rows[None], self._decay_of(table))]

        return self._record(_RunDots.apply(vectors.contiguous(), runs, table.weight.detach(), items), carry)

    def sums(self, table: Table, window: Window) -> Tensor:
        sums = window.sum_of(table.weight.detach())

        def carry(gradient: Tensor) -> list[Term]:
            with_l2 = gradient.add(sums.detach(), alpha=self.decay)
            return [Term(table, window.items, window.weights[None], with_l2, window.owners[None], 0.0)]

        return self._record(sums, carry)


class _RunDots(torch.autograd.Function):
    """`Lookup.run_dots` with the table read in place. Only the runs' vectors get their gradient from here."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, runs: Runs, table: Tensor, items: Tensor) -> Tensor:
        context.reads = runs, table, items
        return _dots_with(vectors, runs.of_rows, table, items[None])[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        runs, table, items = context.reads
        return Window(runs.of_rows, runs.firsts, items, gradient).sum_of(table), None, None, None


def _dots_with(vectors: Tensor, owners: Tensor, table: Tensor, items: Tensor) -> Tensor:
    if vectors.shape[1] != table.shape[1] or vectors.dtype != table.dtype:  # The kernel would read past them.
        raise ValueError(f"Users' vectors must be as items' are, {table.shape[1]} of {table.dtype}.")
    dots = torch.empty(items.shape, dtype=torch.float32)
    pair_dots(table.shape[1])(vectors, owners, table, items, dots)
    return dots
