"""How a loss reads parameters. The fast path is fast for those that it reads through a `Lookup`."""

from contextvars import ContextVar

import torch
from torch import Tensor, nn

from recbole_pd.data.batches import Runs
from recbole_pd.ranking.history import Window

RESTORING = ContextVar("restoring", default=False)
"""Whether new tables are about to get saved weights, so that random ones would be wasted."""


def pick(values: Tensor, index: Tensor) -> Tensor:
    """`values.take(index)`, at several times its speed."""
    return values.view(-1).index_select(0, index.reshape(-1)).view(index.shape)


class Table(nn.Embedding):
    """A table of parameters. `penalised` puts the rows read under L2, and `rate` scales the learning rate."""

    def __init__(self, rows: int, width: int, fill: float | None = None, penalised: bool = True, rate: float = 1.0):
        weight = torch.empty(rows, width, dtype=torch.float32)
        if not RESTORING.get():
            weight = nn.init.xavier_normal_(weight) if fill is None else weight.fill_(fill)
        super().__init__(rows, width, _weight=weight)
        self.penalised, self.rate = penalised, rate


def tables_of(model: nn.Module) -> list[Table]:
    return [module for module in model.modules() if isinstance(module, Table)]


class Lookup:
    """Reads tables under plain autograd, and sums the batch's L2 penalty: decay · ½|vector|² for each vector read."""

    def __init__(self, decay: float) -> None:
        self.decay = decay
        self.penalty: Tensor | float = 0.0

    def penalise(self, vectors: Tensor) -> Tensor:
        if self.decay:
            self.penalty = self.penalty + self.decay / 2 * vectors.square().sum()
        return vectors

    def rows(self, table: Table, index: Tensor) -> Tensor:
        """[*index.shape, width]"""
        return self.penalise(table(index)) if table.penalised else table(index)

    def values(self, table: Table, index: Tensor) -> Tensor:
        """[*index.shape], from a table of width 1."""
        return self.rows(table, index)[..., 0]

    def dots(self, user_table: Table, users: Tensor, item_table: Table, items: Tensor) -> Tensor:
        """[n, row], for `users` [row] and `items` [n, row]."""
        return (self.rows(user_table, users) * self.rows(item_table, items)).sum(dim=-1)

    def run_dots(self, vectors: Tensor, runs: Runs, table: Table, items: Tensor) -> Tensor:
        """[row], for `vectors` [run, width] and `items` [row]."""
        return runs.dots(vectors, self.rows(table, items))

    def sums(self, table: Table, window: Window) -> Tensor:
        """[row, width]: the weighted sums of the window's rows of the table. L2 falls on each sum, not on its terms."""
        return self.penalise(window.sum_of(table.weight))
