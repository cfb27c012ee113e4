"""Detecting timestamps that lie far ahead of the rest of a log, such as those with a mistyped year."""

import numpy as np
from numpy.typing import NDArray

MIN_PRECEDING_COUNT = 100  # Fewer timestamps do not show which gaps are normal.
MIN_OUTLIER_LIMIT, OUTLIER_FRACTION = 10, 0.001


def find_time_limit(
    sorted_times: NDArray, earliest_limit: float, span_fraction: float = 0.1, gap_factor: float = 10
) -> float:
    """Return the first timestamp, from `earliest_limit` on, that is followed by an abnormal gap, or else infinity.

    A gap is abnormal if it is longer than the span of the preceding `span_fraction` of the timestamps, and `gap_factor`
    times as long as any gap among the preceding half. That exempts nights, weekends and coarse timestamps.
    """
    start = max(int(np.searchsorted(sorted_times, earliest_limit)), MIN_PRECEDING_COUNT)
    indices = np.arange(start, len(sorted_times) - 1)
    gaps = np.diff(sorted_times[start:])
    for index in indices[gaps > sorted_times[indices] - sorted_times[(indices * (1 - span_fraction)).astype(int)]]:
        if gaps[index - start] > gap_factor * np.diff(sorted_times[index // 2 : index + 1]).max() > 0:
            return float(sorted_times[index])
    return np.inf


def is_outlier_count(count: int, total_count: int) -> bool:
    """Whether `count` timestamps after an abnormal gap are too few to show that the service resumed after a pause."""
    return count <= max(MIN_OUTLIER_LIMIT, OUTLIER_FRACTION * total_count)
