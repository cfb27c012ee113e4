"""The fast path's CPU kernels. They know nothing of any loss, and give the same result on any number of threads.

Each is compiled once for each width of table.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from recbole_pd.runtime.compiled import kernel, prefetch
from recbole_pd.training.fast.vectors import dot, load, plus, scaled, store

AHEAD = 8
LINE = 16  # Floats in a cache line.
BLOCK = 256


@cache
def pair_dots(width: int) -> Callable[..., None]:
    """dots[n, row] = vectors[owners[row]] · table[items[n, row]]"""

    def run(vectors: NDArray, owners: NDArray, table: NDArray, items: NDArray, dots: NDArray) -> None:
        last = len(owners) - 1
        for row in prange(len(owners)):
            coming, user = min(np.int64(row) + AHEAD, last), load(vectors, owners[row], width)
            for n in range(len(items)):
                for offset in range(0, width, LINE):
                    prefetch(table, items[n, coming] * width + offset)
                dots[n, row] = dot(user, load(table, items[n, row], width))

    return kernel(run)


@njit(inline="always")
def fetch_row(table: NDArray, moments: NDArray, row: int, width: int) -> None:
    prefetch(moments, 2 * row)
    for offset in range(0, width, LINE):
        prefetch(table, row * width + offset)


@njit(inline="always")
def step_terms(width: int, rate: float, clock: int, fading: NDArray, epsilon: float) -> tuple:
    """What `step_row` needs, and all rows of one tick share. `fading[n]` is β^n."""
    bias = np.sqrt(1 - fading[min(clock, len(fading) - 1)])
    return clock, (1 - fading[1]) / width, np.float32(rate * bias), np.float32(epsilon * bias)


@njit(inline="always", error_model="numpy")
def step_row(
    table: NDArray, moments: NDArray, row: int, vector: Any, gradient: Any, fading: NDArray, terms: tuple
) -> None:
    """`moments[row]` holds the running mean square of the row's gradient, and the clock of its last step."""
    clock, fresh, rate, epsilon = terms
    at = np.uint32(row)
    idle = np.uint32(min(clock - np.int64(moments[at, 1]), len(fading) - 1))
    moment = moments[at, 0] * fading[idle] + fresh * dot(gradient, gradient)
    moments[at, 0], moments[at, 1] = moment, clock
    store(table, row, plus(vector, -rate / (np.sqrt(np.float32(moment)) + epsilon), gradient))


@cache
def descend(width: int) -> Callable[..., None]:
    """One step for each row that `uses` names. They are sorted, and each is row · 2^shift + n. A row's gradient is
    the sum over its uses of Σ_k factors[k, n] · source[picks[k, n]], plus decay · row where n < `n_penalised`.
    """

    def run(
        table: NDArray,
        moments: NDArray,
        uses: NDArray,
        shift: int,
        factors: NDArray,
        source: NDArray,
        picks: NDArray,
        decay: float,
        n_penalised: int,
        rate: float,
        clock: int,
        fading: NDArray,
        epsilon: float,
    ) -> None:
        last, low, terms = len(uses) - 1, (1 << shift) - 1, step_terms(width, rate, clock, fading, epsilon)
        for block in prange(last // BLOCK + 1):
            # A row belongs to the block in which its first use lies, so one thread sums it, in a fixed order.
            at, end = np.int64(block) * BLOCK, min((np.int64(block) + 1) * BLOCK, len(uses))
            while 0 < at < end and uses[at] >> shift == uses[at - 1] >> shift:
                at += 1
            while at < end:
                row = np.uint32(uses[np.uint64(at)] >> shift)
                gradient, penalised = scaled(0, load(source, 0, width)), 0
                while at <= last and uses[np.uint64(at)] >> shift == row:
                    n, coming = np.uint32(uses[np.uint64(at)] & low), uses[np.uint64(min(at + AHEAD, last))]
                    if coming >> shift != row:
                        fetch_row(table, moments, np.int64(coming >> shift), width)
                    for k in range(len(picks)):
                        for offset in range(0, width, LINE):
                            prefetch(source, picks[k, np.uint32(coming & low)] * width + offset)
                        gradient = plus(gradient, factors[k, n], load(source, picks[k, n], width))
                    at, penalised = at + 1, penalised + (n < n_penalised)
                vector = load(table, row, width)
                step_row(table, moments, row, vector, plus(gradient, decay * penalised, vector), fading, terms)

    return kernel(run)
