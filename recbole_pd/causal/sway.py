"""Popularity sways some items more than others: one that people have strong views on hardly needs it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from recbole_pd.causal.appeal import Appeal
from recbole_pd.causal.steps import Steps

MOST_SPREAD = 0.3  # Of the items' own pulls, as a share of the common one. More would be fashion, and no guide.


def with_own_pulls(appeals: list[Appeal], steps: Steps, likeliest: Appeal, log_pull: NDArray) -> list[Appeal]:
    """The appeals, if item i's pull is 1 + δ[i] times the common `log_pull` [step, item] that `likeliest` goes with.

    δ has a normal prior, whose variance is estimated too. An item's appeal was measured at its own mean pull, so δ
    changes how much of its rows remain once that pull is gone. It takes several markets to show δ.
    """
    unpulled = np.exp(likeliest.mean + likeliest.variance / 2).astype(np.float32) * steps.open
    pulled, chosen = unpulled * np.exp(log_pull), steps.counts.astype(np.float32) * (steps.open > 0)
    totals, unpulled_totals = (values.sum(axis=1, keepdims=True).clip(min=1e-30) for values in (pulled, unpulled))
    expected = pulled / totals * chosen.sum(axis=1, keepdims=True)
    advantage = log_pull - np.log(totals / unpulled_totals)  # Over the other items on offer.
    usual = (expected * advantage).sum(axis=0) / expected.sum(axis=0).clip(min=1e-30)
    score = ((chosen - expected) * (advantage - usual)).sum(axis=0)
    information = (expected * (advantage - usual) ** 2).sum(axis=0)

    prior = np.clip((score**2 - information).sum() / max(information @ information, 1e-30), 0, MOST_SPREAD**2)
    variance = prior / (1 + prior * information)
    shift, doubt = -(score * variance).clip(-1, 1) * usual, variance * usual**2
    return [replace(one, mean=one.mean + shift - doubt / 2, variance=one.variance + doubt) for one in appeals]
