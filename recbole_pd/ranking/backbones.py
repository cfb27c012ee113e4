"""Backbones: where the user and item vectors come from."""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from recbole_pd.data.batches import Batch, Shared
from recbole_pd.data.itemlists import ItemLists
from recbole_pd.data.rows import StagedRows
from recbole_pd.ranking.history import Window, latest_sum, window
from recbole_pd.ranking.lookup import RESTORING, Lookup, Table


class MF(nn.Module):
    """A free vector for each user and item."""

    sparse = True
    """Whether a batch's gradient touches only the rows it looks up, as the fast path needs."""

    reads_history = False
    """Whether `user_vectors` needs the timelines."""

    def __init__(self, data: StagedRows, settings: Any, seed: int, device: torch.device) -> None:
        super().__init__()
        self.settings = settings
        self.user_embedding = Table(data.n_users, settings.embedding_size)
        self.item_embedding = Table(data.n_items, settings.embedding_size)

    @classmethod
    def restored(cls, data: Any, settings: Any, seed: int, weights: dict[str, Tensor]) -> MF:
        """A backbone that takes over these weights, without copying them."""
        before = RESTORING.set(True)
        try:
            backbone = cls(data, settings, seed, torch.device("cpu"))
        finally:
            RESTORING.reset(before)
        backbone.load_state_dict(weights, assign=True)
        return backbone.eval()

    @staticmethod
    def of(users: Tensor, items: Tensor) -> MF:
        """The backbone whose vectors are these."""
        sizes = SimpleNamespace(n_users=len(users), n_items=len(items))
        weights = {"user_embedding.weight": users, "item_embedding.weight": items}
        return MF.restored(sizes, SimpleNamespace(embedding_size=items.shape[1]), 0, weights)

    def encode(self, batch: Batch, items: Tensor, lookup: Lookup, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """The vectors of the batch's users and of `items`, in training."""
        return self.encode_users(batch, lookup, random), lookup.rows(self.item_embedding, items)

    def encode_users(self, batch: Batch, lookup: Lookup, random: torch.Generator) -> Tensor:
        """A backbone that changes only this half of `encode` trains faster."""
        return lookup.rows(self.user_embedding, batch.users)

    def dots(self, batch: Batch, lookup: Lookup, random: torch.Generator) -> Tensor:
        """u·v for the batch's items: [1 + negatives, row]."""
        if type(self).encode is MF.encode and type(self).encode_users is MF.encode_users:
            return lookup.dots(self.user_embedding, batch.users, self.item_embedding, batch.items)
        users, items = self.encode(batch, batch.items, lookup, random)
        return (users * items).sum(dim=-1)

    def shared_dots(
        self, batch: Batch, shared: Shared, lookup: Lookup, random: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """u·v for each row's own item [row], and for the items that its run shares [team, member, negative]."""
        runs, own = batch.runs, batch.items[0]
        if type(self).encode is MF.encode:
            users, others = self.encode(batch[runs.firsts], shared.items, lookup, random)
            own_dots = lookup.run_dots(users, runs, self.item_embedding, own)
        else:
            users, items = self.encode(batch[runs.firsts], torch.cat([own, shared.items.ravel()]), lookup, random)
            own_dots, others = runs.dots(users, items[: len(own)]), items[len(own) :].unflatten(0, shared.items.shape)
        return own_dots, _TeamDots.apply(shared.in_teams(users), others)

    def vectors(self) -> tuple[Tensor, Tensor]:
        """All users' and all items' vectors as training left them, for ranking."""
        return self.user_embedding.weight, self.item_embedding.weight

    def user_vectors(self, own: Tensor, users: Tensor, items: Tensor, timelines: ItemLists | None) -> Tensor:
        """The vectors that these users rank with, given their `own` rows of `vectors` and all `items`' rows."""
        return own


class _TeamDots(torch.autograd.Function):
    """`users @ items.mT`. Autograd would hand back the items' gradient transposed, which is slow to copy."""

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(context: Any, users: Tensor, items: Tensor) -> Tensor:
        context.save_for_backward(users, items)
        return users @ items.mT

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        users, items = context.saved_tensors
        return gradient.to(items) @ items, gradient.to(users).mT @ users


class LightGCN(MF):
    """The mean of each vector's first `n_layers` smoothings over the click graph (He et al., SIGIR 2020)."""

    sparse = False

    def __init__(self, data: StagedRows, settings: Any, seed: int, device: torch.device) -> None:
        super().__init__(data, settings, seed, device)
        users, items = data.rows.clicks().sets(data.n_users, data.n_items).pairs(torch.arange(data.n_users))
        self.graph = _Graph(
            users.to(device), (items + data.n_users).to(device), data.n_users + data.n_items, settings.n_layers
        )

    def encode(self, batch: Batch, items: Tensor, lookup: Lookup, random: torch.Generator) -> tuple[Tensor, Tensor]:
        super().encode(batch, items, lookup, random)  # L2 falls on the free vectors.
        ids = torch.cat([batch.users, items.ravel() + self.user_embedding.num_embeddings])
        users, others = nn.functional.embedding(ids, self._smoothed()).split([len(batch), items.numel()])
        return users, others.view(*items.shape, -1)

    def vectors(self) -> tuple[Tensor, Tensor]:
        users, items = self._smoothed().tensor_split([self.user_embedding.num_embeddings])
        return users, items

    def _smoothed(self) -> Tensor:
        return _Smooth.apply(self.graph, torch.cat(super().vectors()))


class _Graph:
    """The normalised matrix A of the edges between `first[n]` and `second[n]`. Copies of a model share it."""

    def __init__(self, first: Tensor, second: Tensor, size: int, n_layers: int) -> None:
        owners, order = torch.cat([first, second]).sort(stable=True)
        neighbours, degrees = torch.cat([second, first])[order], owners.bincount(minlength=size)
        weights = (degrees[owners] * degrees[neighbours]).float().rsqrt()
        self.rows, self.n_layers = Window(owners, degrees.cumsum(0) - degrees, neighbours, weights), n_layers

    def __deepcopy__(self, memo: dict) -> _Graph:
        return self

    def smooth(self, x: Tensor) -> Tensor:
        """The mean of x, Ax, A²x and so on, by Horner's rule."""
        total = x
        for _ in range(self.n_layers):
            total = self.rows.sum_of(total).add_(x)
        return total / (self.n_layers + 1)


class _Smooth(torch.autograd.Function):
    """Smoothing is linear and symmetric, so it is its own gradient."""

    @staticmethod
    def forward(context: Any, graph: _Graph, vectors: Tensor) -> Tensor:
        context.graph = graph
        return graph.smooth(vectors)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, context.graph.smooth(gradient)


class History(MF):
    """A weighted sum of the vectors of the user's latest earlier items, plus a little of a vector of their own.

    A new user has no vector of their own, but needs no training for the rest.
    """

    reads_history = True

    def __init__(self, data: StagedRows, settings: Any, seed: int, device: torch.device) -> None:
        super().__init__(data, settings, seed, device)
        self.past = _TrainingPast(data, seed, device)

    def encode_users(self, batch: Batch, lookup: Lookup, random: torch.Generator) -> Tensor:
        own = super().encode_users(batch, lookup, random)
        (timelines, ends), settings = self.past.timelines, self.settings
        earlier = window(
            timelines, batch.users, ends[batch.rows], settings.history_length, settings.history_dropout, random
        )
        return lookup.sums(self.item_embedding, earlier).add(own, alpha=settings.own_vector_weight)

    def user_vectors(self, own: Tensor, users: Tensor, items: Tensor, timelines: ItemLists | None) -> Tensor:
        assert timelines is not None
        history = latest_sum(timelines, users, items, self.settings.history_length)
        return history.add_(own, alpha=self.settings.own_vector_weight)


class _TrainingPast:
    """Sorted only if training asks for it, and shared by copies of the backbone."""

    def __init__(self, data: StagedRows, seed: int, device: torch.device) -> None:
        self.data, self.seed, self.device = data, seed, device

    @cached_property
    def timelines(self) -> tuple[ItemLists, Tensor]:
        """The timelines, and for each row, where the clicks before it end."""
        timelines, ends = self.data.timelines(self.seed)
        return timelines.to(self.device), torch.from_numpy(ends).to(self.device)

    def __deepcopy__(self, memo: dict) -> _TrainingPast:
        return self


BACKBONES: dict[str, type[MF]] = {"MF": MF, "LightGCN": LightGCN, "History": History}


def name_of(backbone: MF) -> str:
    return next(name for name, kind in BACKBONES.items() if kind is type(backbone))
