import numpy as np
import pytest

import recbole_pd
from recbole_pd.causal import learned
from recbole_pd.causal.activity import Activity
from tests.support import clicks

ROWS = 20_000
TIME = np.arange(ROWS, dtype=float)


def forecast(item, horizon):
    n_items = item.max() + 1
    network = learned.learn(np.arange(ROWS), item, TIME, n_items, horizon)
    shares = learned.predict(network, Activity.empty(n_items, ROWS).after(item, TIME))
    return shares / shares.sum()


def test_steady_popularity_is_forecast_as_it_is():
    true = 1 / np.arange(1, 51) / (1 / np.arange(1, 51)).sum()
    found = forecast(np.random.default_rng(0).choice(50, ROWS, p=true), learned.FAR)
    assert np.abs(found - true).sum() / 2 < 0.05


def test_where_items_live_briefly_only_the_latest_are_forecast():
    item = np.arange(ROWS) // 100 + np.random.default_rng(0).integers(3, size=ROWS)
    assert forecast(item, learned.NEAR)[-3:].sum() > 0.8


def test_activity_is_the_same_in_one_step_or_two():
    item, empty = np.random.default_rng(0).integers(9, size=40), Activity.empty(10, 400)
    whole, parts = empty.after(item, TIME[:40]), empty.after(item[:7], TIME[:7]).after(item[7:], TIME[7:40])
    assert parts.features() == pytest.approx(whole.features())
    assert whole.age[item[0]] == 39 and whole.decayed[-1].tolist() == np.bincount(item, minlength=10).tolist()


def test_the_forecast_weighs_more_where_taste_adds_nothing():
    log = clicks()
    tasteless = log.assign(user_id=np.random.default_rng(0).permutation(log.user_id))
    with_taste, without = (recbole_pd.fit(rows, epochs=6).settings["intervention_gamma"] for rows in (log, tasteless))
    assert without > 2 * with_taste
