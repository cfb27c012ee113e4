from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recbole_pd
from recbole_pd import InputError, experiment
from recbole_pd.host.adapters.user_log import hold_out
from recbole_pd.serving import choosing, fitting
from tests.support import clicks, command

LOG = clicks()
END = LOG.timestamp.max()
SMALL = {"epochs": 2, "embedding_size": 8}


@pytest.fixture(scope="module")
def model():
    return recbole_pd.fit(LOG, **SMALL)


def assert_same(first, second):
    assert first.validation == second.validation
    pd.testing.assert_frame_equal(first.recommend(), second.recommend())


@settings(max_examples=4)
@given(st.integers(0, 99), st.floats(0.05, 2), st.booleans())
def test_exact_duplicates_change_nothing(seed, share, repeatable):
    log = clicks(600, 30, 30, seed)
    doubled = pd.concat([log.sample(frac=share, replace=True, random_state=seed), log])
    assert_same(*(recbole_pd.fit(rows, repeatable=repeatable, **SMALL) for rows in (log, doubled)))


def test_later_repeats_and_a_label_that_never_varies_change_nothing(model):
    repeated = pd.concat([LOG, LOG[:900].assign(timestamp=END + 1)]).assign(click=1)
    assert_same(recbole_pd.fit(repeated, **SMALL), model)


def test_a_log_in_which_nothing_was_clicked_is_refused():
    with pytest.raises(InputError, match="every label is 0.*--label ''"):
        recbole_pd.fit(LOG.assign(click=0))


def crawl(items):
    return pd.DataFrame({"user_id": "bot", "item_id": items, "timestamp": END + 1 + np.arange(len(items))})


@pytest.mark.parametrize("size", [200, 3000])
def test_a_crawler_changes_nobody_elses_list_and_keeps_its_own(model, size):
    flooded = recbole_pd.fit(pd.concat([LOG, crawl(["i1", *(f"x{n}" for n in range(size))])]), **SMALL)
    assert flooded.validation == model.validation
    everyone = [*model.users, "stranger"]
    pd.testing.assert_frame_equal(flooded.recommend(everyone), model.recommend(everyone))
    own = flooded.recommend("bot", k=1000)
    assert set(own.source) == {"personal"} and set(own.item_id) == set(model.items) - {"i1"}


@pytest.mark.parametrize("size", [60, 3000])
def test_one_users_repeats_make_no_item_popular_in_fitting_or_history(size):
    values = {"repeatable": True, "forecast": "decay", "forecast_half_life": 0.1, **SMALL}
    model = recbole_pd.fit(LOG, **values)
    rare = model.recommend("stranger", k=1000).item_id.iloc[-1]
    for later in (
        model.with_history(crawl([rare] * size)),
        recbole_pd.fit(pd.concat([LOG, crawl([rare] * size)]), **values),
    ):
        assert rare not in later.recommend("stranger", k=3).item_id.tolist()


@pytest.mark.parametrize("values", [{}, {"repeatable": True}, {"eval_args": {"mode": "uni10"}}])
def test_the_printed_score_is_that_of_the_lists_given_unasked(monkeypatch, values):
    """`fit` is made to end on the model that it validated, whose served lists are then scored by hand."""
    log = pd.concat([LOG, LOG.assign(timestamp=LOG.timestamp + 1000)[::2]]).sort_values("timestamp")
    trainings, train, held_out = [], experiment.train_to_choose, []

    def remember(dataset):
        held_out.append(hold_out(dataset))
        return held_out[0]

    monkeypatch.setattr(choosing, "hold_out", remember)
    monkeypatch.setattr(experiment, "train_to_choose", lambda *given: trainings.append(train(*given)) or trainings[-1])
    printed = recbole_pd.fit(log, **SMALL, **values).validation["PDAPlus"]["recall@20"]
    split = held_out[0]
    served = recbole_pd.Recommender(fitting.state_of(trainings[0]))
    users, items = (split.valid.id2token(field, split.valid.inter_feat[field]) for field in ("user_id", "item_id"))
    wanted = pd.DataFrame({"user_id": users, "item_id": items}).drop_duplicates()
    hits = wanted.merge(served.recommend(users), how="left")["rank"].notna()
    assert hits.groupby(wanted.user_id.to_numpy()).mean().mean() == pytest.approx(printed, abs=1e-4)


def test_fit_says_when_the_model_does_not_beat_its_baselines(caplog):
    recbole_pd.fit(LOG, epochs=6)
    assert "did not beat" not in caplog.text
    recbole_pd.fit(LOG.assign(item_id=np.random.default_rng(0).permutation(LOG.item_id)), epochs=6)
    assert "The model did not beat its baselines" in caplog.text


def test_fit_says_what_it_read_and_the_folder_keeps_that():
    pd.concat([LOG, LOG[:5], LOG[:7].assign(timestamp=END)]).to_csv("log.csv", index=False)
    said = command("fit", "log.csv", "--out=model", "--epochs=1", "--where", "user_id != 'u1'")
    reading = recbole_pd.load("model").reading
    assert all(line in said for line in reading.lines())
    assert reading.columns == {"user": "user_id", "item": "item_id", "time": "timestamp"}
    assert reading.span[0].startswith("2023-11-14")
    assert list(reading.left_out.values()) == [(LOG.user_id == "u1").sum(), 5, 7]


def test_a_number_finds_its_id_however_either_is_spelled():
    log = LOG.assign(user_id=LOG.user_id.str[1:] + ".0", item_id=LOG.item_id.str[1:].replace("5", "=5"))
    recbole_pd.fit(log, **SMALL).save("model")
    Path("users.txt").write_text("1\n2.0\n2\nstranger\n")
    Path("blocked.txt").write_text("7.0\n")
    said = command("recommend", "model", "-k", 90, "--out=out.csv", "--users=users.txt", "--blocked=blocked.txt")
    found = pd.read_csv("out.csv", dtype=str)
    assert dict(zip(found.user_id, found.source, strict=True)) == {
        "1": "personal",
        "2": "personal",
        "stranger": "popularity",
    }
    assert "7" not in set(found.item_id)
    assert "does not know 1 of the 3 users" in said and "Escaped 1 cells" in said
    assert recbole_pd.load("model").users.str.endswith(".0").all()


def test_a_placeholder_date_does_not_freeze_the_forecast():
    dated = LOG.assign(timestamp=pd.to_datetime(LOG.timestamp, unit="s").astype(str))
    dated.loc[0, "timestamp"] = "9999-12-31"
    model = recbole_pd.fit(dated, **SMALL)
    rare = model.recommend("stranger", k=1000).item_id.iloc[-1]
    surge = pd.DataFrame({"user": range(1000, 1400), "item": rare, "time": END + 60})
    assert model.recommend("stranger", k=1, history=surge).item_id[0] == rare
