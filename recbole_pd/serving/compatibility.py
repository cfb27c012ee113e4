"""Checks that a batch of interactions comes from the same source as the log that a model was fitted to."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_pd.data.rows import Rows
from recbole_pd.serving.ids import Ids

MAX_TIME_RATIO = 50  # Below the ratio of any two units of time.
MAX_PADDING, PADDING_SAMPLE_SIZE = 12, 100
MIN_EXPECTED_KNOWN_COUNT, MIN_KNOWN_RATIO = 10, 0.1
MIN_REFERENCE_SIZE = 200


def find_time_mismatch(times: NDArray, last_time: float) -> Iterator[str]:
    """Yield a description if all of `times` are on another scale than the model's `last_time`."""
    if last_time > 0 and not times.min() / MAX_TIME_RATIO <= last_time <= times.max() * MAX_TIME_RATIO:
        yield (
            f"its times are on another scale: they run from {times.min():.12g} to {times.max():.12g}, and the model's "
            f"end at {last_time:.12g} (dates count as seconds since 1970). Check --time and --time-format."
        )


def find_padding_mismatch(role: str, unknown_ids: pd.Series, known_ids: Ids) -> Iterator[str]:
    """Yield a description if most of `unknown_ids` equal one of `known_ids` except for leading zeros."""
    new_ids = unknown_ids.unique()[:PADDING_SAMPLE_SIZE]
    numbers = [id for id in new_ids if id.removesuffix(".0").isdecimal()]
    if 2 * len(numbers) <= len(new_ids):
        return
    digits = [id.removesuffix(".0").lstrip("0") for id in numbers]
    variants = np.array([["0" * count + id for count in range(MAX_PADDING)] for id in digits], dtype=object)
    is_known = known_ids.rows(variants.ravel()).numpy().reshape(variants.shape) > 0
    if 2 * is_known.any(axis=1).sum() > len(new_ids):
        index, count = np.argwhere(is_known)[0]
        yield (
            f"its {role} ids differ from the model's in their leading zeros, such as {numbers[index]!r} for "
            f"{variants[index, count]!r}. Export the ids as text."
        )


def find_id_mismatch(batch: Rows, recent: Rows, id_counts: dict[str, int], allow_new_users: bool) -> Iterator[str]:
    """Yield a description if `batch` has far fewer known ids than the model's `recent` interactions lead one to expect.

    `id_counts` has the number of known ids for "user" and "item". A role in which the log's own ids are mostly new,
    such as items on a news site, is evidence only together with the other role.
    """
    mismatches, is_decisive = [], False
    for role, id_count in id_counts.items():
        indices = np.unique(getattr(batch, role))
        if len(indices) < MIN_EXPECTED_KNOWN_COUNT:
            continue
        known_count, usual_fraction = (indices <= id_count).sum(), _estimate_known_fraction(role, batch, recent)
        expected_count = usual_fraction * len(indices)
        if expected_count >= MIN_EXPECTED_KNOWN_COUNT and known_count < MIN_KNOWN_RATIO * expected_count:
            mismatches.append(
                f"{1 - known_count / len(indices):.0%} of its {len(indices):,} {role} ids are new, against "
                f"{1 - usual_fraction:.0%} in a comparable part of the model's log"
            )
            is_decisive |= usual_fraction > 0.5 and not (role == "user" and allow_new_users)
    if is_decisive or len(mismatches) > 1:
        yield f"{', and '.join(mismatches)}. Check that it is from the same source, and check --user and --item."


def _estimate_known_fraction(role: str, batch: Rows, recent: Rows) -> float:
    """Return the fraction of the latest distinct ids that were known as long before them as `batch` is ahead now."""
    size, last_time = len(recent), recent.time.max()
    count_within_horizon = (recent.time > 2 * last_time - batch.time.max()).sum()
    cutoff = size - min(max(len(batch), count_within_horizon, size // 10), size // 2)
    indices = getattr(recent, role)
    latest = np.unique(indices[max(cutoff, size - max(len(batch), MIN_REFERENCE_SIZE)) :])
    return float(np.isin(latest, indices[:cutoff]).sum() / max(len(latest), 1))
