"""Adding a batch of interactions to a model, as the first step of both `update` and `with_history`."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from recbole_pd.data import influence
from recbole_pd.data.rows import Rows
from recbole_pd.data.splits import first_of_each_pair
from recbole_pd.errors import InputError
from recbole_pd.io.logs import Log
from recbole_pd.io.time_gaps import find_time_limit, is_outlier_count
from recbole_pd.serving import compatibility
from recbole_pd.serving.ids import Ids
from recbole_pd.serving.state import State

OUT_OF_ORDER_THRESHOLDS = {"span_fraction": 0.01, "gap_factor": 2}  # Low, as the order of arrival is evidence too.


@dataclass(frozen=True)
class IngestionResult:
    state: State  # Its new items have no vectors yet.
    notes: list[str]  # For the report on the batch.
    late_count: int  # Accepted interactions that are no later than the model's last one.


def ingest_log(state: State, log: Log, force: bool = False, allow_new_users: bool = False) -> IngestionResult:
    """Return `state` with the interactions of `log` that it does not have yet, under the limits that `fit` applies.

    Unless `force` is set, a log whose ids or times do not match the model's raises `InputError`, and times far
    ahead are corrected. With `allow_new_users`, unknown users alone are no mismatch.
    """
    frame = log.rows.sort_values([role for role in ("time", "user", "item", "label") if role in log.rows])
    is_timed = _has_times(state, frame)
    users, items = state.users.including(frame["user"].to_numpy()), state.items.including(frame["item"].to_numpy())
    batch = _encode_frame(state, frame, users, items)
    is_unseen = _find_unseen_pairs(state, batch)
    is_new = _find_new_interactions(state, batch, is_timed) if state.about.keeps_repeats else is_unseen
    notes = _format_counts({"Skipped: {:,} that the model already has.": (~is_new).sum()})
    if not is_new.any():
        return IngestionResult(state, notes, 0)
    frame, batch, is_unseen = frame[is_new], batch[is_new], is_unseen[is_new]

    recent = state.fitted.tally.get_recent_rows()
    is_outlier, is_burst = _find_excess(state, batch, recent)
    is_accepted = ~is_outlier & ~is_burst
    if not force and is_accepted.any():
        _check_compatibility(state, log, frame[is_accepted], batch[is_accepted], recent, is_timed, allow_new_users)
    state, excluded_count = _exclude_users(state, np.unique(batch.user[is_outlier]))
    if is_outlier.any():  # An outlier alone introduces no item.
        items = state.items.including(frame["item"].to_numpy()[is_accepted])
        batch = _encode_frame(state, frame, users, items)
    state = replace(state, users=users, items=items, discarded=state.discarded + batch[is_burst])
    accepted, redated_count = batch[is_accepted], 0
    if is_timed and not force and len(accepted) and len(recent):
        state, accepted, redated_count = _correct_future_times(state, accepted, recent)
    notes += _format_counts(
        {
            f"Not counted: {{:,}} {influence.OUTSIZED}.": is_outlier.sum(),
            "No longer counted: {:,} earlier rows of those users.": excluded_count,
            f"Not counted: {{:,}} {influence.HAMMERED}.": is_burst.sum(),
            "Counted in the order of arrival: {:,} dated far ahead of the others.": redated_count,
        }
    )
    is_late = accepted.time <= state.about.last_time if is_timed else np.zeros(len(accepted), dtype=bool)
    tally = state.fitted.tally.with_items(len(items) + 1).after(accepted[~is_late]).with_late_rows(accepted[is_late])
    fitted = state.fitted.with_interactions(tally, batch[(is_unseen | is_accepted) & (batch.item > 0)], len(users) + 1)
    state = _set_last_time(replace(state, fitted=fitted), accepted.time.max(initial=state.about.last_time or 0.0))
    return IngestionResult(state, notes, int(is_late.sum()))


def record_excluded_rows(state: State, outliers: pd.DataFrame, burst_repeats: pd.DataFrame) -> State:
    """Return `state` with what `fit` kept out of training, so that no update counts it. Outliers keep a history."""
    users = state.users.including(outliers["user"].to_numpy())
    history, discarded = (_encode_frame(state, frame, users, state.items) for frame in (outliers, burst_repeats))
    fitted = state.fitted.with_interactions(state.fitted.tally, history[history.item > 0], len(users) + 1)
    return replace(state, fitted=fitted, users=users, outlier_users=np.unique(history.user), discarded=discarded)


def _format_counts(counts_by_template: dict[str, int]) -> list[str]:
    return [template.format(count) for template, count in counts_by_template.items() if count]


def _has_times(state: State, frame: pd.DataFrame) -> bool:
    return "time" in frame and state.about.last_time is not None


def _encode_frame(state: State, frame: pd.DataFrame, users: Ids, items: Ids) -> Rows:
    """An unknown id gets index 0. Interactions without a time get the model's last time."""
    return Rows(
        users.rows(frame["user"].to_numpy()).numpy(),
        items.rows(frame["item"].to_numpy()).numpy(),
        frame["time"].to_numpy() if _has_times(state, frame) else np.full(len(frame), state.about.last_time or 0.0),
        frame["label"].to_numpy() == 1 if "label" in frame else np.ones(len(frame), dtype=bool),
    )


def _find_unseen_pairs(state: State, batch: Rows) -> NDArray:
    """Return a mask of the interactions that are the first of their user and item, in `batch` and in the histories."""
    users = np.unique(batch.user[(batch.user <= len(state.users)) & (batch.item <= len(state.items))])
    positions, items = (values.numpy() for values in state.timelines.pairs(torch.from_numpy(users)))
    return first_of_each_pair(np.r_[users[positions], batch.user], np.r_[items, batch.item])[len(items) :]


def _find_new_interactions(state: State, batch: Rows, is_timed: bool) -> NDArray:
    """Return a mask of the interactions that the model has not received, by user, item, label and any time."""
    start_time = batch.time.min(initial=np.inf) if is_timed else -np.inf
    parts = (*state.fitted.tally.parts, state.discarded)
    received = Rows.concatenate([rows[rows.time >= start_time] for rows in parts])
    received = received[np.isin(received.user, batch.user)]
    columns = ["user", "item", "clicked", *["time"] * is_timed]
    keys = [pd.MultiIndex.from_arrays([getattr(rows, name) for name in columns]) for rows in (batch, received)]
    return ~keys[0].isin(keys[1])


def _find_excess(state: State, batch: Rows, recent: Rows) -> tuple[NDArray, NDArray]:
    """Return masks of the interactions of outlier users, and of burst repeats.

    The time bucket before `batch` is included, so splitting a burst over several batches does not hide it.
    """
    bucket_size = state.fitted.tally.row_count / influence.STRETCHES
    is_earlier = recent.time < batch.time.min()
    context = recent[is_earlier][-int(np.ceil(bucket_size)) :] + recent[~is_earlier] + batch
    in_batch = np.arange(len(context)) >= len(context) - len(batch)
    counts = np.bincount(batch.user, minlength=len(state.users) + 1)
    counts[: len(state.users) + 1] += np.maximum(  # Histories have only clicks, and `recent` has impressions too.
        state.timelines.sizes().numpy(), np.bincount(recent.user, minlength=len(state.users) + 1)
    )
    is_outlier = influence.flooding(context.user, context.time, counts, bucket_size)[in_batch]
    is_outlier |= np.isin(batch.user, state.outlier_users)
    is_burst = np.zeros(len(batch), dtype=bool)
    if state.about.keeps_repeats and not is_outlier.all():
        is_kept = ~np.isin(context.user, batch.user[is_outlier])
        context, in_batch = context[is_kept], in_batch[is_kept]
        is_excess = influence.hammering(context.user, context.item, context.time, bucket_size, ~in_batch)
        is_burst[~is_outlier] = is_excess[in_batch]
    return is_outlier, is_burst


def _check_compatibility(
    state: State, log: Log, frame: pd.DataFrame, batch: Rows, recent: Rows, is_timed: bool, allow_new_users: bool
) -> None:
    known_ids = {"user": state.users, "item": state.items}
    checks = [
        compatibility.find_padding_mismatch(role, frame[role][getattr(batch, role) > len(ids)], ids)
        for role, ids in known_ids.items()
    ]
    if is_timed:
        checks.append(compatibility.find_time_mismatch(batch.time, state.about.last_time or 0.0))
    if len(recent):
        id_counts = {role: len(ids) for role, ids in known_ids.items()}
        checks.append(compatibility.find_id_mismatch(batch, recent, id_counts, allow_new_users))
    if mismatch := next(chain.from_iterable(checks), None):
        raise InputError(
            f"{log.reading.source} does not match the model: {mismatch} To use it as it is, give --force (in Python, "
            "force=True)."
        )


def _exclude_users(state: State, users: NDArray) -> tuple[State, int]:
    """Mark `users` as outliers and remove their interactions from the counts. Also return how many those are."""
    if not len(users := np.setdiff1d(users, state.outlier_users)):
        return state, 0
    tally = state.fitted.tally
    state = replace(state, outlier_users=np.union1d(state.outlier_users, users))
    if not (removed_count := sum(int(np.isin(rows.user, users).sum()) for rows in tally.parts)):
        return state, 0
    return replace(state, fitted=replace(state.fitted, tally=tally.without_users(users))), removed_count


def _correct_future_times(state: State, batch: Rows, recent: Rows) -> tuple[State, Rows, int]:
    """Move timestamps that are far ahead of the batch's median to where they arrived. Also return how many moved.

    A whole batch after a long gap keeps its timestamps, as the service may have paused. If a later batch continues
    from before the gap instead, the earlier one was misdated, and is moved then.
    """
    present = float(np.median(batch.time))
    if is_outlier_count(len(batch), len(recent)):
        present = min(present, recent.time.max())
    thresholds = OUT_OF_ORDER_THRESHOLDS if present < recent.time.max() else {}
    time_limit = find_time_limit(np.sort(np.r_[recent.time, batch.time], kind="stable"), present, **thresholds)
    misdated = batch[batch.time > time_limit]
    arrival_time = recent.time[recent.time <= time_limit].max(initial=-np.inf)
    if arrival_time <= present and (recent.time > time_limit).any():
        tally = state.fitted.tally
        misdated = Rows.concatenate([misdated, *(rows[rows.time > time_limit] for rows in tally.parts)])
        state = replace(state, fitted=replace(state.fitted, tally=tally.with_times_clipped(arrival_time)))
        state = _set_last_time(state, arrival_time)
    batch = replace(batch, time=batch.time.clip(max=np.nextafter(time_limit, np.inf)))
    return replace(state, discarded=state.discarded + misdated), batch, len(misdated)


def _set_last_time(state: State, time: float) -> State:
    return state if state.about.last_time is None else replace(state, about=replace(state.about, last_time=float(time)))
