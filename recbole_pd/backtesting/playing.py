"""Fitting to a log's past, and playing the rest to the model and its rivals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from logging import getLogger
from os import PathLike
from typing import Any

import numpy as np
from torch import Tensor

from recbole_pd import experiment
from recbole_pd.backtesting.calendar import Calendar, parse_time
from recbole_pd.backtesting.external_lists import index_lists, select_current_lists
from recbole_pd.backtesting.measures import Played
from recbole_pd.backtesting.result import CURRENT, Backtest
from recbole_pd.config import configure_log
from recbole_pd.data.periods import Period, periods_of
from recbole_pd.data.splits import first_of_each_pair
from recbole_pd.errors import InputError
from recbole_pd.host.adapters.user_log import UserLog
from recbole_pd.io.ids import IdIndex
from recbole_pd.io.listfiles import read_lists
from recbole_pd.io.logs import Log, LogOptions, read_log
from recbole_pd.io.sources import Source
from recbole_pd.replay.playing import Replay
from recbole_pd.serving import fitting
from recbole_pd.serving.choosing import shared_settings
from recbole_pd.serving.lists import checked_k
from recbole_pd.serving.refitting import trained_on

ROLES = ["user", "item", "time"]

logger = getLogger("recbole_pd")


def backtest(
    log: Source,
    start: Any = None,
    every: Any = None,
    against: Source | None = None,
    k: int = 20,
    model: str | None = None,
    config_files: Sequence[str | PathLike] = (),
    *,
    against_date: Any = None,
    **options: Any,
) -> Backtest:
    """Fit to the rows before `start`, then make lists and `update` at intervals of `every`, such as "7d".

    The defaults replay the last tenth of the rows in ten periods. `against` is a table of the lists that are shown
    today, and `against_date` is when they were made, if the table has no dates. `options` are the column options and
    the settings of `fit`.
    """
    reading = LogOptions.taken_from(options)
    model, given = fitting.model_and_settings(model, config_files, options)
    values = build_settings(model, given, checked_k(k, k))
    read = read_log(log, reading).clicks()
    if "time" not in read.rows:
        raise InputError(f"{read.reading.source} has no time column, so it cannot be replayed. Name it with --time.")
    external = None if against is None else read_lists(against, read.reading.columns, reading.encoding)
    if against_date is not None:
        if external is None or "time" in external:
            raise InputError("--against-date applies to an --against file that has no time column. Remove it.")
        external["time"] = parse_time("--against-date", against_date, read.reading.has_dates)
    game = Game.from_log(read, model, values, start, every, k)
    indexed = None if external is None else index_lists(external, game.get_ids(), game.calendar, k)
    played, notes = game.run(model, values), game.dataset.reading.lines()
    if indexed is not None:
        lists, covered = select_current_lists(indexed, game.calendar.starts, played.periods, played.lists["Trending"])
        played = replace(played, lists=played.lists | {CURRENT: lists})
        notes.append(f"Your file has a list for {covered:.0%} of the visits. The others got Trending's.")
    return Backtest.of(played, read.reading.source, notes, is_undated=external is not None and "time" not in external)


def build_settings(model: str, given: dict[str, Any], k: int) -> dict[str, Any]:
    """Return `fit`'s settings for a log of clicks, validating on Recall@`k` unless `given` says otherwise."""
    metric = {"metrics": ["Recall"], "topk": [k], "valid_metric": f"Recall@{k}"}
    return fitting.settings_for(model, metric | given, labelled=False)


@dataclass(frozen=True, eq=False)
class Game:
    """All contestants make lists for the same users: those with a row in the period, even if it is only a repeat."""

    dataset: UserLog  # With the repeats.
    calendar: Calendar
    k: int

    @classmethod
    def from_log(cls, clicks: Log, model: str, values: dict[str, Any], start: Any, every: Any, k: int) -> Game:
        with experiment.own_randomness():
            config = configure_log(model, values | {"repeatable": True})
            dataset = UserLog(config, Log(clicks.rows[ROLES], clicks.reading))
        return cls(dataset, Calendar.of(dataset.rows().time, start, every, clicks.reading.has_dates), k)

    def get_ids(self) -> dict[str, IdIndex]:
        fields = {"user": self.dataset.uid_field, "item": self.dataset.iid_field}
        return {role: IdIndex.of(self.dataset.field2id_token[field][1:]) for role, field in fields.items()}

    def run(self, model: str, values: dict[str, Any]) -> Played:
        """Replay `model`, Trending, and BuyAgain if the log has repeats."""
        with experiment.own_randomness():
            shared = shared_settings(configure_log(model, values))
            baselines = {"Trending": shared} | ({"BuyAgain": shared | {"repeatable": True}} if self.has_repeats else {})
            lists = {name: self.lists_of(name, settings) for name, settings in ({model: values} | baselines).items()}
        return Played(
            self.dataset.rows(), self.periods(repeatable=True), self.calendar, lists, bool(shared["repeatable"])
        )

    @property
    def has_repeats(self) -> bool:
        return self.dataset.rows()[: self.calendar.parts[0][0]].repeat_share > 0

    def periods(self, repeatable: bool) -> list[Period]:
        return periods_of(self.dataset.rows(), self.calendar.parts, repeatable, repeatable, wants_repeats=True)

    def lists_of(self, model: str, values: dict[str, Any]) -> list[Tensor]:
        """Each period's [user, k], as `fit` and then `update` would give them."""
        logger.info(f"Replaying {model}.")
        config, rows = configure_log(model, values), self.dataset.rows()[: self.calendar.parts[0][0]]
        past = self.dataset.take(np.flatnonzero(first_of_each_pair(rows.user, rows.item) | bool(config["repeatable"])))
        past.config = config
        trained, _ = trained_on(past, model, values)
        services = Replay(trained.service(None), self.periods(bool(config["repeatable"]))).services()
        return [service.lists(period.queries, self.k, [{}])[0] for service, period in services]
