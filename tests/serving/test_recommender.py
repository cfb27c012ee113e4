import json
import logging
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import recbole_pd
from recbole_pd import InputError
from recbole_pd.causal.interventions import INTERVENTIONS
from recbole_pd.ranking.weights import forecast
from tests.support import clicks, command, python

ODD = {
    "u0": "007",
    "u1": "7",
    "u2": "NA",
    "u3": "[PAD]",
    "u4": "=1+1",
    "i0": "null",
    "i1": "1234567890123456789",
    "i2": "日本",
    "i3": "@x",
}
LOG = clicks().replace(ODD)


@pytest.fixture(scope="module")
def model():
    return recbole_pd.fit(LOG, epochs=4)


def seen_by(user):
    return set(LOG.item_id[LOG.user_id == user])


def test_fit_validates_beside_popularity_then_trains_on_everything(model):
    assert model.validation["PDAPlus"]["recall@20"] > model.validation["MostPop"]["recall@20"]
    assert (set(model.users), set(model.items)) == (set(LOG.user_id), set(LOG.item_id))
    assert model._state.fitted.tally.data.counts.sum() == len(LOG)


def test_fit_ignores_row_order_and_leaves_no_trace(model):
    given, state = LOG.sample(frac=1, random_state=0), (random.getstate(), torch.get_rng_state().tolist())
    before = given.copy()
    pd.testing.assert_frame_equal(recbole_pd.fit(given, epochs=4).recommend(), model.recommend())
    pd.testing.assert_frame_equal(given, before)
    assert (random.getstate(), torch.get_rng_state().tolist()) == state
    assert not list(Path().iterdir())


@pytest.mark.parametrize("intervention", [*INTERVENTIONS, {"null": 5, "@x": 1}])
def test_lists_are_the_best_unseen_scores_alone_or_in_a_batch(model, intervention):
    lists = model.recommend(k=5, intervention=intervention)
    for user in ("007", "7", "[PAD]"):
        scores = pd.Series(model.score(user, model.items, intervention), model.items).drop(seen_by(user)).nlargest(5)
        for found in (lists[lists.user_id == user], model.recommend(user, 5, intervention)):
            assert (found.item_id.tolist(), found["rank"].tolist()) == (scores.index.tolist(), [1, 2, 3, 4, 5])
            assert found.score.tolist() == pytest.approx(scores.tolist(), abs=1e-4)


def test_a_short_list_is_never_padded_with_masked_items(model):
    seen, unseen = sorted(seen_by("7")), sorted(set(model.items) - seen_by("7"))
    assert set(model.recommend([7], k=1000).item_id) == set(unseen)
    assert set(model.recommend("7", k=1000, include_seen=True).item_id) == set(model.items)
    assert model.recommend("7", candidates=[seen[0], *unseen[:2], "new"], blocked=unseen[0]).item_id.tolist() == [
        unseen[1]
    ]
    assert model.recommend("7", candidates=[]).empty and model.recommend([]).empty


def test_unknown_users_get_forecast_popularity_marked_as_such(model):
    found = model.recommend(["stranger", "7"], k=3, intervention="deconfounded")
    assert found.source.tolist() == ["popularity"] * 3 + ["personal"] * 3
    assert (
        found.item_id[:3].tolist()
        == model.items[np.argsort(-forecast(model._state.fitted.tally, model.settings)[1:])[:3]].tolist()
    )
    with pytest.raises(InputError, match="does not know the user 'stranger'"):
        model.score("stranger", "null")


def test_history_makes_a_new_users_list_personal(model):
    liked = [f"i{n}" for n in range(4, 40, 3)]
    found = model.recommend(
        "new", 8, "deconfounded", history=pd.DataFrame({"user": "new", "item": liked, "time": 1.8e9})
    )
    assert set(found.source) == {"personal"}
    assert not set(found.item_id) & set(liked)
    assert sum(item[0] == "i" and int(item[1:]) % 3 == 1 for item in found.item_id) >= 6


def test_history_added_in_two_steps_equals_one_and_survives_saving(model):
    users = ["z", model.users[9], "a", "z", model.users[9], "m"]
    rows = pd.DataFrame({"user": users, "item": model.items[[3, 80, 5, 6, 81, 8]], "time": 1.8e9 + np.arange(6)})
    model.with_history(rows[:3]).with_history(rows[3:]).save("later")
    later = recbole_pd.load("later")
    assert list(later.users) == [*model.users, "z", "a", "m"]
    expected = model.recommend(users, 90, "deconfounded", history=rows)
    pd.testing.assert_frame_equal(later.recommend(users, 90, "deconfounded"), expected)
    assert expected.merge(rows, left_on=["user_id", "item_id"], right_on=["user", "item"]).empty


def test_history_moves_the_forecast_but_rows_already_known_change_nothing(model):
    rare = model.recommend("stranger", k=1000).item_id.iloc[-1]
    surge = pd.DataFrame({"user": range(1000, 1400), "item": rare, "time": 1.8e9})
    assert model.with_history(surge).recommend("stranger", k=1).item_id[0] == rare
    assert model.recommend(k=1, history=surge).user_id.nunique() == len(model.users) + 400
    pd.testing.assert_frame_equal(model.with_history(LOG).recommend(), model.recommend())


def test_probabilities_after_labels_are_each_items_rate_of_clicks():
    random = np.random.default_rng(0)
    rates = np.linspace(0.1, 0.7, 10)
    shown = pd.DataFrame({"user": random.integers(40, size=20_000), "item": np.arange(20_000) % 10})
    shown = shown.assign(time=shown.index, bought=random.random(20_000) < rates[shown.item])
    fitted = recbole_pd.fit(shown, label="bought", epochs=5)
    assert set(fitted.validation["PDAPlus"]) == {"auc", "logloss"}
    for name in INTERVENTIONS:
        found = np.mean([fitted.score(user, range(10), name) for user in fitted.users], axis=0)
        assert found == pytest.approx(rates, abs=0.04)


def test_without_validation_epochs_fit_trains_them_all():
    assert recbole_pd.fit(LOG, epochs=2, eval_step=0).settings["epochs"] == 2


def test_tiny_and_timeless_logs_still_fit():
    tiny = recbole_pd.fit(pd.DataFrame({"user": list("aabc"), "item": list("xyxz"), "time": range(4)}))
    assert set(tiny.recommend("b").item_id) == {"y", "z"}
    assert "one stage" in repr(recbole_pd.fit(LOG.drop(columns="timestamp"), model="PD", epochs=1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"model": "BPR"}, "model must be"), ({"model": "TIDE"}, "model must be"), ({"epohcs": 2}, "Did you mean epochs")],
)
def test_fit_refuses_what_it_cannot_use(settings, message):
    with pytest.raises(InputError, match=message):
        recbole_pd.fit(LOG, **settings)


@pytest.mark.parametrize("k", [0, -1, 2.5, 10**9])
def test_k_is_checked(model, k):
    with pytest.raises(InputError, match="k must be"):
        model.recommend(k=k)


def test_two_commands_go_from_a_log_to_recommendations(model, caplog):
    LOG.to_csv("log.csv", index=False)
    Path("settings.yaml").write_text("epochs: 4")
    assert "Trending" in command("fit", "log.csv", "--out", "model", "--config_files", "settings.yaml")
    Path("log.csv").unlink()
    for name in ("out.parquet", "out.csv"):
        command("recommend", "model", "--k", 90, "--out", name)
    exact, text = pd.read_parquet("out.parquet"), pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    pd.testing.assert_frame_equal(exact, model.recommend(k=90).astype({"source": "str"}))
    for column in ("user_id", "item_id"):
        assert text[column].tolist() == exact[column].replace({"=1+1": "'=1+1", "@x": "'@x"}).tolist()
    assert logging.getLogger("recbole_pd").propagate


def test_recommend_takes_its_lists_from_files(model):
    model.save("model")
    files = {"users": "new\n", "candidates": "item\ni5\ni6\ni7\ni8", "blocked": "i5", "history": "user,item\nnew,i6"}
    files["intervention"] = "item;popularity\ni8;10\ni7;0"
    for name, text in files.items():
        Path(name).write_text(text)
    command("recommend", "model", "--out=out.csv", *(f"--{name}={name}" for name in files))
    assert pd.read_csv("out.csv").item_id.tolist() == ["i8", "i7"]


def test_serving_imports_no_recbole_and_help_imports_no_torch(model):
    model.save("model")
    script = """
import sys, recbole_pd.cli
assert not {"torch", "numpy"} & set(sys.modules)
recbole_pd.load("model").recommend("7")
print("recbole" in sys.modules)
import recbole, torch
assert not torch.is_anomaly_enabled()
"""
    assert python("-c", script).splitlines()[-1] == "False"


@pytest.mark.parametrize("name", ["model.json", "arrays.safetensors"])
def test_a_truncated_folder_is_named_as_damaged(model, name):
    model.save("model")
    path = Path("model", name)
    path.write_bytes(path.read_bytes()[:-50])
    assert "damaged" in command("recommend", "model", "--out=out.csv", fails=True)


def test_a_newer_folder_asks_for_an_upgrade(model):
    model.save("model")
    path = Path("model/model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="version 99.*Upgrade"):
        recbole_pd.load("model")


def test_only_a_model_of_ours_is_replaced(model):
    model.save("model")
    model.save("model")
    shutil.copytree("model", "mixed")
    Path("mixed/notes.txt").write_text("mine")
    Path("other").mkdir()
    Path("other/model.json").write_text("{}")
    for target in ("mixed", "other"):
        assert "holds something other" in command("fit", "no-such-log.csv", "--out", target, fails=True)
    assert "which is a file" in command("fit", "no-such-log.csv", "--out=mixed/notes.txt", fails=True)
    assert Path("mixed/notes.txt").read_text() == "mine"
