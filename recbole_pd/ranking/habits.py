"""Learning a `Habit`, by likelihood on rows that the model has not seen."""

import torch
from torch import Tensor

from recbole_pd.data.queries import Queries
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.repeats import Habit

MOST_USERS, RIVALS, UNITS, STEPS = 4000, 100, 8, 80
PENALTY = 3.0  # On the network's weights, in users' worth of evidence.


@torch.enable_grad()
def likeliest_habit(fitted: Fitted, queries: Queries) -> Habit | None:
    """Fit each user's choice among their own items and the best of the others. None if nobody chose either."""
    random, own = torch.Generator().manual_seed(fitted.seed), fitted.tally.purchases
    users = queries.users[torch.randperm(len(queries.users), generator=random)[:MOST_USERS]]
    owner, pairs, items, match, weight = fitted.own_terms(users, fitted.user_vectors(users))
    blocks = users.split(fitted.catalogue.users_at_once(RIVALS))
    best = (fitted.catalogue.top(fitted.user_vectors(block), own.sets.of_users(block), RIVALS) for block in blocks)
    rival_scores, rivals = map(torch.cat, zip(*best, strict=True))
    rival_owner, rank = rivals.nonzero().T
    owners, rival_scores = torch.cat([owner, rival_owner]), rival_scores[rival_owner, rank]
    is_chosen = queries.positives.contains(users[owners], torch.cat([items, rivals[rival_owner, rank]]))
    if not is_chosen.any():
        return None
    wanted = is_chosen.float() / queries.positives.sizes()[users][owners]  # What finding the item adds to recall.

    features = own.features[pairs]
    mean, spread = features.mean(dim=0), features.std(dim=0, correction=0).clamp(min=0.1)
    standard, n_features = (features - mean) / spread, len(mean)
    hidden = torch.randn(n_features + 1, UNITS, generator=random, dtype=torch.float32) * 0.3
    output = torch.zeros(n_features + UNITS + 1, dtype=torch.float32)
    habit, scale = Habit(hidden.new_full((2,), 0.5), hidden, output), hidden.new_tensor(0.5)
    parameters = [values.requires_grad_() for values in (scale, *vars(habit).values())]
    optimizer = torch.optim.LBFGS(parameters, max_iter=STEPS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = torch.cat([habit.of_features(standard, match, weight), scale * rival_scores])
        penalty = PENALTY / 2 * (habit.hidden.square().sum() + habit.output[:-1].square().sum())
        value = (penalty - wanted @ _log_shares(logits, owners, len(users))) / wanted.sum()
        value.backward()
        return value

    optimizer.step(loss)
    with torch.no_grad():  # Into the terms of the features and the scores as they are.
        hidden = _unstandardised(habit.hidden, mean, spread)
        output = _unstandardised(habit.output[:, None], mean, spread)[:, 0]
        return Habit(habit.powers.clamp(min=0) / scale.clamp(min=0.05), hidden, output / scale.clamp(min=0.05))


def _log_shares(logits: Tensor, owners: Tensor, n_users: int) -> Tensor:
    """A log softmax over each user's entries."""
    highest = logits.new_zeros(n_users).scatter_reduce(0, owners, logits.detach(), "amax", include_self=False)
    logits = logits - highest[owners]
    return logits - logits.new_zeros(n_users).index_add(0, owners, logits.exp()).log()[owners]


def _unstandardised(weights: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
    """`weights` [input + 1, n] start with the features' rows, and end with the bias."""
    weights = weights.clone()
    weights[: len(mean)] /= spread[:, None]
    weights[-1] -= mean @ weights[: len(mean)]
    return weights
