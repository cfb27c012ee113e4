"""Pairwise losses as formulas of two dot products. Torch runs them on tensors, and the fast path compiles them."""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F

type Formula = Callable[[Any, Any, Any, Any], Any]
"""A row's loss, from the dot products of its positive and its negative, and what popularity does to each."""


def bpr(positive: Any, negative: Any, _positive_effect: Any, _negative_effect: Any) -> Any:
    """−log σ(s⁺ − s⁻)"""
    return F.softplus(negative - positive)


def conditioned(positive: Any, negative: Any, positive_effect: Any, negative_effect: Any) -> Any:
    """The paper's: BPR on (ELU(u·v) + 1) · m^γ."""
    return bpr((F.elu(positive) + 1) * positive_effect, (F.elu(negative) + 1) * negative_effect, 1, 1)
