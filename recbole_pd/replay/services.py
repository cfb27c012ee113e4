"""A trained model as a service. It gives anyone a list, and takes in newer rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_pd.causal import learned
from recbole_pd.data.queries import Queries
from recbole_pd.data.rows import Rows
from recbole_pd.data.tally import Tally
from recbole_pd.evaluation.lists import Score, by_search
from recbole_pd.ranking.choices import Point
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.rerankers import RERANKERS
from recbole_pd.ranking.scoring import users_per_block
from recbole_pd.ranking.topk import Catalogue, best_items
from recbole_pd.training.optimizers import OptimizerArrays
from recbole_pd.training.updating import trained_on_newer


@dataclass(frozen=True)
class FittedService:
    """Ranks as a `Recommender` does. With the optimiser's state it trains on newer rows, as `update` does."""

    fitted: Fitted
    optimizer: OptimizerArrays | None = None

    def after(self, rows: Rows) -> FittedService:
        if self.optimizer is None:
            return FittedService(self.fitted.after(rows))
        return FittedService(*trained_on_newer(self.fitted.with_rows(rows), self.optimizer))

    def lists(self, queries: Queries, k: int, points: list[Point]) -> list[Tensor]:
        """[user, k] under each point's choices."""
        is_known, each = self.fitted.is_personal(queries.users), []
        for fitted in (self.fitted.under(**point) for point in points):
            each.append(lists := _same_for_all(fitted.popular, queries, k))
            if is_known.any():
                lists[is_known] = by_search(fitted, replace(queries, blocks=[queries.users[is_known]]), k, False)
        return each


@dataclass(frozen=True)
class ScoringService:
    """Ranks by any model's scores. A new item has the user's mean score, and a new user gets the learned forecast."""

    scores_after: Callable[[Rows | None], Callable[[Point], Score]]  # Given the later clicks, and then the choices.
    tally: Tally
    reranker: str | None

    def after(self, rows: Rows) -> ScoringService:
        return replace(self, tally=self.tally.with_items(int(rows.item.max()) + 1).after(rows.clicks()))

    def lists(self, queries: Queries, k: int, points: list[Point]) -> list[Tensor]:
        """[user, k] under each point's settings, of the re-ranker or else of the model."""
        forecast = learned.predict(self.tally.network(learned.NEAR), self.tally.activity)
        popular = _same_for_all(Catalogue.of_weights(forecast), queries, k)
        each = [popular.clone() for _ in points]
        reranker = RERANKERS[self.reranker](self.tally) if self.reranker else None
        known = torch.from_numpy(np.flatnonzero(np.isin(queries.users, self.tally.data.rows.user)))
        scorers = [self.score_under(point) for point in ([{}] if reranker else points)]
        for places in known.split(users_per_block(len(forecast))) if len(known) else ():
            users = queries.users[places]
            if reranker:
                found = reranker.lists(users, self._scores(users, queries, scorers[0]), k, points)
            else:
                found = [best_items(self._scores(users, queries, score), k) for score in scorers]
            for lists, block in zip(each, found, strict=True):
                lists[places] = block.cpu()
        return each

    @cached_property
    def score_under(self) -> Callable[[Point], Score]:
        newer = self.tally.newer
        return self.scores_after(Rows.concatenate(newer) if newer else None)

    def _scores(self, users: Tensor, queries: Queries, score: Score) -> Tensor:
        assert queries.hidden is not None
        with torch.no_grad():
            trained = score(users).scores.float()
        scores = F.pad(trained, (0, self.tally.data.n_items - trained.shape[1]))
        n_scored = (trained > -torch.inf).sum(1, keepdim=True).clamp(min=1)
        scores[:, trained.shape[1] :] = trained.nan_to_num(neginf=0).sum(1, keepdim=True) / n_scored
        scores[queries.hidden.pairs(users)] = scores[:, ~self.tally.activity.has_row] = -torch.inf
        return scores


type Service = FittedService | ScoringService


def _same_for_all(catalogue: Catalogue, queries: Queries, k: int) -> Tensor:
    """The catalogue's heaviest items, less each user's hidden ones."""
    assert queries.hidden is not None
    blocks = queries.users.split(catalogue.users_at_once(k))
    return torch.cat(
        [catalogue.top(torch.zeros(len(b), 1, dtype=torch.float32), queries.hidden.of_users(b), k)[1] for b in blocks]
    )
