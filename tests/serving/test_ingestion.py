"""How `update` and `with_history` read, check and deduplicate a batch."""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recbole_pd
from recbole_pd import InputError
from tests.support import ROOT, assert_same_recommendations, clicks, command, get_interactions

LOG = clicks(5000, 300, 180)
PAST, BATCH, NEXT_BATCH = (
    LOG[LOG.timestamp.between(*bounds, "left")]
    for bounds in 1_700_000_000 + np.array([[0, 2800], [2800, 3150], [3150, 3500]])
)
END = PAST.timestamp.max()
YEAR = 365 * 86_400
SMALL = {"epochs": 1, "embedding_size": 8}
METHODS = ["update", "with_history"]


@cache
def fit_model(repeatable=False):
    return recbole_pd.fit(PAST, repeatable=repeatable, **SMALL)


def add_label(rows, name="bought"):
    return rows.assign(**{name: (rows.index % 4 == 0).astype(int)})


def get_popular_items(model):
    return model.recommend("unknown", k=1000).item_id.tolist()


@pytest.mark.parametrize(
    ("transform", "options"),
    [
        (lambda rows: rows.rename(columns={"item_id": "style"}).assign(sku=rows.item_id + "-M"), {"item": "style"}),
        (lambda rows: rows.assign(household=rows.user_id, user_id=rows.user_id + "-a"), {"user": "household"}),
        (lambda rows: rows.assign(bought=rows.timestamp, timestamp=rows.timestamp.max()), {"time": "bought"}),
        (lambda rows: rows.assign(units=np.where(rows.index % 4, 1, -1)), {"quantity": "units"}),
        (add_label, {"label": "bought"}),
        (lambda rows: add_label(rows, "clicked"), {"label": ""}),
        (
            lambda rows: rows.assign(timestamp=pd.to_datetime(rows.timestamp, unit="s").dt.strftime("%y%d%m %H.%M.%S")),
            {"time_format": "%y%d%m %H.%M.%S"},
        ),
    ],
)
def test_a_batch_is_read_with_the_options_of_fit(transform, options):
    recbole_pd.fit(transform(PAST), **options, **SMALL).save("model")
    model, batch = recbole_pd.load("model"), transform(BATCH)
    for method in (model.update, model.with_history):
        assert_same_recommendations(method(batch), method(batch, **options))
    interactions = get_interactions(model.update(batch))[len(get_interactions(model)) :]
    assert len(interactions) == (batch.get("units", batch.index * 0 + 1) > 0).sum()
    assert interactions.time.is_monotonic_increasing and interactions.time.max() == BATCH.timestamp.max()
    assert interactions.clicked.mean() == pytest.approx(0.25 if options.get("label") else 1, abs=0.01)


def test_the_header_and_encoding_of_fit_apply_until_they_are_unset():
    for name, rows in (("past.csv", PAST), ("batch.csv", BATCH)):
        rows.assign(user_id="é" + rows.user_id).to_csv(name, index=False, header=False, encoding="cp1252")
    command("fit", "past.csv", "--out=model", "--columns=user,item,time", "--encoding=cp1252", "--epochs=1")
    command("update", "model", "batch.csv")
    NEXT_BATCH.assign(user_id="é" + NEXT_BATCH.user_id).to_parquet("next.parquet")
    assert "As in `fit`, it was read with" in command("update", "model", "next.parquet", fails=True)
    command("update", "model", "next.parquet", "--columns=")
    model = recbole_pd.load("model")
    assert set(model.users) == set("é" + LOG.user_id) and len(get_interactions(model)) == len(LOG)


def test_a_directory_of_format_2_uses_its_recorded_columns():
    shutil.copytree(ROOT / "tests/stored/release-0.2.0/impressions", "model")
    description = json.loads(Path("model/model.json").read_text())
    description["reading"]["columns"]["label"] = "bought"
    Path("model/model.json").write_text(json.dumps(description))
    model = recbole_pd.load("model")
    batch = pd.DataFrame({"user_id": model.users[:3], "item_id": model.items[:3], "bought": [0, 1, 0], "clicked": 1})
    updated = model.update(batch.assign(timestamp=description["about"]["last_time"] + np.arange(1, 4)))
    assert get_interactions(updated).clicked[-3:].tolist() == [False, True, False]


def pad_ids(rows):
    return rows.assign(item_id=rows.item_id.str[1:].str.zfill(5))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda rows: rows.astype({"item_id": int}), r"leading zeros, such as '(\d+)' for '0+\1'"),
        (lambda rows: rows.astype({"item_id": int})[:1], "leading zeros"),
        (
            lambda rows: rows.assign(user_id="x" + rows.user_id, item_id="x" + rows.item_id),
            "100% of .* user ids are new",
        ),
        (lambda rows: rows.assign(item_id=rows.item_id + "-M"), "100% of .* item ids are new"),
        (lambda rows: rows.assign(timestamp=np.arange(len(rows))), "times are on another scale"),
    ],
)
def test_a_batch_from_another_source_is_rejected_unless_forced(method, transform, message):
    ingest, batch = getattr(fit_padded_model(), method), transform(pad_ids(BATCH))
    with pytest.raises(InputError, match=f"does not match the model: .*{message}.*--force"):
        ingest(batch)
    assert len(get_interactions(ingest(batch, force=True))) == len(PAST) + len(batch)


@cache
def fit_padded_model():
    return recbole_pd.fit(pad_ids(PAST), **SMALL)


def test_a_rejected_update_writes_nothing_and_only_history_accepts_all_new_users():
    fit_model().save("model")
    before = Path("model/model.json").read_bytes()
    BATCH.assign(user_id="x" + BATCH.user_id).to_csv("batch.csv", index=False)
    assert "user ids are new" in command("update", "model", "batch.csv", fails=True)
    assert Path("model/model.json").read_bytes() == before
    command("recommend", "model", "--history=batch.csv", "--out=lists.csv")
    command("update", "model", "batch.csv", "--force")
    assert len(get_interactions(recbole_pd.load("model"))) == len(PAST) + len(BATCH)


def test_a_model_of_impressions_requires_a_label():
    model = recbole_pd.fit(add_label(PAST, "clicked"), **SMALL)
    with pytest.raises(InputError, match="has no label, but the model was fitted to impressions"):
        model.update(BATCH)
    assert_same_recommendations(model.update(BATCH, label=""), model.update(BATCH.assign(clicked=1)))


@pytest.mark.parametrize("method", METHODS)
def test_a_misdated_row_does_not_block_later_batches(method):
    typo = BATCH[:1].assign(item_id="i179", timestamp=END + 10 * YEAR)
    expected = getattr(fit_model(), method)(BATCH).with_history(NEXT_BATCH)
    for batches in ([pd.concat([BATCH, typo])], [typo, BATCH]):
        model = fit_model()
        for batch in batches:
            model = getattr(model, method)(batch)
        model = model.with_history(NEXT_BATCH)
        assert get_interactions(model).time.max() == LOG.timestamp.max()
        assert get_popular_items(model)[:10] == get_popular_items(expected)[:10]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("repeatable", "offset"), [(False, YEAR), (True, YEAR), (False, 2000)])
def test_a_misdated_batch_counts_in_the_order_of_arrival(method, repeatable, offset):
    misdated, model = BATCH.assign(timestamp=BATCH.timestamp + offset), fit_model(repeatable)
    expected, actual = (getattr(getattr(model, method)(first), method)(NEXT_BATCH) for first in (BATCH, misdated))
    assert len(set(get_popular_items(actual)[:10]) & set(get_popular_items(expected)[:10])) >= 9
    assert get_interactions(actual).time.max() == LOG.timestamp.max()
    assert_same_recommendations(getattr(actual, method)(misdated), actual)


def test_batches_after_a_real_pause_keep_their_times():
    resumed = [rows.assign(timestamp=rows.timestamp + YEAR) for rows in (BATCH, NEXT_BATCH)]
    straggler = PAST[:1].assign(user_id="late")
    model = fit_model().update(resumed[0]).update(straggler).update(resumed[1])
    assert sorted(get_interactions(model).time) == sorted(pd.concat([PAST, straggler, *resumed]).timestamp)


@pytest.mark.parametrize("method", METHODS)
def test_a_crawler_is_excluded_even_in_small_batches(method):
    model = fit_model()
    crawl = pd.DataFrame({"user_id": "bot", "item_id": get_popular_items(model)[::-1][:150]})
    crawl["timestamp"] = END + 1 + crawl.index
    for start in range(0, len(crawl), 10):
        model = getattr(model, method)(crawl[start : start + 10])
    assert len(get_interactions(model)) == len(PAST)
    assert get_popular_items(model) == get_popular_items(fit_model())
    assert not set(model.recommend("bot", k=1000).item_id) & set(crawl.item_id)


@pytest.mark.parametrize("batch_size", [1, 24])
def test_the_limit_on_burst_repeats_holds_across_updates(batch_size):
    model = fit_model(repeatable=True)
    burst = pd.DataFrame(
        {"user_id": "u1", "item_id": get_popular_items(model)[-1], "timestamp": END + np.arange(1, 25)}
    )
    for start in [*range(0, len(burst), batch_size)] * 2:
        model = model.update(burst[start : start + batch_size])
    assert len(get_interactions(model)) == len(PAST) + 3


def test_rows_that_fit_excluded_stay_excluded():
    burst = pd.DataFrame({"user_id": "u1", "item_id": "i1", "timestamp": PAST.timestamp[2000] + np.arange(1, 30) / 30})
    crawl = pd.DataFrame({"user_id": "bot", "item_id": PAST.item_id.unique(), "timestamp": END})
    log = pd.concat([PAST, burst, crawl])
    recbole_pd.fit(log, repeatable=True, **SMALL).save("model")
    model = recbole_pd.load("model")
    assert len(get_interactions(model)) < len(PAST) + len(burst) / 2
    assert_same_recommendations(model.update(log), model)
    assert get_interactions(model.update(crawl[:3].assign(timestamp=END + 500))).equals(get_interactions(model))


def test_one_new_users_row_changes_neither_the_settings_nor_other_users_lists():
    model, row = fit_model(), pd.DataFrame({"user_id": ["new"], "item_id": get_popular_items(fit_model())[:1]})
    before = model.recommend(k=10)
    for method in (model.update, model.with_history):
        assert method(BATCH).settings == method(row.assign(timestamp=END + 1)).settings == model.settings
    after = model.with_history(row.assign(timestamp=END + 1)).recommend(model.users, k=10)
    assert len(before.merge(after, on=["user_id", "item_id"])) > 0.97 * len(before)
    assert before.equals(model.recommend(k=10, intervention_gamma=model.settings["intervention_gamma"]))


@cache
def build_scenario(kind):
    """Return a model and batches with new ids, late rows, repeats and a burst."""
    burst = pd.DataFrame({"user_id": "u2", "item_id": "i5", "timestamp": END + np.arange(1, 12)})
    batches = [
        BATCH[:60],
        BATCH[40:120].replace({"i30": "new item", BATCH.user_id.iloc[70]: "new user"}),
        PAST[100:130].assign(item_id=PAST.item_id[200:230].to_numpy()),
        burst,
        NEXT_BATCH[:40].assign(timestamp=lambda rows: rows.timestamp + YEAR),
    ]
    if kind == "impressions":
        return recbole_pd.fit(add_label(PAST, "label"), **SMALL), [add_label(rows, "label") for rows in batches]
    return fit_model(repeatable=kind == "repeats"), batches


STEPS = st.tuples(st.sampled_from(METHODS), st.integers(0, 4), st.booleans())


@pytest.mark.parametrize("kind", ["clicks", "repeats", "impressions"])
@settings(max_examples=8)
@given(steps=st.lists(STEPS, min_size=2, max_size=5))
def test_invariants_hold_over_sequences_of_update_with_history_save_and_load(kind, steps):
    model, batches = build_scenario(kind)
    never_saved, initial_settings = model, model.settings
    for index, (method, batch_index, is_reloaded) in enumerate(steps):
        previous, previous_lists, batch = model, model.recommend(k=5), batches[batch_index]
        model, never_saved = (getattr(each, method)(batch) for each in (model, never_saved))
        if is_reloaded:
            model.save(f"model-{index}")
            model = recbole_pd.load(f"model-{index}")
        assert previous.recommend(k=5).equals(previous_lists)
        assert_same_recommendations(model, never_saved)
        assert_same_recommendations(previous.with_history(batch).update(batch), previous.update(batch))
        for _, earlier_index, _ in steps[: index + 1]:
            assert_same_recommendations(getattr(model, method)(batches[earlier_index]), model)
        assert model.settings == initial_settings
        assert (get_interactions(model).query(f"user == 'u2' and item == 'i5' and time > {END}")).shape[0] <= 4
        shutil.rmtree(f"model-{index}", ignore_errors=True)
