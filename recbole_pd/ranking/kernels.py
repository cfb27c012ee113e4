"""The CPU kernel that keeps each user's best items as tiles of dot products go by."""

import numpy as np
from numba import prange
from numba.extending import register_jitable
from numpy.typing import NDArray

from recbole_pd.ranking.scoring import log_match
from recbole_pd.runtime.compiled import kernel

register_jitable(log_match)

CHUNK = 64
LOWEST = np.float32(-1e38)
"""The score of an empty place. A dot product at or below it is never taken."""


@kernel
def keep_best(
    dots: NDArray,
    start: int,
    users: NDArray,
    match: int,
    weights: NDArray,
    last: int,
    drops: NDArray,
    hidden_starts: NDArray,
    hidden: NDArray,
    scores: NDArray,
    places: NDArray,
) -> None:
    """Offer the items at places `start` and up to the heaps `scores[user]` and `places[user]`, for each of `users`.

    A score is log_match(dot) + weights[place], less drops[user] from place `last` on. `weights` must not rise, so a
    dot product that failed to enter a heap rules out all later ones that are no larger.
    """
    width, k = dots.shape[1], scores.shape[1]
    for n in prange(len(users)):
        user = users[n]
        row, heap, heap_places = dots[n], scores[user], places[user]
        for place in hidden[hidden_starts[user] : hidden_starts[user + 1]]:
            if start <= place < start + width:
                row[place - start] = LOWEST
        failed = LOWEST
        for first in range(0, width, CHUNK):
            chunk = row[first : first + CHUNK]
            above = np.int32(0)
            for j in range(len(chunk)):
                above |= np.int32(chunk[j] > failed)
            for j in range(len(chunk) if above else 0):
                if chunk[j] <= failed:
                    continue
                place = start + first + j
                score = np.float32(log_match(match, chunk[j], np) + weights[place] - drops[user] * (place >= last))
                if score <= heap[0]:
                    failed = chunk[j]
                    continue
                hole, child = np.uint64(0), np.uint64(1)
                while child < k:
                    child += np.uint64(heap[min(child + np.uint64(1), np.uint64(k - 1))] < heap[child])
                    if heap[child] >= score:
                        break
                    heap[hole], heap_places[hole] = heap[child], heap_places[child]
                    hole, child = child, child + child + np.uint64(1)
                heap[hole], heap_places[hole] = score, place
