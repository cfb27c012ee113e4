"""Assigning new interactions to stages, so that the number of stages stays bounded over any number of updates."""

import numpy as np
from numpy.typing import NDArray

from recbole_pd.causal.stages import cut_stages
from recbole_pd.data.rows import Rows, StagedRows

BASE_STAGE_COUNT = 36
MIN_BATCHES_IN_WINDOW = 9


def get_window_stage_count(data: StagedRows) -> int:
    """Return the number of latest stages that updates train on, which is at least twice as many as `fit` had."""
    return 2 * max(BASE_STAGE_COUNT, data.initial_stage_count or data.stage_count)


def find_window(data: StagedRows) -> tuple[NDArray, int]:
    """Return the indices of the interactions in the window, and its first stage."""
    first_stage = max(0, data.stage_count - get_window_stage_count(data))
    return np.flatnonzero(data.stage >= first_stage), first_stage


def append_rows(data: StagedRows, new_rows: Rows, n_users: int) -> StagedRows:
    """Return `data` followed by `new_rows`, each in the stage of its time.

    The last stage is split once it outgrows the window's mean size. Stages that leave the window are merged.
    """
    window, first_stage = find_window(data)
    start_times = np.full(data.stage_count - first_stage, np.inf)
    np.minimum.at(start_times, data.stage[window] - first_stage, data.rows.time[window])
    new_stages = first_stage + np.searchsorted(np.maximum.accumulate(start_times)[1:], new_rows.time, side="right")
    rows, stage = data.rows + new_rows, np.concatenate([data.stage, new_stages], dtype=np.int32)
    window_stage_count, stage_count = get_window_stage_count(data), data.stage_count
    if stage_count > 1:
        last = np.flatnonzero(stage == stage_count - 1)
        max_count = window_stage_count * max(1 / MIN_BATCHES_IN_WINDOW, len(last) / len(rows) / 2)
        split_count = np.clip(len(last) * len(start_times) / len(window), 1, max_count)
        stage[last] += cut_stages(rows.time[last], round(split_count), "count")
        stage = _merge_old_stages(stage, window_stage_count)
    return StagedRows(rows, stage, n_users, data.n_items, None, data.initial_stage_count or stage_count)


def _merge_old_stages(stage: NDArray, window_stage_count: int) -> NDArray:
    """Merge the smallest adjacent stages before the window, until they are half as many as the window has."""
    sizes = np.bincount(stage)
    offsets, starts = np.r_[0, sizes.cumsum()], np.arange(max(0, len(sizes) - window_stage_count) + 1)
    is_merged = np.zeros(len(sizes), dtype=bool)
    while len(starts) - 1 > window_stage_count // 2:
        index = (offsets[starts[2:]] - offsets[starts[:-2]]).argmin() + 1
        is_merged[starts[index]], starts = True, np.delete(starts, index)
    return ((~is_merged).cumsum(dtype=np.int32) - 1)[stage] if is_merged.any() else stage
