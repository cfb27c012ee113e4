"""The popularity-conditioned losses. Each declares what it needs, and nothing else tests for one by name."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.special import logit
from torch import Tensor

from recbole_pd.causal.popularity import popularity, rank_bands
from recbole_pd.data.batches import Batch
from recbole_pd.data.rows import StagedRows
from recbole_pd.models.formulas import bpr, conditioned
from recbole_pd.models.registry import takes_loss
from recbole_pd.ranking.backbones import MF
from recbole_pd.ranking.lookup import Lookup, Table, pick
from recbole_pd.ranking.weights import Intervening

DROP_COST = 100.0  # The log likelihood that a drop of 1 must earn, so that m^γ is kept wherever it fits as well.


def pairwise(scores: Tensor) -> Tensor:
    """−log σ(s⁺ − s⁻), averaged over the negatives. scores: [1 + negatives, row], with the positive first."""
    return bpr(scores[0], scores[1:], 1, 1).mean(dim=0)


def binary(logits: Tensor) -> Tensor:
    """The log loss of the positive, plus the mean over the negatives. logits: as for `pairwise`."""
    return F.softplus(-logits[0]) + F.softplus(logits[1:]).mean(dim=0)


@torch.no_grad()
def select_hardest_negatives(batch: Batch, backbone: MF, candidate_count: int, rng: torch.Generator) -> Batch:
    """RecBole's dynamic sampling: of each negative's `candidate_count` candidates, keep the highest-scoring one."""
    if candidate_count == 1 or len(batch.items) == 1:
        return batch
    candidates = batch.items[1:].reshape(candidate_count, -1, len(batch))
    dots = backbone.dots(batch, Lookup(0.0), rng)[1:].reshape(candidates.shape)
    hardest = candidates.gather(0, dots.argmax(dim=0, keepdim=True))[0]
    return replace(batch, items=torch.cat([batch.items[:1], hardest]))


def user_weights(users: NDArray, n_users: int, power: float) -> NDArray:
    """[user]: (their number of rows)^−power, scaled so that the rows' mean is 1."""
    weights = np.bincount(users, minlength=n_users).clip(min=1) ** -float(power)
    return weights / weights[users].mean()


class Loss:
    """Fits P(C=1 | i, u, z_t) ∝ match(u·v) · m[t,i]^γ."""

    match = "exp"
    negatives: Literal["own", "shared", "none"] = "own"  # Drawn for each row, for each batch, or not at all.
    needs_labels = False  # If so, it learns from every impression, and scores are probabilities.
    is_choice = False  # If so, it fits the chance of each item being the one that is chosen.

    def __init__(self, data: StagedRows, start: Intervening, device: torch.device) -> None:
        """`start` says what popularity does, as far as that is known before training."""
        self.n_items = data.n_items
        self.start = replace(
            start, drops=(), corrections=(), is_probability=self.needs_labels, is_choice=self.is_choice
        )
        m = popularity(data.counts, start.smoothing, start.carry)
        self.effects = torch.as_tensor(m**start.gamma, dtype=torch.float32, device=device)
        self.tables: dict[str, Table] = {}  # Its own parameters. One called item_bias is added to u·v in ranking.

    def __call__(self, batch: Batch, backbone: MF, lookup: Lookup, random: torch.Generator) -> Tensor:
        """[row]"""
        raise NotImplementedError

    def weigh(self) -> Intervening:
        """What popularity does, as far as training has learned it."""
        return self.start

    def item_biases(self) -> Tensor | None:
        """[item, 1]: a copy of what is added to u·v in ranking, if anything is."""
        return self.tables["item_bias"].weight.detach().clone() if "item_bias" in self.tables else None

    def effect(self, items: Tensor, stages: Tensor) -> Tensor:
        """m[t,i]^γ"""
        return pick(self.effects, items.add(stages, alpha=self.n_items))


class Bpr(Loss):
    """The paper's loss: BPR on (ELU(u·v) + 1) · m^γ, with both items read at the positive's stage."""

    match = "elu"

    def __call__(self, batch: Batch, backbone: MF, lookup: Lookup, random: torch.Generator) -> Tensor:
        dots, effects = backbone.dots(batch, lookup, random), self.effect(batch.items, batch.stages)
        return conditioned(dots[0], dots[1:], effects[0], effects[1:]).mean(dim=0)


class Softmax(Loss):
    """−log P(i | u, t), for P ∝ exp(u·v) · m^γ over the stage's items that the user does not have.

    Each negative is divided by its chance q of being drawn, which makes their sum an unbiased estimate of the stage's.
    """

    negatives, is_choice = "shared", True

    def __init__(self, data: StagedRows, start: Intervening, device: torch.device) -> None:
        super().__init__(data, start, device)
        self.seen = data.rows.sets(data.n_users, data.n_items).to(device)

    def __call__(self, batch: Batch, backbone: MF, lookup: Lookup, random: torch.Generator) -> Tensor:
        shared, runs = batch.shared, batch.runs
        assert shared is not None
        own, negatives = backbone.shared_dots(batch, shared, lookup, random)
        positive = own + self.effect(batch.items[0], batch.stages).log()
        negatives = negatives.float()
        with torch.no_grad():  # Shifts by constants leave the gradient as it is.
            negatives += (self.effect(shared.items, batch.stages[0]).log() - shared.log_q)[:, None]
            self.seen.hide(negatives, shared.in_teams(pick(batch.users, runs.firsts)), shared.items)
        return F.softplus(pick(_LogSumExp.apply(negatives), runs.of_rows) - positive)


class _LogSumExp(torch.autograd.Function):
    """Over the last axis, which may be all −inf. It overwrites its input, which halves the passes over it."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        top = values.amax(dim=-1, keepdim=True).clamp_(min=-1e30)
        powers = values.detach().sub_(top).exp_()
        total = powers.sum(dim=-1, keepdim=True).clamp_(min=1)
        context.save_for_backward(powers, total)
        return total.log() + top

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        powers, total = context.saved_tensors
        return powers * (gradient / total)


class Pointwise(Loss):
    """The log loss of P(C=1 | i, u, z) = σ(u·v + b_i) · m^γ · exp(c_i − the drop of the item's rank band).

    The drops grow from the top band down. They let conformity take a shape that no power has, such as a step.
    Exposure that follows the user inflates some items' counts by a steady factor, which the corrections c_i undo.
    """

    match, negatives, needs_labels = "sigmoid", "none", True

    def __init__(self, data: StagedRows, start: Intervening, device: torch.device) -> None:
        super().__init__(data, replace(start, gamma=1.0), device)
        self.clicked = torch.tensor(data.rows.clicked, device=device)
        m = popularity(data.counts, start.smoothing, start.carry)
        click_rate = data.rows.clicked.sum() / (data.counts * m**start.gamma).sum()
        self.item_bias = Table(data.n_items, 1, float(logit(click_rate.clip(1e-4, 0.9))), penalised=False, rate=2.5)
        # γ is the absolute value, whose gradient at 0 is 0. So a γ that starts at 0 stays there.
        self.signed_gamma = Table(1, 1, start.gamma, penalised=False, rate=1)
        self.tables = {"item_bias": self.item_bias, "signed_gamma": self.signed_gamma}
        if len(start.drops):
            self.bands = torch.from_numpy(rank_bands(m, len(start.drops))).to(device)
            self.tables["signed_steps"] = steps = Table(1, len(start.drops), 0.0, penalised=False, rate=0.2)
            steps.weight.data[0] = torch.tensor(np.diff(start.drops, prepend=0))
            self.tables["corrections"] = corrections = Table(data.n_items, 1, 0.0, penalised=False, rate=0.3)
            corrections.weight.data[: len(start.corrections), 0] = torch.tensor(start.corrections)

    def weigh(self) -> Intervening:
        learned = replace(self.start, gamma=abs(self.signed_gamma.weight.item()))
        if "signed_steps" not in self.tables:
            return learned
        drops, corrections = _drops(self.tables["signed_steps"].weight[0]), self.tables["corrections"].weight[:, 0]
        return replace(learned, drops=drops.tolist(), corrections=corrections.tolist())

    def __call__(self, batch: Batch, backbone: MF, lookup: Lookup, random: torch.Generator) -> Tensor:
        items, first = batch.items[0], batch.stages.new_zeros(1)
        logits = backbone.dots(batch, lookup, random)[0] + lookup.values(self.item_bias, items)
        log_m = self.effect(items, batch.stages).log()  # The base class was given a γ of 1.
        log_p = F.logsigmoid(logits) + lookup.values(self.signed_gamma, first).abs() * log_m
        prior: Tensor | float = 0.0
        if "signed_steps" in self.tables:
            drops = _drops(lookup.rows(self.tables["signed_steps"], first)[0])
            log_p = log_p - pick(drops, pick(self.bands, items.add(batch.stages, alpha=self.n_items)))
            log_p = log_p + lookup.values(self.tables["corrections"], items)
            prior = drops[-1] * DROP_COST / len(self.clicked)
        log_p = log_p.clamp(max=-1e-6)
        return prior - torch.where(self.clicked[batch.rows], log_p, (-log_p.expm1()).log())


def _drops(steps: Tensor) -> Tensor:
    """A step that falls below 0 gets no more gradient, so those that the rows do not call for end at exactly 0."""
    return steps.where(steps >= 0, 0).cumsum(0)  # They start at 0, where `clamp` has no gradient.


LOSSES: dict[str, type[Loss]] = {"bpr": Bpr, "softmax": Softmax, "pointwise": Pointwise}
FOR_IMPRESSIONS = "pointwise"


def loss_of(config: Any) -> type[Loss]:
    """The config's loss, if its model takes one. Any other model needs what the base class declares."""
    return LOSSES[config["loss"]] if takes_loss(config.model_class) else Loss
