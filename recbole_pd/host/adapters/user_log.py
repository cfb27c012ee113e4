"""A user's log as a dataset, with its latest rows held out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from recbole.utils import FeatureSource, FeatureType

from recbole_pd.causal.stages import cut_stages
from recbole_pd.data import influence
from recbole_pd.data.periods import VALIDATION_USERS, Period
from recbole_pd.errors import InputError
from recbole_pd.host.adapters.atomic import EXACT_TIME
from recbole_pd.host.adapters.dataset import LogDataset, Split
from recbole_pd.io.logs import Log

TENTHS = PERIODS = 10


class UserLog(LogDataset):
    """A dataset made from a log that has been read. No single user has much say in it."""

    flooders: pd.DataFrame
    """The rows of users who were left out for flooding the log, in the log's own form."""

    burst_repeats: pd.DataFrame
    """The repeats that exceeded one user's limit, in the same form."""

    def __init__(self, config: Any, log: Log) -> None:
        self._log = log
        super().__init__(config)
        del self._log
        self._change_feat_format()

    @property
    def orders_rows(self) -> bool:
        return True

    def take(self, index: NDArray) -> LogDataset:
        """A run of rows shares this log's memory. Other datasets copy, as a pickle of a part would hold the whole."""
        if len(index) and (np.diff(index) == 1).all():
            return self.copy(self.inter_feat[int(index[0]) : int(index[-1]) + 1])
        return super().take(index)

    def _load_data(self, token: str, dataset_path: str) -> None:
        rows, self.reading = self._log.rows, self._log.reading
        if "label" in rows and not rows["label"].any():
            raise InputError(
                f"{self.reading.source}: every label is 0, so nothing was clicked. To ignore them, use --label ''."
            )
        fields = {"user": self.uid_field, "item": self.iid_field, "time": self.time_field, "label": self.label_field}
        for role in rows:
            kind = FeatureType.TOKEN if role in ("user", "item") else FeatureType.FLOAT
            self._declare(fields[role], kind, FeatureSource.INTERACTION)
        self.inter_feat = rows.rename(columns=fields)
        if "time" in rows:
            self.inter_feat[EXACT_TIME] = rows["time"]
        self.user_feat = self.item_feat = None

    def _filters(self) -> list[tuple[str, Callable[[], None]]]:
        *first, last = super()._filters()
        return [*first, (influence.OUTSIZED, self._drop_flooders), (influence.HAMMERED, self._drop_hammering), last]

    def _drop_flooders(self) -> None:
        user, _, time = self._arrays()
        floods = influence.flooding(user, time, np.bincount(user), len(user) / influence.STRETCHES)
        self.flooders = self._log.rows.loc[self.inter_feat.index[floods]]
        if floods.any():
            names = ", ".join(map(repr, sorted(self.flooders["user"].unique())[:10]))
            self.reading = self.reading.noting(f"Flooding users, whose rows shape no list but their own: {names}.")
            self.inter_feat = self.inter_feat[~floods]

    def _drop_hammering(self) -> None:
        self.burst_repeats = self._log.rows[:0]
        if self.keeps_repeats:
            excess = influence.hammering(*self._arrays(), len(self.inter_feat) / influence.STRETCHES)
            self.burst_repeats = self._log.rows.loc[self.inter_feat.index[excess]]
            self.inter_feat = self.inter_feat[~excess]

    def _arrays(self) -> tuple[NDArray, NDArray, NDArray]:
        times = self.inter_feat[EXACT_TIME].to_numpy() if self.timed else np.zeros(len(self.inter_feat))
        return *self._pair_codes(), times


def whole(dataset: LogDataset) -> Split:
    """Every row trains."""
    return dataset.cut(np.arange(len(dataset)))


def hold_out(dataset: LogDataset) -> Split:
    """The last tenth validates. Where times cannot tell the tenths apart, they are random."""
    tenth = cut_stages(dataset.rows().time, TENTHS, "count")
    if not tenth.max():
        tenth = np.random.default_rng(dataset.config["seed"]).permutation(len(dataset)) % TENTHS
    is_training = tenth < max(tenth.max(), 1)
    split = dataset.cut(np.flatnonzero(is_training), np.flatnonzero(~is_training))
    split.train.exact_stages = False  # The user's n_stages is about the whole log.
    return split


def latest_periods(dataset: LogDataset) -> list[Period]:
    """The tenth that `hold_out` validates on, to be replayed. There are none if that tenth is random."""
    tenth = cut_stages(dataset.rows().time, TENTHS, "count")
    return dataset.periods(np.flatnonzero(tenth == tenth.max()), PERIODS, VALIDATION_USERS) if tenth.max() else []
