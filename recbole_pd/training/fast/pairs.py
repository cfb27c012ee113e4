"""Many steps of a pairwise loss in one compiled call. It runs on one thread, so its result is always the same."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from recbole_pd.models.formulas import Formula, bpr, conditioned
from recbole_pd.runtime.compiled import kernel
from recbole_pd.training.fast.complex_steps import FAST, H, elu, softplus  # noqa: F401  An edit there must recompile.
from recbole_pd.training.fast.kernels import fetch_row, step_row, step_terms
from recbole_pd.training.fast.vectors import dot, load, plus, scaled

GROUP = 16  # Rows whose gradients are worked out together. Two such groups fit in the fastest cache.

for _formula in (bpr, conditioned):
    register_jitable(inline="always", **FAST)(_formula)


@cache
def pair_steps(width: int, formula: Formula) -> Callable[..., None]:
    """Each row moves its user and its two items at once. `batch_size` rows make one tick of the optimiser's clock.

    `factors` [3, row] holds the two items' effects and the row's weight. The batches' mean losses are added to `total`.
    """

    def run(
        user_table: NDArray,
        user_moments: NDArray,
        item_table: NDArray,
        item_moments: NDArray,
        users: NDArray,
        items: NDArray,
        factors: NDArray,
        batch_size: int,
        penalty: float,
        rate: float,
        clock: int,
        fading: NDArray,
        epsilon: float,
        total: NDArray,
    ) -> None:
        last, held = len(users) - 1, np.empty((5, GROUP), np.float32)
        for start in range(0, len(users), batch_size):
            end, clock = min(start + batch_size, len(users)), clock + 1
            terms, decay = step_terms(width, rate, clock, fading, epsilon), np.float32(penalty / (end - start))
            for first in range(start, end, GROUP):
                size = min(GROUP, end - first)
                for n in range(size):
                    row = np.uint32(first + n)
                    user = load(user_table, users[row], width)
                    for side in range(2):
                        held[side, n] = dot(user, load(item_table, items[side, row], width))
                    for factor in range(3):
                        held[2 + factor, n] = factors[factor, row]
                total[0] += _to_slopes(formula, held, size, 1 / (end - start))
                for n in range(size):
                    row, coming = np.uint32(first + n), np.uint32(min(first + n + GROUP, last))
                    fetch_row(user_table, user_moments, users[coming], width)
                    user = load(user_table, users[row], width)
                    gradient = scaled(decay, user)
                    for side in range(2):
                        fetch_row(item_table, item_moments, items[side, coming], width)
                        item = load(item_table, items[side, row], width)
                        gradient = plus(gradient, held[side, n], item)
                        own = plus(scaled(decay, item), held[side, n], user)
                        step_row(item_table, item_moments, items[side, row], item, own, fading, terms)
                    step_row(user_table, user_moments, users[row], user, gradient, fading, terms)

    return kernel(run)


@njit(**FAST)
def _to_slopes(formula: Formula, held: NDArray, size: int, share: float) -> float:
    """Replace the two dot products in `held` [2 + factor, row] by the loss's slopes in them. Returns the loss."""
    total = 0.0
    for n in range(size):
        positive, negative, weight = np.float64(held[0, n]), np.float64(held[1, n]), held[4, n] * share
        by_positive = formula(complex(positive, H), complex(negative), held[2, n], held[3, n])
        by_negative = formula(complex(positive), complex(negative, H), held[2, n], held[3, n])
        held[0, n], held[1, n] = weight / H * by_positive.imag, weight / H * by_negative.imag
        total += weight * by_positive.real
    return total
