"""Each item's own appeal, given how strongly popularity pulls: P(i | step) ∝ appeal[i] · m[step, i]^γ.

Log appeal has a normal prior, whose centre and width are estimated too. Given a rate for each step, an item's number of
rows is a Poisson draw, so the items can be dealt with one by one. EM alternates between the rates and the items.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray
from scipy.special import wrightomega

from recbole_pd.causal.steps import Steps

NODES, NODE_WEIGHTS = hermegauss(7)
ROUNDS, TOLERANCE = 60, 0.01  # Of EM, and the gain in log evidence at which it stops.
PRIOR_WIDTH, PRIOR_ITEMS = 0.5, 2  # A guess at the prior's width, and how many items' worth of evidence it has.


@dataclass(frozen=True)
class Appeal:
    """The posterior of log appeal, under one γ."""

    mean: NDArray  # [item]
    variance: NDArray  # [item]
    width: float  # Of the prior.
    log_evidence: float  # How likely the log is, whatever the appeals.


class Choices:
    """The rows that are evidence, under one shape of popularity."""

    def __init__(self, steps: Steps, log_m: NDArray) -> None:
        chosen = steps.counts * (steps.open > 0)
        self.open, self.log_m = steps.open, log_m
        self.step_rows, self.item_rows = chosen.sum(axis=1), chosen.sum(axis=0)
        self.chosen_log_m = float((chosen * log_m).sum())

    def appeal(self, gamma: float, start: Appeal | None = None) -> Appeal:
        pull = np.exp(np.float32(gamma) * self.log_m) * self.open
        found = start or Appeal(np.zeros(pull.shape[1]), np.zeros(pull.shape[1]), 1.0, -np.inf)
        previous = -np.inf
        for _ in range(ROUNDS):
            expected = np.exp(found.mean - found.mean.mean() + found.variance / 2).astype(np.float32)
            rates = self.step_rows / (pull @ expected).clip(min=1e-30)
            width = _width(found)
            mean, variance, log_evidence = _posterior(self.item_rows, rates.astype(np.float32) @ pull, width)
            log_evidence += gamma * self.chosen_log_m + self.step_rows @ np.log(np.where(rates > 0, rates, 1))
            log_evidence -= PRIOR_ITEMS * (np.log(width) + (PRIOR_WIDTH / width) ** 2 / 2)
            found = Appeal(mean, variance, width, log_evidence)
            if abs(log_evidence - previous) < TOLERANCE:
                break
            previous = log_evidence
        return found


def _width(found: Appeal) -> float:
    """MacKay's update, which gets there in far fewer rounds than EM's own."""
    informed = (1 - found.variance / found.width**2).clip(min=0).sum()
    squares = np.square(found.mean - found.mean.mean()).sum()
    return float(np.sqrt((squares + PRIOR_ITEMS * PRIOR_WIDTH**2) / (informed + PRIOR_ITEMS))) if squares else 1.0


def _posterior(rows: NDArray, exposure: NDArray, width: float) -> tuple[NDArray, NDArray, float]:
    """The mean and variance of θ, and the log evidence, where rows ~ Poisson(exposure · e^θ) and θ ~ N(0, width²).

    The integrals are by Gauss-Hermite quadrature about the mode.
    """
    exposure, prior = exposure.astype(float).clip(min=1e-30), width**2
    mode = prior * rows - wrightomega(np.log(prior * exposure) + prior * rows)
    scale = (exposure * np.exp(mode) + 1 / prior) ** -0.5
    theta = mode + scale * NODES[:, None]
    logs = rows * theta - exposure * np.exp(theta) - theta**2 / (2 * prior) + NODES[:, None] ** 2 / 2
    peak = logs[len(NODES) // 2]
    weights = NODE_WEIGHTS[:, None] * np.exp(logs - peak)
    total = weights.sum(axis=0)
    mean = (weights * theta).sum(axis=0) / total
    variance = (weights * (theta - mean) ** 2).sum(axis=0) / total
    return mean, variance, float((peak + np.log(total * scale / width)).sum())
