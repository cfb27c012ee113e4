"""Scores of the form log(match(u, i) · weight(i)). Logs keep the order where the product would round to 0 or 1."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

MATCHES = ("exp", "elu", "sigmoid", "softplus")
GATHER_COST = 40  # Fetching one item's vector takes as long as this many dot products of a matrix product.
SCORES_PER_BLOCK = 1 << 21
FEWEST_USERS = 16  # With fewer in a block, reading the items' vectors takes longer than scoring them.


def users_per_block(n_items: int) -> int:
    """How many users to score against every item at once."""
    return max(FEWEST_USERS, SCORES_PER_BLOCK // n_items)


def log_match(match: int, s: Any, library: Any = torch) -> Any:
    """log match(s) for `MATCHES[match]`: exp(s), ELU(s) + 1, σ(s) or softplus(s). Each rises at a slope of at most 1.

    `s` is a finite tensor, or one float when the top-k kernel compiles this with NumPy for its library.
    """
    if match == 0:
        return s
    positive = s * (s > 0)
    if match == 1:
        return s - positive + library.log1p(positive)
    linear = (s + 20) * (s < -20)  # Down there softplus(s) is exp(s), which would round to 0.
    rest = library.log1p(library.exp(-abs(s - linear)))
    return s - positive - rest if match == 2 else library.log(positive + rest) + linear


def _by_onednn(left: Tensor, right: Tensor) -> Tensor:
    """Twice as fast as MKL on AMD processors, and it rounds alike on any number of threads."""
    # On strided input it can fall back to a kernel that is a thousand times slower.
    return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right.contiguous(), None, "none", [], "")


@cache
def _onednn_works() -> bool:
    """The operator is private to torch, so any release or build may change it or leave it out."""
    sample = torch.arange(15.0, dtype=torch.float32).view(5, 3)
    try:
        return torch.equal(_by_onednn(sample, sample[:2]), sample @ sample[:2].T)
    except AttributeError, RuntimeError, TypeError:
        return False


def _product(left: Tensor, right: Tensor) -> Tensor:
    is_suited = left.dtype == torch.float32 and (len(left) > 4 or len(right) > 8192)
    return _by_onednn(left, right) if is_suited and _onednn_works() else left @ right.T


class _Product(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        return _product(left, right)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        left, right = context.saved_tensors
        return _product(gradient, right.T), _product(left.T, gradient.T).T


def all_dots(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T"""
    return _Product.apply(left, right) if left.is_cpu else left @ right.T


def with_columns(vectors: Tensor, *columns: Tensor | float) -> Tensor:
    """`vectors` widened by [row, 1] columns or constants, which lets a dot product carry biases."""
    ones = vectors.new_ones(len(vectors), 1)
    return torch.cat([vectors, *(ones * column for column in columns)], dim=1)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores user vectors against a catalogue. Items of weight 0 come last, ordered by match among themselves."""

    items: Tensor  # [item, dimension]
    match: str
    log_weight: Tensor  # [item]

    @classmethod
    def of(cls, items: Tensor, match: str, weights: NDArray) -> Scorer:
        return cls(items, match, torch.as_tensor(weights).log().to(items))

    def pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """[pair], for `users` [pair, dimension] and the ids `items` [pair]."""
        return self.among(users, items[:, None])[:, 0]

    def among(self, users: Tensor, items: Tensor) -> Tensor:
        """[user, n], for each user's own ids `items` [user, n]."""
        if items.shape[1] * GATHER_COST > len(self.items):
            return self.of_dots(all_dots(users, self.items).gather(1, items), users, items)
        return self.of_dots(torch.linalg.vecdot(F.embedding(items, self.items), users[:, None]), users, items)

    def matrix(self, users: Tensor) -> Tensor:
        """[user, item]"""
        return self.of_dots(all_dots(users, self.items), users, torch.arange(len(self.items), device=users.device))

    def of_dots(self, dots: Tensor, users: Tensor, items: Tensor) -> Tensor:
        """[user, n] scores from [user, n] dot products with the ids `items`."""
        scores = log_match(MATCHES.index(self.match), dots) + self.finite_weight[items]
        return scores - self.log_weight[items].isinf() * self.drops(users) if self._has_zeros else scores

    def drops(self, users: Tensor) -> Tensor:
        """[user, 1]. A user's log matches differ by at most 2|u||v|, so taking this off puts an item below the rest."""
        return 2 * self._longest * users.norm(dim=1, keepdim=True) + 1

    def probabilities(self, scores: Tensor, items: Tensor) -> Tensor:
        return scores.exp().clamp(max=1) * self.log_weight.take(items).isfinite()

    @cached_property
    def finite_weight(self) -> Tensor:
        """`log_weight`, with the least finite value in the place of −inf."""
        return self.log_weight.clamp(min=self.log_weight.nan_to_num(neginf=0).min())

    @cached_property
    def _longest(self) -> float:
        return float(self.items.norm(dim=1).max())

    @cached_property
    def _has_zeros(self) -> bool:
        return bool(self.log_weight[1:].isinf().any())
