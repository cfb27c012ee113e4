"""Each recipe in docs/architecture.md runs as written, and its model is served as it was trained."""

import runpy
from pathlib import Path

import pytest

import recbole_pd
from recbole_pd import InputError
from recbole_pd.ranking.backbones import BACKBONES
from tests.ranking.test_contract import assert_one_model, trained_on
from tests.support import ROOT
from tests.test_docs import examples

BASELINE, BACKBONE, LOSS = (text for language, text in examples(ROOT / "docs/architecture.md") if language == "python")


def follow(recipe, log):
    log.to_csv("log.csv", index=False)
    Path("recipe.py").write_text(recipe)
    return runpy.run_path("recipe.py", run_name="__main__")


def test_a_baseline(log):
    assert_one_model(trained_on(log, follow(BASELINE, log)["Hinge"]))


def test_a_backbone(log):
    follow(BACKBONE, log)
    assert_one_model(trained_on(log, backbone="Projected"))
    del BACKBONES["Projected"]
    with pytest.raises(InputError, match="backbone is Projected.*Import the module"):
        recbole_pd.load("model")


def test_a_loss(log):
    follow(LOSS, log)
    assert_one_model(trained_on(log, loss="logistic"))
