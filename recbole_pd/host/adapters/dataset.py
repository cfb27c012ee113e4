"""The dataset behind our models and `time_split`: it splits, and hands its rows to models as arrays."""

from collections import Counter
from copy import copy
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import ModelType

from recbole_pd.causal.stages import cut_stages
from recbole_pd.data import splits
from recbole_pd.data.periods import VALIDATION_USERS, Period, periods_of
from recbole_pd.data.rows import Rows, StagedRows
from recbole_pd.errors import InputError
from recbole_pd.evaluation.evaluator import as_counter
from recbole_pd.host.adapters.atomic import EXACT_TIME
from recbole_pd.host.adapters.filtering import FilteredDataset
from recbole_pd.host.adapters.histories import Histories, add_histories
from recbole_pd.io.logs import REPEATS
from recbole_pd.models.losses import loss_of
from recbole_pd.models.networks.kinds import reads_histories, scores_all_items
from recbole_pd.settings import OUR_SPLITS, DataSettings, TimeSplit, is_replay, settings_of

DEFAULT_STAGES = 10
MAX_TEST_OVERLAP = 0.9  # Repeats without times can put some pairs in both files.
NO_ROWS = np.arange(0)


class Split(NamedTuple):
    train: LogDataset
    valid: LogDataset
    test: LogDataset

    def for_model(self, config: Any) -> Split:
        """Copies for one run, less the rows labelled 0 wherever RecBole's own loaders would take them for positives."""
        modes = config["eval_args"]["mode"]
        samples = (
            config["train_neg_sample_args"]["distribution"] != "none"
            or config["MODEL_TYPE"] == ModelType.TRADITIONAL
            or (reads_histories(config) and scores_all_items(config))
        )
        reads_labels = [
            loss_of(config).needs_labels or not samples,
            modes["valid"] == "labeled",
            modes["test"] == "labeled",
        ]
        parts = [
            copy(part if keep else part.without_unclicked()) for part, keep in zip(self, reads_labels, strict=True)
        ]
        for part in parts:
            part.config, part.inter_feat = config, Interaction(part.inter_feat.interaction)
        if reads_histories(config):
            add_histories(config, *parts)
        return Split(*parts)


class LogDataset(FilteredDataset):
    recent: Rows | None = None
    """In a test part: rows after training that are known by test time."""

    popularity: NDArray
    """In any part: each item's training rows. Under a time split, its decayed count when the part's lists are made."""

    histories: Histories | None = None
    """In the training part of a sequential model."""

    exact_stages = True
    """Whether a number of stages that the user gave must be met. A default one shrinks to what the rows allow."""

    _staged: dict[tuple, StagedRows]

    def _get_preset(self) -> None:
        super()._get_preset()
        self._staged = {}

    def rows(self) -> Rows:
        columns, size = self.inter_feat, len(self)
        times = columns[EXACT_TIME].numpy() if self.timed else np.broadcast_to(0.0, size)
        clicked = columns[self.label_field].numpy() == 1 if self.has_clicks else np.ones(size, dtype=bool)
        return Rows(np.asarray(columns[self.uid_field]), np.asarray(columns[self.iid_field]), times, clicked)

    def positives(self) -> Rows:
        """The rows that ranking metrics count. RecBole counts every row, whatever its label."""
        return self.rows().clicks() if self.config["strict_reading"] else self.rows()

    @property
    def has_clicks(self) -> bool:
        """Whether a label says which rows were clicked."""
        return self.labelled and bool(np.isin(np.asarray(self.inter_feat[self.label_field]), (0, 1)).all())

    def staged(self, config: Any) -> StagedRows:
        """These rows in the stages that `config` asks for: every impression if its loss needs labels, else clicks."""
        settings, impressions = settings_of(config, DataSettings), loss_of(config).needs_labels
        split = settings.time_split
        stages = settings.n_stages or (split.training_stages if split else DEFAULT_STAGES)
        by = settings.stage_by or (split.by if split else "count")
        exact = self.exact_stages and self.timed and config.external_config_dict.get("n_stages")
        key = (stages, by, "n_stages" if exact else None)
        if (*key, impressions) not in self._staged:
            cut = StagedRows.cut(self._training_rows(config), self.user_num, self.item_num, *key)
            self._staged = {(*key, impressions): cut}
        return self._staged[(*key, impressions)]

    def staged_rows(self, config: Any) -> NDArray:
        """Which of these rows `staged` holds."""
        return np.flatnonzero(self.rows().clicked | loss_of(config).needs_labels)

    def _training_rows(self, config: Any) -> Rows:
        impressions = loss_of(config).needs_labels
        if impressions and not self.has_clicks:
            raise InputError(
                f"The column {self.label_field} must exist and hold only 0 and 1 for loss: {config['loss']}. "
                "Name it with LABEL_FIELD, or make it with threshold."
            )
        rows = self.rows()
        if not rows.clicked.any():
            raise InputError(f"No training row has {self.label_field} 1. Check the labels or the threshold.")
        return rows if impressions else rows.clicks()

    def counter(self, field: str) -> Counter:
        if field not in (self.uid_field, self.iid_field):
            return super().counter(field)
        return as_counter(np.bincount(np.asarray(self.inter_feat[field])))

    def copy(self, new_inter_feat: Interaction) -> LogDataset:
        part = super().copy(new_inter_feat)
        part._staged = {}
        return part

    def take(self, index: NDArray) -> LogDataset:
        rows = torch.from_numpy(index)
        return self.copy(Interaction({field: self.inter_feat[field][rows] for field in self.inter_feat}))

    def ranked_after(self, part: LogDataset) -> LogDataset:
        """These rows, to be ranked for as if `part` had followed training."""
        known = copy(self)
        known.recent = part.rows()
        return known

    def followed_by(self, rows: Rows | None) -> LogDataset:
        """A part with no rows of its own, to be ranked for once `rows`, of known items, have followed these."""
        part = self.take(NO_ROWS)
        part.recent = rows
        if known := self.histories:
            later = known.followed_by(rows, {self.iid_field: torch.from_numpy(rows.item)}) if rows else known
            later.describe_users_of(part)
        return part

    def sort(self, by: str | list[str], ascending: bool | list[bool] = True) -> None:
        """RecBole's own times are float32, which today cannot tell two minutes apart."""
        fields = [by] if isinstance(by, str) else by
        super().sort([self._exact_time_field if field == self.time_field else field for field in fields], ascending)

    def time_based_split(self, ratios: list[float], group_by: str) -> list[LogDataset]:
        exact = copy(self)
        exact.time_field = self._exact_time_field
        parts = super(LogDataset, exact).time_based_split(ratios, group_by)
        return [self.copy(part.inter_feat) for part in parts]

    @property
    def _exact_time_field(self) -> str:
        return EXACT_TIME if self.timed and self.config["strict_split"] else self.time_field

    def shuffle(self) -> None:
        super().shuffle()
        self._staged = {}

    def split_by_ratio(self, ratios: list[float], group_by: str | None = None) -> list[LogDataset]:
        shares = [ratio / sum(ratios) for ratio in ratios]
        keys = self.inter_feat[group_by].numpy() if group_by else np.zeros(len(self), dtype=np.int8)
        parts = splits.by_group(keys, lambda size: list(np.diff([0, *self._calcu_split_ids(size, shares), size])))
        for name, share, part in zip(Split._fields, shares, parts, strict=False):
            if share and not len(part) and self.config["strict_reading"]:
                raise InputError(
                    f"eval_args.split is {ratios}, which leaves no {name} rows. Use more data or other shares."
                )
        self._drop_unused_col()
        return [self.take(part) for part in parts]

    def leave_one_out(self, group_by: str, leave_one_mode: str) -> list[LogDataset]:
        if leave_one_mode != "valid_and_test":
            return super().leave_one_out(group_by, leave_one_mode)
        parts = splits.by_group(self.inter_feat[group_by].numpy(), lambda size: [max(size - 2, 1), size > 2, size > 1])
        self._drop_unused_col()
        return [self.take(part) for part in parts]

    def build(self) -> list[LogDataset]:
        return list(self.split().for_model(self.config))

    def split(self) -> Split:
        """The parts, which are the same for every model."""
        settings = settings_of(self.config, DataSettings)
        if settings.uniform_split:
            self._prepare_for("uniform_split")
            return self.cut(*splits.uniform_over_items(self.rows().item, settings.uniform_split, self.config["seed"]))
        if split := settings.time_split:
            parts = self.cut(*self.time_parts())
            for name, part in zip(("validation", "test"), parts[1:], strict=True):
                if not len(part) and (name, split.protocol) != ("test", "replay"):
                    raise InputError(
                        f"time_split {split.model_dump()} leaves no {name} row whose user and item were seen in "
                        "training. Use fewer stages, or cut by count."
                    )
            if split.protocol == "paper":
                return parts
            test = parts.test.ranked_after(parts.valid)
            test.popularity = self._popularity(parts.train, parts.valid)
            return parts._replace(test=test)
        train, valid, test = self._split_as_recbole()
        if settings.validation_split:
            is_valid = splits.select_validation_rows(train.rows(), settings.validation_split, self.config["seed"])
            if not is_valid.any():
                raise InputError(
                    f"validation_split is {settings.validation_split}, which selects no row whose user and item have "
                    "another. `latest` needs distinct times."
                )
            train, valid = train.take(np.flatnonzero(~is_valid)), train.take(np.flatnonzero(is_valid))
        return self._finish(Split(train, valid, test))

    def _split_as_recbole(self) -> Split:
        built = super().build()
        if len(built) == 2 and self.benchmark_filename_list:
            built.insert(1, built[0].take(NO_ROWS))
        if len(built) != 3:
            raise InputError(
                f"The split has {len(built)} parts, but needs training, validation and test. "
                "Give eval_args.split three entries, or benchmark_filename two or three."
            )
        # A checkpoint of release 0.2.0 or earlier lacks this key, and must open with the split that it had.
        if self.benchmark_filename_list and "validation_split" in self.config:
            _reject_test_rows_in_validation(*built[1:])
        return Split(*built)

    def _prepare_for(self, split_key: str) -> None:
        if not isinstance(self.inter_feat, Interaction):
            self._change_feat_format()
        for key in (*OUR_SPLITS, "benchmark_filename"):
            if key != split_key and self.config[key]:
                raise InputError(f"{split_key} and {key} both say how to split. Remove one of them.")

    def time_parts(self) -> list[NDArray]:
        self._prepare_for("time_split")
        if not self.timed:
            raise InputError(
                f"time_split needs times, but {self.dataset_name} has no times in a column {self.time_field}. "
                "Name the right one with TIME_FIELD, or remove time_split."
            )
        return splits.by_time(self.rows(), self._time_split, self.config["seed"])

    @property
    def _time_split(self) -> TimeSplit:
        return TimeSplit(**self.config["time_split"])

    def refit_split(self) -> Split:
        """The same test rows, after training that includes the validation rows."""
        if self.config["validation_split"]:
            return self._finish(self._split_as_recbole())
        train, valid, test = self.time_parts()
        return self.cut(np.r_[train, valid], test=NO_ROWS if is_replay(self.config) else test)

    def validation_periods(self) -> list[Period]:
        return self.periods(self.time_parts()[1], self._time_split.periods, VALIDATION_USERS)

    def test_periods(self) -> list[Period]:
        if not (periods := self.periods(self.time_parts()[2], self._time_split.periods)):
            raise InputError("The last stage holds no new click, so there is nothing to replay. Use fewer stages.")
        return periods

    def periods(self, part: NDArray, number: int, most_users: int | None = None) -> list[Period]:
        """A run of these rows, cut into periods of equal rows: `number`, or as many as their times allow."""
        rows = self.rows()
        period = cut_stages(rows.time[part], number, "count")
        runs = np.split(part, np.flatnonzero(np.diff(period)) + 1)
        return periods_of(rows, runs, self.keeps_repeats, bool(self.config["repeatable"]), most_users)

    def cut(self, train: NDArray, valid: NDArray = NO_ROWS, test: NDArray = NO_ROWS) -> Split:
        """The split with these rows, less repeated pairs, and less the users and items that have no training row."""
        self._drop_unused_col()
        parts = [train, valid, test]
        rows, notes = self.rows(), []
        if not self.keeps_repeats:
            first = splits.first_of_each_pair(rows.user, rows.item)
            if repeats := sum((~first[part]).sum() for part in parts):
                notes.append(f"Left out: {repeats:,} {REPEATS}.")
            parts = [part[first[part]] for part in parts]
        warm_user = np.bincount(rows.user[parts[0]], minlength=self.user_num) > 0
        warm_item = np.bincount(rows.item[parts[0]], minlength=self.item_num) > 0
        for n, name in ((1, "validation"), (2, "test")):
            user, item = rows.user[parts[n]], rows.item[parts[n]]
            warm = warm_user[user] & warm_item[item]
            if not warm.all():
                notes.append(
                    f"Left out of {name} for having no training row: {len(np.unique(user[~warm_user[user]])):,} users "
                    f"and {len(np.unique(item[~warm_item[item]])):,} items ({(~warm).sum():,} of {len(warm):,} rows)."
                )
            parts[n] = parts[n][warm]
        split = Split(*(self.take(part) for part in parts))
        for note in notes:
            split.train.note(note)
        if not hasattr(self, "_recbole_class") and all(len(alias) == 1 for alias in self.alias.values()):
            self._forget_later_ids(split, warm_user, warm_item)
        return self._finish(split)

    def _forget_later_ids(self, split: Split, warm_user: NDArray, warm_item: NDArray) -> None:
        """Ids are numbered in time order, so those first seen after training are the last. No model gets them."""
        tokens, ids = dict(self.field2id_token), dict(self.field2token_id)
        features = {}
        for field, name, warm in ((self.uid_field, "user_feat", warm_user), (self.iid_field, "item_feat", warm_item)):
            size = np.flatnonzero(warm)[-1] + 1
            tokens[field] = tokens[field][:size]
            ids[field] = {token: n for token, n in ids[field].items() if n < size}
            if getattr(self, name) is not None:
                features[name] = getattr(self, name)[:size]
        for part in split:
            part.__dict__.update(features, field2id_token=tokens, field2token_id=ids)

    def _finish(self, split: Split) -> Split:
        if self.iid_field:
            split = self._without_known_pairs(split)
            popularity = self._popularity(split.train)
            for part in split:
                part.popularity = popularity
        return split

    def _popularity(self, train: LogDataset, *later: LogDataset) -> NDArray:
        if self.config["time_split"] and self.config["strict_split"]:
            return sum((part.positives() for part in later), train.positives()).current_popularity(train.item_num)
        return np.bincount(train.positives().item, minlength=train.item_num)

    def _without_known_pairs(self, split: Split) -> Split:
        """Labelled logs and benchmark files keep repeats. A list earns nothing for a positive of an earlier part."""
        may_repeat = self.keeps_repeats or self.benchmark_filename_list
        if not may_repeat or self.config["repeatable"] or not self.config["strict_split"]:
            return split
        earlier, parts = split.train.positives(), [split.train]
        for phase, part in (("valid", split.valid), ("test", split.test)):
            rows = part.rows()
            known = np.zeros(len(rows), dtype=bool)
            if self.config["eval_args"]["mode"][phase] != "labeled":
                known = np.isin(rows.user * self.item_num + rows.item, earlier.user * self.item_num + earlier.item)
            if known.any() and known.all() and self.benchmark_filename_list:
                raise InputError(
                    f"Every {phase} row repeats a pair of the training file. To count repeats, set repeatable."
                )
            if known.any():
                split.train.note(f"Left out of {phase} for repeating an earlier part's pair: {known.sum():,} rows.")
            parts.append(part.take(np.flatnonzero(~known)) if known.any() else part)
            # A published test row counts even if the published validation file has its pair.
            if not self.benchmark_filename_list or self.config["validation_split"]:
                earlier += part.positives()
        return Split(*parts)

    def without_unclicked(self) -> LogDataset:
        rows = self.rows()
        return self if len(self.positives()) == len(rows) else self.take(np.flatnonzero(rows.clicked))

    def __reduce__(self) -> tuple:
        return partial(_blank, getattr(self, "_recbole_class", Dataset)), (), vars(self)


def _reject_test_rows_in_validation(valid: LogDataset, test: LogDataset) -> None:
    if not (len(valid) and valid.uid_field and valid.iid_field):
        return
    keys = [pd.MultiIndex.from_arrays([rows.user, rows.item, rows.time]) for rows in (valid.rows(), test.rows())]
    if (overlap := keys[0].isin(keys[1]).mean()) > MAX_TEST_OVERLAP:
        raise InputError(
            f"{overlap:.0%} of the validation rows are test rows, so settings would be chosen on the test set. Set "
            "benchmark_filename to the training and test files alone, and validation_split to uniform, latest or "
            "random."
        )


@cache
def log_dataset_class(base: type) -> type:
    """`base`, one of RecBole's dataset classes, reading and splitting as `LogDataset` does."""
    return LogDataset if base is Dataset else type(base.__name__, (base, LogDataset), {"_recbole_class": base})


def _blank(base: type) -> Any:
    return object.__new__(log_dataset_class(base))
