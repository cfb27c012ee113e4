"""Search spaces, and how trials follow from scores."""

import os
import stat
from pathlib import Path

import pytest
from recbole.model.general_recommender.lightgcn import LightGCN

from recbole_pd.leaderboard import jobs
from recbole_pd.leaderboard.plan import SPACES, RowEntry
from recbole_pd.leaderboard.store import Result
from recbole_pd.models.pd import PDA
from tests.leaderboard.test_benchmark import benchmark


@pytest.mark.parametrize("parent", [PDA, LightGCN])
def test_a_subclass_inherits_its_parents_search_space(parent):
    subclass = type("Variant", (parent,), {"__module__": "my_models"})
    assert RowEntry(model="my_models:Variant").space(subclass) == SPACES[parent.__name__]


@pytest.mark.parametrize("low", [0.0001, 0.05], ids=["defaults inside the space", "defaults outside the space"])
def test_the_search_follows_the_scores_while_the_defaults_lead(toy, monkeypatch, low):
    validate = jobs._Work.validate

    def get_suggestions(sign):
        suggestions, results = [], []

        def score_by_learning_rate(work, row, settings):
            suggestions.append(settings)
            results.append(results[0] if results else validate(work, row, settings))
            merit = sign * settings["learning_rate"] if settings else 10
            return Result(results[0].values | {"settings": settings, "merit": merit})

        monkeypatch.setattr(jobs._Work, "validate", score_by_learning_rate)
        row = {"model": "FastBPR", "search": {"learning_rate": {"low": low, "high": 0.1}}}
        benchmark(f"out{sign}", models={"Row": row}, trials=14, seeds=[1])
        return suggestions

    ascending, descending = get_suggestions(1), get_suggestions(-1)
    assert ascending[0] == {} and ascending[:3] == descending[:3]
    assert ascending[3:] != descending[3:]


def test_results_follow_the_umask(toy):
    previous = os.umask(0o002)
    try:
        benchmark("out", models=["MostPop"])
    finally:
        os.umask(previous)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (Path("out"), *Path("out").rglob("*"))}
    assert modes == {(True, 0o775), (False, 0o664)}
