"""A trained model as a value. Evaluation, the leaderboard, `diagnose` and serving all rank through it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from recbole_pd.causal.forecasts import widened
from recbole_pd.data.itemlists import ItemLists, list_starts
from recbole_pd.data.rows import Rows
from recbole_pd.data.tally import Tally
from recbole_pd.errors import InputError, did_you_mean
from recbole_pd.ranking import balancing
from recbole_pd.ranking.fold_in import fold_in_items
from recbole_pd.ranking.repeats import Repeats
from recbole_pd.ranking.scoring import Scorer, with_columns
from recbole_pd.ranking.taste import Taste
from recbole_pd.ranking.topk import Catalogue, merged
from recbole_pd.ranking.weights import Intervening, Weigh

CPU = torch.device("cpu")
PAIRS_AT_ONCE, NUMBERS_KEPT = 1 << 14, 1 << 28


@dataclass(frozen=True, eq=False)
class Fitted:
    """Scores by log match(u·v) + log weight(i). Users and items are internal ids, from 1."""

    taste: Taste
    match: str
    weigh: Weigh
    tally: Tally
    choices: Mapping[str, Any]  # What can change without retraining, such as the intervention.
    timelines: ItemLists | None  # Each user's clicks in time order, where the backbone or serving needs them.
    seed: int
    adjust_items: Callable[[Tensor, Mapping[str, Any]], Tensor] | None = None  # For a choice that changes the vectors.
    repeats: Repeats | None = None  # Scores a user's own items anew.
    kept: dict[bytes, Tensor] | None = None  # See `remembering`.

    is_searchable: ClassVar[bool] = True  # Whether the scores have the form that `catalogue` relies on.
    scorer_class: ClassVar[type[Scorer]] = Scorer

    @property
    def is_probability(self) -> bool:
        return isinstance(self.weigh, Intervening) and self.weigh.is_probability

    @property
    def imposes_table(self) -> bool:
        return not isinstance(self.choices.get("intervention", ""), str)

    @property
    def device(self) -> torch.device:
        return self.taste.items.device

    def under(self, **choices: Any) -> Fitted:
        """The same model under another intervention, forecast or γ̃."""
        for key in choices.keys() - self.choices.keys():
            raise InputError(f"{key} cannot be changed without retraining.{did_you_mean(key, self.choices)}")
        return replace(self, choices={**self.choices, **choices})

    def after(self, rows: Rows | None) -> Fitted:
        """The same model once it knows newer rows, whose ids may be new."""
        return self if rows is None else self.with_rows(rows).with_new_item_vectors()

    def with_rows(self, rows: Rows) -> Fitted:
        """`with_interactions`, for rows that all count."""
        tally = self.tally.with_items(int(rows.item.max(initial=0)) + 1)
        tally = tally.after(rows if self.is_probability else rows.clicks())
        return self.with_interactions(tally, rows, int(rows.user.max(initial=0)) + 1)

    def with_interactions(self, tally: Tally, history: Rows, n_users: int) -> Fitted:
        """Return the model with these statistics, and with the clicks of `history` appended to the timelines.

        If `tally` has new items, the result needs `with_new_item_vectors` or training before it can rank.
        """
        choices, timelines = dict(self.choices), self.timelines
        if self.imposes_table:
            choices["intervention"] = widened(choices["intervention"], tally.data.n_items)
        if timelines is not None:
            n_users = max(len(timelines.starts) - 1, n_users)
            items = history.timelines(n_users, self.seed)[0].items.numpy()
            extended = timelines.to(CPU).extended(np.sort(history.clicks().user), items, n_users)
            timelines = extended.to(timelines.items.device)
        return replace(self, tally=tally, choices=choices, timelines=timelines, kept=None)

    def with_new_item_vectors(self) -> Fitted:
        """Return the model with vectors for the items that it has not trained on, estimated from their users."""
        if self.tally.data.n_items == self.taste.trained_item_count:
            return self
        return replace(self, taste=fold_in_items(self.taste, self.tally, self.timelines, self.is_probability))

    def remembering(self) -> Fitted:
        """The same, but it keeps the vectors of each block of users. That makes many choices quick to try on them."""
        return replace(self, kept={})

    def user_vectors(self, users: Tensor) -> Tensor:
        if self.kept is None:
            return self._vectors_of(users)
        if (vectors := self.kept.get(key := users.cpu().numpy().tobytes())) is None:
            vectors = self._vectors_of(users)
            if len(self.kept) * vectors.numel() < NUMBERS_KEPT:
                self.kept[key] = vectors
        return vectors

    def _vectors_of(self, users: Tensor) -> Tensor:
        vectors = self.taste.users(users, self.timelines)
        return vectors if self.taste.item_bias is None else with_columns(vectors, 1.0)

    @cached_property
    def scorer(self) -> Scorer:
        items = self.adjust_items(self.taste.items, self.choices) if self.adjust_items else self.taste.items
        if self._removes_pull:
            n_users = self.tally.data.n_users
            users = torch.arange(1, n_users, -(-n_users // balancing.most_users(len(items))), device=self.device)
            unweighted = self.scorer_class.of(items, self.match, np.ones(len(items)))
            return balancing.to_shares(unweighted, self.user_vectors(users), self.tally.appeal())
        return self.scorer_class.of(items, self.match, self.weigh(self.tally, self.choices))

    @property
    def _removes_pull(self) -> bool:
        """Whether the weights come from `effects`. One stage, as in a log without time, says nothing of a pull."""
        is_choice = isinstance(self.weigh, Intervening) and self.weigh.is_choice and self.tally.data.stage_count > 1
        return is_choice and not self.imposes_table and self.choices["intervention"] == "deconfounded"

    @cached_property
    def catalogue(self) -> Catalogue:
        """For top-k among all items."""
        return Catalogue(self.scorer)

    def is_personal(self, users: Tensor) -> Tensor:
        """Whether anything was learned of each user's taste."""
        trained = (users > 0) & (users < self.tally.data.n_users)
        if self.timelines is None or not (self.taste.backbone.reads_history or self.repeats):
            return trained
        starts, last = self.timelines.starts, len(self.timelines.starts) - 1
        return trained | (starts[(users + 1).clamp(max=last)] > starts[users.clamp(max=last)])

    @cached_property
    def popular(self) -> Catalogue:
        """For the other users: by the table that is imposed, or else by the forecast, or a counter's own counts."""
        choices = {**self.choices, "intervention_gamma": 1.0}
        if not self.imposes_table:
            choices["intervention"] = "forecast"
        return Catalogue.of_weights(self.weigh(self.tally, choices))

    def top(
        self, users: Tensor, hidden: ItemLists, k: int, among: Catalogue | None = None, wanted: ItemLists | None = None
    ) -> tuple[Tensor, Tensor]:
        """`Catalogue.top`, for these users. `among` is a catalogue of this model's that holds only some items."""
        catalogue, vectors = among or self.catalogue, self.user_vectors(users)
        if self.repeats is None:
            return catalogue.top(vectors, hidden, k, wanted)
        owner, items, scores = self._own_scores(users, vectors)
        own = ItemLists(list_starts(owner.numpy(), len(users)), items).to(self.device)
        others = catalogue.top(vectors, own.followed_by(hidden), k)
        is_shown = (catalogue.place[items] >= 0).cpu() & ~hidden.to(CPU).holds(owner, items)
        return merged(*others, *(values[is_shown].to(self.device) for values in (owner, items, scores)))

    def matrix(self, users: Tensor) -> Tensor:
        """[user, item]"""
        scores = self.scorer.matrix(vectors := self.user_vectors(users))
        if self.repeats:
            owner, items, own_scores = self._own_scores(users, vectors)
            scores[owner, items] = own_scores.to(scores)
        return scores

    def among(self, users: Tensor, items: Tensor) -> Tensor:
        """[user, n], for each user's ids `items` [user, n]."""
        return (
            self.matrix(users).gather(1, items) if self.repeats else self.scorer.among(self.user_vectors(users), items)
        )

    def scores(self, users: Tensor, items: Tensor) -> Tensor:
        """[pair]"""
        distinct, position = users.unique(return_inverse=True)
        scores = self._pair_scores(vectors := self.user_vectors(distinct), position, items)
        if self.repeats:
            owner, own, own_scores = (values.to(self.device) for values in self._own_scores(distinct, vectors))
            n_items = len(self.taste.items)
            keys, asked = owner * n_items + own, position * n_items + items
            is_own = torch.isin(asked, keys)
            scores[is_own] = own_scores[torch.searchsorted(keys, asked[is_own])]
        return scores

    def _pair_scores(self, vectors: Tensor, position: Tensor, items: Tensor) -> Tensor:
        parts = zip(position.split(PAIRS_AT_ONCE), items.split(PAIRS_AT_ONCE), strict=True)
        return torch.cat([self.scorer.pairs(vectors[some], their_items) for some, their_items in parts])

    def own_terms(self, users: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Of each of the users' own items, on the CPU: its user's position, pair, id, log match and log weight."""
        owner, pairs = self.tally.purchases.pairs_of(users)
        items = self.tally.purchases.sets.items[pairs]
        scores = self._pair_scores(vectors, owner.to(self.device), items.to(self.device)).cpu()
        weight = self.scorer.finite_weight[items].cpu()
        return owner, pairs, items, scores - weight, weight

    def _own_scores(self, users: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        assert self.repeats is not None
        owner, pairs, items, match, weight = self.own_terms(users, vectors)
        scores = self.repeats(self.tally.purchases, pairs, match, weight, self.choices)
        has_weight = self.scorer.log_weight[items].isfinite().cpu()  # An item of weight 0 stays last.
        return owner, items, scores.where(has_weight, match + weight)

    def predictions(self, users: Tensor, items: Tensor) -> Tensor:
        """`scores`, as probabilities if the model was fitted to impressions."""
        scores = self.scores(users, items)
        return self.scorer.probabilities(scores, items) if self.is_probability else scores
