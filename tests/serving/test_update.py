import gc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import recbole_pd
from recbole_pd import InputError
from recbole_pd.data import incremental_stages
from recbole_pd.models.pd import PDA
from recbole_pd.ranking.lookup import Table
from recbole_pd.training import updating
from tests.support import ROOT, clicks, command, get_interactions, start

LOG = clicks()
END = LOG.timestamp.max()
# Two new items, each chosen by one third of the users: users favour the items whose number is theirs mod 3.
NEWER = pd.DataFrame(
    [(f"u{n}", f"fresh{n % 3}") for n in range(90) if n % 3 < 2] + [("newcomer", f"i{n}") for n in range(3, 30, 3)],
    columns=["user_id", "item_id"],
).assign(timestamp=lambda rows: END + 1 + rows.index)


@pytest.fixture(scope="module")
def model():
    return recbole_pd.fit(LOG, epochs=6)


@pytest.mark.parametrize("way", ["update", "with_history"])
def test_new_items_and_users_follow_their_taste(model, way):
    before = model.recommend()
    later = getattr(model, way)(NEWER)
    assert "fresh0" in later.recommend("stranger", k=3).item_id.tolist()
    for taste in (0, 1):
        others = [f"u{n}" for n in range(90 + taste, 120, 3)]
        own, foreign = (later.score(others, f"fresh{n}", "deconfounded") for n in (taste, 1 - taste))
        assert (own > foreign).mean() > 0.8
    liked = later.recommend("newcomer", 6, "deconfounded", blocked=["fresh0", "fresh1"]).item_id
    assert (liked.str[1:].astype(int) % 3 == 0).sum() >= 5
    later.save("model")
    pd.testing.assert_frame_equal(recbole_pd.load("model").recommend(), later.recommend())
    pd.testing.assert_frame_equal(model.recommend(), before)


def test_an_update_moves_old_vectors_and_history_does_not(model):
    def match(model):
        return model.score("u119", LOG.item_id.unique(), dict.fromkeys(LOG.item_id, 1))

    assert np.array_equal(match(model.with_history(NEWER)), match(model))
    assert not np.allclose(match(model.update(NEWER)), match(model))


@pytest.mark.parametrize("values", [{}, {"repeatable": True}, {"model": "PDA"}])
def test_an_update_is_deterministic_and_rows_count_once(values):
    model = recbole_pd.fit(LOG, epochs=2, **values)
    model.save("model")
    once = model.update(NEWER)
    torch.set_num_threads(2)
    overlapping = pd.concat([NEWER, LOG[-500:]]).sample(frac=1, random_state=0)
    for other in (
        once.update(NEWER),
        recbole_pd.load("model").update(overlapping),
        model.with_history(NEWER).update(NEWER),
    ):
        pd.testing.assert_frame_equal(other.recommend(), once.recommend())


def test_the_condition_of_the_fit_holds_for_newer_rows_too():
    model = recbole_pd.fit(LOG.assign(rating=5), where="rating >= 4", epochs=1)
    newer = NEWER.assign(rating=np.where(NEWER.item_id == "fresh0", 1, 5))
    assert set(model.update(newer).items) - set(model.items) == {"fresh1"}
    assert "fresh0" in model.with_history(newer, where="true").items


def test_a_row_that_comes_late_still_counts(model):
    assert "late" in model.update(NEWER[:3].assign(item_id="late", timestamp=END)).items


def test_a_crawler_in_an_update_changes_nobody_elses_list(model):
    crawl = pd.DataFrame({"user_id": "bot", "item_id": [f"x{n}" for n in range(500)], "timestamp": END + 99})
    expected = model.update(NEWER)
    pd.testing.assert_frame_equal(
        model.update(pd.concat([NEWER, crawl])).recommend(expected.users), expected.recommend()
    )


def test_the_command_updates_in_place_and_a_failure_leaves_the_model_whole(model):
    model.save("model")
    Path("bad.csv").write_text("user,item,time\na,b,soon")
    command("update", "model", "bad.csv", fails=True)
    NEWER.to_csv("newer.csv", index=False)
    assert "121 users and 92 items" in command("update", "model", "newer.csv")
    pd.testing.assert_frame_equal(recbole_pd.load("model").recommend(), model.update(NEWER).recommend())


@pytest.mark.parametrize("values", [{"backbone": "LightGCN"}, {"learner": "adam"}, {"model": "PD"}])
def test_any_backbone_or_learner_learns_new_items_and_goes_on_after_a_save(values):
    model = recbole_pd.fit(LOG, epochs=6, train_batch_size=128, **values)
    model.update(NEWER[::2]).save("model")
    later = recbole_pd.load("model").update(NEWER)
    pd.testing.assert_frame_equal(later.recommend(), model.update(NEWER[::2]).update(NEWER).recommend())
    others = [f"u{n}" for n in range(90, 120, 3)]
    assert (later.score(others, "fresh0", "deconfounded") > later.score(others, "fresh1", "deconfounded")).mean() > 0.8


def test_an_update_of_impressions_learns_which_new_item_is_clicked_and_keeps_gamma():
    model = recbole_pd.fit(LOG.assign(label=LOG.index % 2), epochs=3)
    shown = pd.concat([NEWER[:60].assign(timestamp=END + n) for n in range(1, 31)])
    later = model.update(shown.assign(label=(shown.item_id == "fresh0") * 1))
    liked, ignored = later.score("u100", ["fresh0", "fresh1"], "deconfounded")
    assert 1 > liked > 1.2 * ignored and later.gamma == model.gamma


def test_many_small_updates_make_stages_of_the_usual_size():
    model = recbole_pd.fit(LOG[:2000], model="PDA", epochs=1)
    for offset in range(2000, 2400, 10):
        model = model.update(LOG[offset : offset + 10])
    sizes = model._state.fitted.tally.data.stage_sizes
    assert len(sizes) == 12 and sizes.min() > 140 and sizes.max() < 300


def test_a_model_that_cannot_be_updated_says_what_it_needs():
    for model in (
        recbole_pd.fit(LOG, "FastBPR", epochs=1),
        recbole_pd.load(ROOT / "tests/stored/release-0.1.0/clicks"),
    ):
        with pytest.raises(InputError, match="needs a new `fit`"):
            model.update(NEWER)
        model.with_history(NEWER).save("model")
        assert "fresh0" in recbole_pd.load("model").items


def test_generations_of_new_items_do_not_start_from_one_another(model, monkeypatch):
    """If they did, vectors would grow with every update of a news site, until taste drowned out the forecast."""
    initial_vectors, old = [], model._state.fitted.taste.tables[1]
    monkeypatch.setattr(
        updating,
        "_train",
        lambda _, __, parameters, arrays, ___: (
            initial_vectors.append(parameters["item_embedding.weight"][-1]) or arrays
        ),
    )
    row = NEWER[:1].assign(user_id="stranger")
    model.update(row)
    torch.testing.assert_close(initial_vectors[0], old[1:].mean(dim=0))
    assert not torch.allclose(initial_vectors[0], model.with_history(row)._state.fitted.taste.items[-1], atol=1e-3)


@pytest.mark.parametrize("method", ["update", "with_history"])
def test_a_single_new_item_gets_the_neighbours_of_its_users(method):
    log = clicks(20_000, 600)
    model = recbole_pd.fit(log[~log.item_id.isin(["i30", "i31"])], embedding_size=16)
    for number in (30, 31):
        rows = log[log.item_id == f"i{number}"].assign(timestamp=log.timestamp.max() + 1)
        neighbours = getattr(model, method)(rows).similar(f"i{number}", k=8).item_id
        assert (neighbours.str[1:].astype(int) % 3 == number % 3).all()


class ScaledPDA(PDA):
    def row_losses(self, batch, lookup):
        return 2 * super().row_losses(batch, lookup)


def test_a_subclass_with_its_own_loss_is_not_updated_with_another():
    recbole_pd.fit(LOG, model=ScaledPDA, epochs=1).save("model")
    with pytest.raises(InputError, match="overrides training"):
        recbole_pd.load("model").update(NEWER)


def test_an_update_uses_the_negatives_of_fit(monkeypatch):
    sampling = {"distribution": "uniform", "sample_num": 3, "dynamic": True, "candidate_num": 4}
    recbole_pd.fit(LOG, "PDA", epochs=1, train_neg_sample_args=sampling).save("model")
    item_counts, select = set(), updating.select_hardest_negatives

    def record_shapes(batch, *arguments):
        selected = select(batch, *arguments)
        item_counts.add((len(batch.items), len(selected.items)))
        return selected

    monkeypatch.setattr(updating, "select_hardest_negatives", record_shapes)
    recbole_pd.load("model").update(NEWER)
    assert item_counts == {(1 + 3 * 4, 1 + 3)}


def test_daily_updates_with_all_new_items_keep_a_bounded_number_of_stages():
    rng = np.random.default_rng(0)

    def generate_day(day):
        ids = {"user_id": rng.integers(100, size=200), "item_id": 1000 * day + rng.integers(600, size=200)}
        return pd.DataFrame(ids | {"timestamp": END + 86_400 * (day + rng.random(200))})

    model, sizes = recbole_pd.fit(generate_day(0), epochs=1, embedding_size=8), {}
    for day in range(1, 41):
        model = model.update(generate_day(day))
        if day in (10, 40):
            model.save("model")
            sizes[day] = sum(path.stat().st_size for path in Path("model").iterdir()) / len(get_interactions(model))
    model = recbole_pd.load("model")
    data = model._state.fitted.tally.data
    assert data.stage_count == 108 and sizes[40] < sizes[10] and (np.diff(data.stage) >= 0).all()
    assert model.recommend("unknown", k=5).item_id.str.startswith("40").all()
    assert model.recommend(model.users[0], k=5, intervention="backdoor").score.notna().all()


def test_an_update_of_the_recent_window_trains_the_right_rows_of_the_tables(monkeypatch):
    monkeypatch.setattr(incremental_stages, "get_window_stage_count", lambda data: 4)
    retired = pd.DataFrame(
        {"user_id": [f"old{n}" for n in range(20)], "item_id": "retired", "timestamp": LOG.timestamp[0] - 1}
    )
    model = recbole_pd.fit(pd.concat([retired, LOG]), epochs=6)
    updated = model.update(NEWER)
    before, after = (each.vectors(intervention_gamma=0)[1].set_index("item_id").vector for each in (model, updated))
    assert np.array_equal(after["retired"], before["retired"])
    assert np.mean([np.corrcoef(before[item], after[item])[0, 1] for item in before.index]) > 0.95
    others = [f"u{n}" for n in range(90, 120, 3)]
    assert (
        updated.score(others, "fresh0", intervention_gamma=0) > updated.score(others, "fresh1", intervention_gamma=0)
    ).all()


def test_of_two_updates_of_one_directory_the_second_fails(model):
    model.save("model")
    first, second = (recbole_pd.load("model").update(rows) for rows in (NEWER[:30], NEWER[30:]))
    first.save("model")
    second.save("copy")
    with pytest.raises(InputError, match="changed by another writer"):
        second.save("model")
    assert get_interactions(recbole_pd.load("model")).equals(get_interactions(first))
    first.update(NEWER).save("model")
    assert len(get_interactions(recbole_pd.load("model"))) == len(LOG) + len(NEWER)
    model.save("model")
    assert len(get_interactions(recbole_pd.load("model"))) == len(LOG)


def test_concurrent_update_commands_lose_nothing_silently(model):
    model.save("model")
    batches = {"a.csv": NEWER[:30], "b.csv": NEWER[30:]}
    for name, rows in batches.items():
        rows.to_csv(name, index=False)
    processes = {name: start("-m", "recbole_pd", "update", "model", name) for name in batches}
    outputs = {name: process.communicate(timeout=300)[0] for name, process in processes.items()}
    succeeded = [name for name, process in processes.items() if not process.returncode]
    assert succeeded and all("changed by another writer" in outputs[name] for name in batches.keys() - succeeded)
    assert len(get_interactions(recbole_pd.load("model"))) == len(LOG) + sum(len(batches[name]) for name in succeeded)


def test_an_update_frees_its_tables_without_waiting_for_the_garbage_collector(log):
    model = recbole_pd.fit(log[:2500], epochs=1)
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Table for each in gc.get_objects())
        model.update(log[2500:])
        assert sum(type(each) is Table for each in gc.get_objects()) == before
    finally:
        gc.enable()
