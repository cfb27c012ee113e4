from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import recbole_pd
from recbole_pd import InputError
from recbole_pd.causal import steps
from recbole_pd.causal.appeal import Choices
from recbole_pd.causal.feedback import Markets, simulate_markets
from recbole_pd.causal.shapes import by_count, by_rank
from recbole_pd.causal.sway import with_own_pulls
from tests.support import command


@cache
def world(**changes):
    clicks, truth = simulate_markets(Markets(**{"users": 150, "items": 30, "interest": 0.3} | changes))
    return pd.DataFrame(vars(clicks)), truth


def error(shares, items, truth):
    return np.abs(np.asarray(shares) - truth[np.asarray(items).astype(int)]).sum() / 2


@pytest.mark.parametrize(("shape", "gamma"), [("rank", 1.0), ("count", 0.8), ("recency", 0.9)])
def test_the_shape_the_strength_and_the_shares_are_recovered(shape, gamma):
    log, truth = world(shape=shape, gamma=gamma)
    found = recbole_pd.effects(log, market="market")
    pull = found.attrs["pull"]
    assert list(found) == ["item_id", "observed", "deconfounded", "low", "high"]
    found.to_parquet("shares.parquet")
    assert pull.shape == shape and pull.strength == pytest.approx(gamma, abs=0.2) and pull.low < pull.high
    assert found[["observed", "deconfounded"]].sum().tolist() == pytest.approx([1, 1])
    assert error(found.deconfounded, found.item_id, truth) < 0.7 * error(found.observed, found.item_id, truth)


@pytest.mark.parametrize("gamma", [0, 0.8])
def test_intervals_cover_the_truth_about_as_often_as_they_say(gamma):
    covered, pulled = [], []
    for seed in range(6):
        log, truth = world(markets=2, gamma=gamma, seed=seed)
        found = recbole_pd.effects(log, market="market")
        pulled.append(found.attrs["pull"].strength > 0)
        covered += found.assign(truth=truth[found.item_id.astype(int)]).eval("low <= truth <= high").tolist()
    assert 0.88 < np.mean(covered) < 0.99 and np.mean(pulled) == pytest.approx(float(gamma > 0), abs=0.2)


def test_an_item_that_popularity_sways_less_gets_back_the_appeal_that_the_common_pull_took():
    log_m = np.random.default_rng(0).normal(np.r_[1.0, np.zeros(39)], 1, (2000, 40))
    advantage = log_m - np.log(np.exp(log_m).mean(axis=1, keepdims=True))
    counts = 20 * softmax(advantage * np.r_[0.6, np.ones(39)], axis=1)  # All items have the same appeal.
    alike = steps.Steps(counts, counts > 0, np.ones(counts.shape), np.array([1000, 2000]))
    common = Choices(alike, log_m).appeal(1.0)
    (own,) = with_own_pulls([common], alike, common, log_m)
    assert common.mean[0] - common.mean[1:].mean() < -0.3
    assert own.mean[0] == pytest.approx(own.mean[1:].mean(), abs=0.12) and own.variance[0] > common.variance[0]


def test_one_markets_intervals_hold_the_shares_under_a_pull_by_count_that_it_cannot_prove():
    covered = []
    for seed in range(5):
        log, truth = world(markets=1, shape="count", gamma=0.7, users=250, seed=seed)
        found = recbole_pd.effects(log)
        covered += found.assign(truth=truth[found.item_id.astype(int)]).eval("low <= truth <= high").tolist()
    assert np.mean(covered) > 0.85


def test_one_market_says_that_it_cannot_tell_a_count_from_appeal(caplog):
    recbole_pd.effects(world(markets=1, shape="count", gamma=0.9)[0])
    assert "This log cannot tell appeal from popularity" in caplog.text and "total count" in caplog.text.lower()


@pytest.mark.parametrize("market", [None, "store"])
@pytest.mark.parametrize("seed", range(3))
def test_repeat_buying_is_not_conformity(market, seed):
    rng = np.random.default_rng(seed)
    quality = rng.dirichlet(np.ones(100))
    items = np.concatenate([rng.choice(100, 60, p=rng.dirichlet(15 * quality)) for _ in range(200)])
    log = pd.DataFrame({"user": np.arange(len(items)) // 60, "item": items, "time": rng.permutation(len(items))})
    shares = recbole_pd.effects(log.assign(store=log.user % 10), market, repeatable=True)
    assert shares.attrs["pull"].low <= 0 <= shares.attrs["pull"].high
    expected = log.item.value_counts(normalize=True)[shares.item_id.astype(int)]
    assert shares.observed.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.002)
    assert (shares.deconfounded - shares.observed).abs().sum() / 2 < 0.1


def test_a_log_of_unique_items_gives_no_strength():
    pd.DataFrame({"user": np.arange(400) % 40, "item": range(400), "time": range(400)}).to_csv("log.csv", index=False)
    output = command("effects", "log.csv", "--out=shares.csv")
    assert "cannot tell appeal from popularity. No item has a second row." in output and "strength" not in output


def test_popularity_is_that_of_earlier_rows_in_the_same_market_and_a_user_cannot_choose_twice():
    user, item, time, market = np.array([[0, 0, 1, 2, 3], [0, 1, 1, 2, 2], [1, 2, 3, 3, 0], [0, 0, 0, 0, 1]])
    found = steps.Steps.of(user, item, time, market, 3)
    assert np.exp(found.log_popularity(by_count)) == pytest.approx(
        np.array([[1, 1, 1], [1, 0.5, 0.5], [1, 1, 0.5], [1, 1, 1]])
    )
    assert np.exp(-found.log_popularity(by_rank))[1:3] == pytest.approx(np.array([[1, 2.5, 2.5], [1.5, 1.5, 3]]))
    assert found.open.tolist() == [[1, 1, 1], [0, 1, 1], [1, 1, 1], [1, 1, 1]]


def test_an_item_that_came_out_late_or_in_one_market_alone_is_not_taken_for_a_pull():
    random = np.random.default_rng(0)
    log = pd.DataFrame({"user": range(6000), "time": range(6000), "shop": random.integers(2, size=6000)})
    log["item"] = random.integers(np.where(log.time < 3000, 10, 20)) + 20 * log.shop * random.integers(2, size=6000)
    found = recbole_pd.effects(log, market="shop")
    assert abs(found.attrs["pull"].strength) < 0.05 and (found.deconfounded - found.observed).abs().sum() / 2 < 0.05


def test_row_order_repeats_unclicked_rows_and_a_crawler_change_nothing():
    log, _ = world(gamma=1.0)
    shown, again = log.assign(label=0, time=log.time + 0.5), log[:200].assign(label=1, time=log.time.max() + 1)
    crawl = pd.DataFrame({"user": "bot", "item": range(100, 400), "time": 2000, "market": 0, "label": 1})
    messy = pd.concat([log.assign(label=1), shown, again, crawl]).sample(frac=1, random_state=0).astype({"user": str})
    pd.testing.assert_frame_equal(recbole_pd.effects(messy, "market"), recbole_pd.effects(log, "market"))


def test_the_deconfounded_scores_of_fits_model_add_up_to_appeal():
    log, truth = world(markets=1, users=600, gamma=1.2, clicks=2.0)
    model = recbole_pd.fit(log, epochs=2)
    model.save("model")
    for each in (model, recbole_pd.load("model")):
        shares = softmax([each.score(user, each.items, "deconfounded") for user in each.users], axis=1).mean(axis=0)
        raw = log.item.value_counts(normalize=True)
        assert error(shares, each.items, truth) < 0.5 * error(raw, raw.index, truth)


def test_the_commands_simulate_markets_and_write_their_shares():
    command("simulate", "--out=world", "--markets=3", "--users=150", "--items=20", "--gamma=1")
    assert "pulls by rank" in command("effects", "world/world.inter", "--market=market", "--out=shares.csv")
    found = pd.read_csv("shares.csv").merge(pd.read_csv("world/truth.csv"))
    assert (
        len(found) == 20 and (found.deconfounded - found.share).abs().sum() < (found.observed - found.share).abs().sum()
    )
    assert "--drift has no effect with --markets" in command(
        "simulate", "--out=w", "--markets=2", "--drift=1", fails=True
    )


def test_a_log_that_allows_no_answer_is_refused(monkeypatch):
    log, _ = world(gamma=1.0)
    for message, bad, market in (
        ("needs a time column", log.drop(columns="time"), None),
        ("3 or more distinct times", log.assign(user=0, item=log.item % 2), None),
        ("fewer than two items", log.assign(item=1), None),
        ("there is no column 'store' for --market", log, "store"),
    ):
        with pytest.raises(InputError, match=message):
            recbole_pd.effects(bad, market)
    monkeypatch.setattr(steps, "MOST_CELLS", 1000)
    with pytest.raises(InputError, match="Markets × items may be at most 50, got 4 × 30"):
        recbole_pd.effects(log, "market")
