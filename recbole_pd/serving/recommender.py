"""A fitted model that answers in its user's own ids. It needs neither RecBole nor the training data."""

from dataclasses import replace
from logging import getLogger
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray

import recbole_pd.runtime.forking  # noqa: F401
from recbole_pd.causal.interventions import INTERVENTIONS, check_intervention
from recbole_pd.errors import InputError
from recbole_pd.io.catalogue import ItemTable, read_items
from recbole_pd.io.ids import IdIndex, as_ids, one_spelling
from recbole_pd.io.logs import LogOptions, read_batch
from recbole_pd.io.reading import Reading
from recbole_pd.io.sidefiles import read_ids, read_popularity
from recbole_pd.io.sources import Source
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.weights import Intervening
from recbole_pd.serving import folder
from recbole_pd.serving.ingestion import IngestionResult, ingest_log
from recbole_pd.serving.lists import FrameStream, UserLists, checked_k, in_parts
from recbole_pd.serving.neighbours import Likeness, for_basket
from recbole_pd.serving.shelf import ItemGroups, Shelf
from recbole_pd.serving.state import State
from recbole_pd.serving.user_items import UserItems
from recbole_pd.serving.vectors import Vectors

MOST_GAMMA, MOST_KEPT = 20, 8

logger = getLogger("recbole_pd")


class Recommender:
    """Made by `recbole_pd.fit` or `recbole_pd.load`.

    An `intervention` is deconfounded, backdoor, observed or forecast, or a table of item and popularity as a file,
    DataFrame, Series or dict. `intervention_gamma` is the power of a forecast or a table: lower gives more varied
    lists. The defaults are those chosen in fitting.

    Lists may be limited to `candidates`, and never hold `blocked` items. These and `users` are ids, a table or a
    `Path`. A table of users and items applies to each user. After `with_catalogue`, `only` is a DuckDB condition on the
    table's columns, and `per` names one for each of whose values a list is made.
    """

    def __init__(self, state: State, table: ItemTable | None = None) -> None:
        self._state, self._shelf = state, Shelf(state.items, table)
        self._likeness = Likeness(state.fitted, self._shelf)
        self._kept: dict[tuple, Fitted] = {}  # By their choices. Keeping these makes a later call for one user quick.
        self._revisions: dict[Path, str] = {}  # Of the folders that this model was loaded from or saved to.
        self._base_revisions: dict[Path, str] = {}  # The same for the models that it is an update of.

    def __repr__(self) -> str:
        return f"{self._state.about.model} for {len(self.users):,} users and {len(self.items):,} items"

    @property
    def users(self) -> pd.Index:
        return self._state.users.index

    @property
    def items(self) -> pd.Index:
        return self._state.items.index

    @property
    def gamma(self) -> float:
        """γ, as set or, under the pointwise loss, as learned."""
        return self._weigh.gamma

    @property
    def settings(self) -> dict[str, Any]:
        """The settings in effect: those of the final training, with those chosen on validation."""
        choices = self._state.fitted.choices
        return self._state.about.settings | {key: value for key, value in choices.items() if np.isscalar(value)}

    @property
    def validation(self) -> dict[str, dict[str, float]]:
        """The metrics of the model and of popularity baselines on the latest rows, before the refit."""
        return dict(self._state.about.validation)

    @property
    def trade_off(self) -> pd.DataFrame:
        """Recall and coverage on those rows, for up to 2,000 users, at the chosen `intervention_gamma` and lower."""
        return pd.DataFrame(self._state.about.trade_off)

    @property
    def catalogue_fields(self) -> list[pa.Field]:
        """The columns that `with_catalogue` adds to lists."""
        return self._shelf.fields

    @property
    def reading(self) -> Reading | None:
        """What `fit` read of its log, and what it left out. A folder from release 0.1.0 has no such record."""
        return self._state.reading

    def save(self, path: str | PathLike) -> None:
        """Write the model folder. An earlier model there is replaced; anything else is refused.

        If this model is an update of the one that was there, and another writer has replaced that since, it raises
        `InputError`, so that neither update is lost.
        """
        directory = Path(path).resolve()
        self._revisions[directory] = folder.write(self._state, Path(path), self._base_revisions.get(directory))
        self._base_revisions.pop(directory, None)

    def with_catalogue(self, table: Source, encoding: str | None = None) -> Recommender:
        """A recommender that joins this table of items to its lists. `save` does not keep the table."""
        model = Recommender(self._state, read_items(table, self._log_columns.get("item"), encoding))
        model._shelf.check_overlap()
        model._revisions, model._base_revisions = dict(self._revisions), dict(self._base_revisions)
        return model

    def with_history(self, log: Source, **columns: Any) -> Recommender:
        """A recommender that also knows these newer rows, without retraining. The parameters are those of `update`."""
        result, reading = self._ingest(log, columns, allow_new_users=True)
        if result.late_count:
            reading = reading.noting(
                f"Not in the forecast before an update: {result.late_count:,} no later than the model's last row."
            )
        reading.announce()
        return self._derive(replace(result.state, fitted=result.state.fitted.with_new_item_vectors()))

    def update(self, log: Source, **columns: Any) -> Recommender:
        """A recommender that has also trained on these rows. Those that it has already count once.

        New users and items get vectors, old ones move, and the forecast follows. `columns` are the reading options of
        `fit`, and default to the values that it had. `force=True` accepts ids or times that do not match the model's.
        """
        from recbole_pd.training.updating import check_updatable, trained_on_newer

        check_updatable(self._state.fitted, self._state.about.has_custom_training)
        result, reading = self._ingest(log, columns, allow_new_users=False)
        reading.announce()
        fitted, optimizer = trained_on_newer(result.state.fitted, result.state.optimizer)
        return self._derive(replace(result.state, fitted=fitted, optimizer=optimizer))

    def _ingest(
        self, source: Source, columns: dict[str, Any], allow_new_users: bool
    ) -> tuple[IngestionResult, Reading]:
        log = read_batch(source, options := LogOptions(**columns), self.reading)
        if not self._state.fitted.is_probability:
            log = log.clicks()
        elif "label" not in log.rows and options.label != "" and not options.force:
            raise InputError(
                f"{log.reading.source} has no label, but the model was fitted to impressions. Name the column with "
                "--label, or if every row is a click, give --label ''."
            )
        result = ingest_log(self._state, log, bool(options.force), allow_new_users)
        return result, log.reading.noting(*result.notes)

    def _derive(self, state: State) -> Recommender:
        model = Recommender(state, self._shelf.table)
        model._base_revisions = self._base_revisions | self._revisions
        return model

    @property
    def _log_columns(self) -> dict[str, str]:
        return self.reading.columns if self.reading else {}

    def recommend(self, users: Any = None, k: int = 20, intervention: Any = None, **options: Any) -> pd.DataFrame:
        """Each user's top items: user_id, item_id, rank, score, source. `options` are those of `stream`."""
        return self.stream(users, k, intervention, **options).collect("Use `stream`, or `recbole-pd recommend`.")

    def stream(
        self,
        users: Any = None,
        k: int = 20,
        intervention: Any = None,
        include_seen: bool | None = None,
        candidates: Any = None,
        blocked: Any = None,
        history: Source | None = None,
        encoding: str | None = None,
        *,
        intervention_gamma: float | None = None,
        explain: bool = False,
        only: str | None = None,
        per: str | None = None,
    ) -> FrameStream:
        """`recommend` in pieces of bounded size. `users` defaults to all, and a repeated user is answered once.

        A list is short if fewer than k items remain. A user of whom nothing was learned gets forecast popularity, or
        the table's if one is given, and the source "popularity". A user's own items are included if the model was
        fitted with `repeatable`, unless `include_seen` says otherwise. `explain` adds the column `because`: the user's
        own item that adds most to the score, or None where popularity decided.
        """
        model = self if history is None else self.with_history(history, encoding=encoding)
        k, fitted = checked_k(k, len(model.items)), model._under(intervention, intervention_gamma, encoding)
        shared, by_user = model._read_item_filters(candidates, blocked, encoding)
        ids = model.users.to_numpy() if users is None else model._asked_for(users, encoding)
        groups = model._shelf.sections(shared.get("candidates"), shared.get("blocked"), only, per)
        row_count = len(ids) * groups.count_entries(k)
        if pairs := by_user.get("candidates"):
            sizes = pairs.get_items(ids).sizes()
            row_count = min(row_count, int(sizes.sum()))
            if empty_count := int((sizes == 0).sum()):
                logger.warning(f"{empty_count:,} of the {len(ids):,} users have no candidates, so they get no list.")
        options = k, self._includes_seen(include_seen), explain, pairs, by_user.get("blocked")
        makers = (UserLists(model._state, fitted, model._shelf, allowed, *options) for allowed in groups)
        return FrameStream((maker.table(part) for maker in makers for part in in_parts(ids, k)), row_count)

    def recommend_for(
        self, items: Any, k: int = 20, intervention_gamma: float | None = None, **limits: Any
    ) -> pd.DataFrame:
        """The top items to go with an anonymous basket: item_id, rank, score.

        Popularity weighs as it did in training, which is less than for a user's next purchases.
        """
        fitted = self._under("forecast", self.gamma if intervention_gamma is None else intervention_gamma)
        k, groups = checked_k(k, len(self._state.items)), self._build_item_groups(**limits)
        frames = for_basket(fitted, self._shelf, self._read_item_ids(items), k, groups)
        return FrameStream(frames, groups.count_entries(k)).collect("Lower k.")

    def similar(self, items: Any = None, k: int = 10, **limits: Any) -> pd.DataFrame:
        """The items most like each of `items`, or like every item: query_id, item_id, rank, score (a cosine)."""
        return self.stream_similar(items, k, **limits).collect("Use `stream_similar`, or `recbole-pd similar`.")

    def stream_similar(self, items: Any = None, k: int = 10, **limits: Any) -> FrameStream:
        """`similar` in pieces of bounded size."""
        k, groups = checked_k(k, len(self._state.items)), self._build_item_groups(**limits)
        ids = self.items.to_numpy() if items is None else pd.unique(self._read_item_ids(items, limits.get("encoding")))
        return FrameStream(self._likeness.tables(ids, k, groups), len(ids) * groups.count_entries(k))

    def _read_item_ids(self, items: Any, encoding: str | None = None) -> NDArray:
        return read_ids(items, "item", self._log_columns, encoding)["item"]

    def _build_item_groups(
        self,
        candidates: Any = None,
        blocked: Any = None,
        only: str | None = None,
        per: str | None = None,
        encoding: str | None = None,
    ) -> ItemGroups:
        """For lists that have no user."""
        shared, by_user = self._read_item_filters(candidates, blocked, encoding)
        if by_user:
            raise InputError(
                f"{' and '.join(by_user)} has a user column, which only `recommend` can apply. Remove that column."
            )
        return self._shelf.sections(shared.get("candidates"), shared.get("blocked"), only, per)

    def _read_item_filters(
        self, candidates: Any, blocked: Any, encoding: str | None
    ) -> tuple[dict[str, NDArray], dict[str, UserItems]]:
        """Return the filters that apply to all users, and those that are tables of pairs, by parameter name."""
        shared, by_user = {}, {}
        for name, source in (("candidates", candidates), ("blocked", blocked)):
            if source is None:
                continue
            ids = read_ids(source, "item", self._log_columns, encoding, may_be_empty=name == "blocked")
            if "user" in ids:
                by_user[name] = UserItems.from_pairs(ids, self._state.items, name)
            else:
                shared[name] = ids["item"]
        return shared, by_user

    def vectors(self, **options: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Tables of user_id and vector, and of item_id and vector, whose inner products order items as lists do.

        `options` are `intervention`, `intervention_gamma` and `include_seen`. Hiding seen items is left to the caller.
        """
        return self._vectors(**options).tables()

    def save_vectors(self, path: str | PathLike, **options: Any) -> None:
        """Stream `vectors` to users.parquet and items.parquet in this folder."""
        self._vectors(**options).write(Path(path))

    def _vectors(
        self,
        intervention: Any = None,
        intervention_gamma: float | None = None,
        include_seen: bool | None = None,
        encoding: str | None = None,
    ) -> Vectors:
        fitted = self._under(intervention, intervention_gamma, encoding)
        return Vectors(self._state, fitted, self._includes_seen(include_seen))

    def _includes_seen(self, asked: bool | None) -> bool:
        return bool(self._state.about.settings.get("repeatable") if asked is None else asked)

    def score(
        self, users: Any, items: Any, intervention: Any = None, intervention_gamma: float | None = None
    ) -> NDArray:
        """One number for each pair; a single user or item pairs with all of the others.

        After fitting with labels, it is the probability of a click. After clicks alone it only ranks a user's items.
        """
        user_ids, item_ids = as_ids(users, "user"), as_ids(items, "item")
        if len(user_ids) != len(item_ids) and 1 not in (len(user_ids), len(item_ids)):
            raise InputError(
                f"score needs as many users as items, or one of either, got {len(user_ids)} and {len(item_ids)}"
            )
        user, item = self._state.users.rows(user_ids), self._state.items.rows(item_ids)
        for role, ids, known in (
            ("user", user_ids, self._state.fitted.is_personal(user)),
            ("item", item_ids, item > 0),
        ):
            if not known.all():
                raise InputError(
                    f"The model does not know the {role} {ids[int(known.int().argmin())]!r}, so it has no score."
                )
        return self._under(intervention, intervention_gamma).predictions(*torch.broadcast_tensors(user, item)).numpy()

    def _asked_for(self, users: Any, encoding: str | None) -> NDArray:
        ids = pd.unique(one_spelling(read_ids(users, "user", self._log_columns, encoding)["user"]))
        if len(unknown := ids[self._state.users.rows(ids).numpy() == 0]):
            logger.warning(
                f"The model does not know {len(unknown):,} of the {len(ids):,} users, such as {unknown[0]!r}. "
                "They get popular items."
            )
        return ids

    @property
    def _weigh(self) -> Intervening:
        assert isinstance(self._state.fitted.weigh, Intervening)
        return self._state.fitted.weigh

    def _under(self, intervention: Any, gamma: float | None, encoding: str | None = None) -> Fitted:
        fitted, choices = self._state.fitted, dict[str, Any]()
        if gamma is not None:
            if isinstance(gamma, bool) or not isinstance(gamma, Real) or not 0 <= gamma <= MOST_GAMMA:
                raise InputError(f"intervention_gamma must be a number from 0 to {MOST_GAMMA}, got {gamma!r}")
            choices["intervention_gamma"] = float(gamma)
            intervention = "forecast" if intervention is None and not fitted.imposes_table else intervention
        if intervention is not None:
            if not isinstance(intervention, str) or check_intervention(intervention) not in INTERVENTIONS:
                return fitted.under(
                    intervention=read_popularity(intervention, IdIndex(self.items), encoding), **choices
                )
            if choices and intervention != "forecast":
                raise InputError(f"intervention_gamma applies to forecast or a table, not to {intervention}.")
            choices["intervention"] = intervention
        if len(self._kept) > MOST_KEPT:
            self._kept.clear()
        return self._kept.setdefault(tuple(choices.items()), fitted.under(**choices) if choices else fitted)


def load(path: str | PathLike) -> Recommender:
    """Open a model folder."""
    state, revision = folder.read(Path(path))
    model = Recommender(state)
    model._revisions[Path(path).resolve()] = revision
    return model
