"""How much the forecast should weigh against the match, estimated by likelihood on rows that the model has not seen."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax
from torch import Tensor

from recbole_pd.data.queries import Queries
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.scoring import users_per_block

MOST_USERS, MOST_SCORES, DRAWS = 4000, 100_000_000, 256
START = np.array([0.5, 1.0])
LEAST_SCALE = 0.05  # Here the model is as good as a counter.
PRIOR = 5.0  # The pull towards `START`, in users' worth of evidence.

type Case = tuple[Fitted, Queries]
"""A model, and what users went on to choose."""


def likeliest_gamma(cases: Iterable[Case]) -> float:
    """Fit P(i | u) ∝ match(u, i)^s · m̃[i]^a to the users' positives. It ranks as γ̃ = a / s does."""
    if not (blocks := [block for fitted, queries in cases for block in _blocks(fitted, queries)]):
        return float(START[1] / START[0])
    drawn, chosen = (torch.cat(parts).numpy() for parts in zip(*blocks, strict=True))
    total = chosen.sum(axis=0, dtype=float)

    def loss(powers: NDArray) -> tuple[float, NDArray]:
        """The items were drawn under `START`, so each one stands for others as far as these powers favour it more."""
        logits = np.einsum("ufi,f->ui", drawn, powers - START)
        shares = softmax(logits, axis=1)
        log_totals = logits.max(axis=1) - np.log(shares.max(axis=1))
        value = log_totals.sum() - total @ (powers - START) + PRIOR * np.square(powers - START).sum()
        gradient = np.einsum("ui,ufi->f", shares, drawn) - total + 2 * PRIOR * (powers - START)
        return value / len(drawn), gradient / len(drawn)

    scale, power = minimize(loss, START, jac=True, method="L-BFGS-B", bounds=[(LEAST_SCALE, None), (0, 1.5)]).x
    return round(float(power / scale), 2)


def _blocks(fitted: Fitted, queries: Queries) -> Iterator[tuple[Tensor, Tensor]]:
    """The evidence of some of the users whom the model knows, and who chose an item that it knows."""
    random, n_items = torch.Generator().manual_seed(fitted.seed), len(fitted.taste.items)
    owner, item = queries.positives.pairs(queries.users)
    users = queries.users[owner[item < n_items].unique()]
    users = users[fitted.is_personal(users.to(fitted.device)).cpu()]
    users = users[torch.randperm(len(users), generator=random)[: min(MOST_USERS, max(500, MOST_SCORES // n_items))]]
    matching = fitted.under(intervention="forecast", intervention_gamma=0.0)
    log_forecast = fitted.under(intervention="forecast", intervention_gamma=1.0).scorer.finite_weight.cpu()
    for block in users.split(users_per_block(n_items)) if len(users) else ():
        yield _evidence(matching, log_forecast, block, queries, random)


def _evidence(
    matching: Fitted, log_forecast: Tensor, users: Tensor, queries: Queries, random: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Log match and log forecast, of items drawn for each user [user, 2, item] and as a mean over their positives."""
    matches = matching.scorer.matrix(matching.user_vectors(users.to(matching.device))).cpu()
    owner, item = queries.positives.pairs(users)
    owner, item = owner[item < len(log_forecast)], item[item < len(log_forecast)]
    sums = torch.zeros(len(users), 2, dtype=torch.float32).index_add_(
        0, owner, torch.stack([matches[owner, item], log_forecast[item]], 1)
    )
    logits = torch.add(START[1] * log_forecast, matches, alpha=START[0])
    logits[:, 0] = -torch.inf
    if queries.hidden is not None:
        logits[queries.hidden.pairs(users)] = -torch.inf
    cumulative = logits.softmax(dim=1).cumsum_(dim=1)
    points = (torch.arange(DRAWS) + torch.rand(len(users), 1, generator=random, dtype=torch.float32)) / DRAWS
    items = torch.searchsorted(cumulative, points * cumulative[:, -1:]).clamp(1, len(log_forecast) - 1)
    return torch.stack([matches.gather(1, items), log_forecast[items]], dim=1), sums / owner.bincount()[:, None]
