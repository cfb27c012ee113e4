"""The CPU kernels behind `ItemSets`. A bitmap of hashes rules out most items without a search."""

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from recbole_pd.runtime.compiled import kernel, prefetch

AHEAD = 16
FILTER = 1 << 13


@njit(inline="always")
def _bit(user: int, item: int, bitmap: NDArray) -> tuple:
    """A pair's word in the bitmap, and its bit there."""
    hashed = (np.uint64(user) * np.uint64(0xD1B54A32D192ED03) + np.uint64(item)) * np.uint64(0x9E3779B97F4A7C15)
    word = (hashed >> np.uint64(32)) * np.uint64(len(bitmap)) >> np.uint64(32)
    return word, np.uint8(1) << np.uint8(hashed >> np.uint64(29) & np.uint64(7))


@njit
def _find(ordered: NDArray, value: int) -> int:
    """The place of `value`, or −1."""
    low, size = 0, len(ordered)
    while size > 1:
        half = size // 2
        low += half * (ordered[low + half] <= value)
        size -= half
    return low if size and ordered[low] == value else -1


@kernel
def mark_pairs(starts: NDArray, members: NDArray, bitmap: NDArray) -> None:
    for user in range(len(starts) - 1):
        for place in range(starts[user], starts[user + 1]):
            word, bit = _bit(user, members[place], bitmap)
            bitmap[word] |= bit


@kernel
def find_pairs(
    starts: NDArray, members: NDArray, bitmap: NDArray, users: NDArray, items: NDArray, found: NDArray
) -> None:
    last = len(users) - 1
    for n in prange(len(users)):
        coming = min(np.int64(n) + AHEAD, last)
        prefetch(bitmap, _bit(users[coming], items[coming], bitmap)[0])
        word, bit = _bit(users[n], items[n], bitmap)
        found[n] = False
        if bitmap[word] & bit:
            found[n] = _find(members[starts[users[n]] : starts[users[n] + 1]], items[n]) >= 0


@kernel
def hide_own(starts: NDArray, members: NDArray, users: NDArray, sets: NDArray, scores: NDArray) -> None:
    """Walks whichever is cheaper, the user's items or their team's set, so that no user is slow for having many."""
    for team in prange(len(sets)):
        items = sets[team]
        guesses = np.full(FILTER, -1, dtype=np.int32)  # By an id's low bits, the place of one of `items` that has them.
        for place in range(len(items)):
            guesses[items[place] & FILTER - 1] = place
        for n, user in enumerate(users[team]):
            own = members[starts[user] : starts[user + 1]]
            if len(own) > 16 * len(items):
                for place in range(len(items)):
                    if _find(own, items[place]) >= 0:
                        scores[team, n, place] = -np.inf
            else:
                for item in own:
                    guess = guesses[np.uint32(item & FILTER - 1)]
                    if guess >= 0:
                        found = guess if items[np.uint32(guess)] == item else _find(items, item)
                        if found >= 0:
                            scores[team, n, np.uint32(found)] = -np.inf
