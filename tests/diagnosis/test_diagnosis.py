import numpy as np
import pandas as pd

import recbole_pd
from recbole_pd.causal.feedback import Markets, simulate_markets
from recbole_pd.diagnosis import answers, measuring
from recbole_pd.io.logs import LogOptions, read_log
from tests.support import SHOP, command, orders


def diagnosis(gamma):
    clicks, truth = simulate_markets(Markets(markets=4, users=200, items=40, gamma=gamma, interest=0.5))
    found = measuring.diagnose(read_log(pd.DataFrame(vars(clicks)), LogOptions(market="market")), {"epochs": 1})
    return answers.parts(found), np.bincount(clicks.item) / len(clicks.item), truth


def test_it_leads_with_the_concentration_that_popularity_caused_and_names_the_items():
    (caused, misjudged, *_), observed, truth = diagnosis(gamma=1.2)
    logged, unpulled, _ = (float(share.rstrip("%")) / 100 for _, share in caused.rows)
    assert caused.answer.startswith("About") and abs(logged - np.sort(observed)[-8:].sum()) < 1e-3
    assert abs(unpulled - np.sort(truth)[-8:].sum()) < 0.04 < logged - unpulled
    assert misjudged.rows[0][:2] == [str((observed - truth).argmax()), "over-rated"]
    assert all((observed > truth)[int(item)] == (verdict == "over-rated") for item, verdict, *_ in misjudged.rows)


def test_without_a_pull_it_blames_popularity_for_nothing():
    (caused, misjudged, *_), _, _ = diagnosis(gamma=0)
    assert caused.answer.startswith("None") and not misjudged.rows


def test_where_users_have_tastes_the_model_beats_the_counter_and_the_page_opens(log, browser):
    log.assign(item_id="<i>" + log.item_id).to_csv("<b>.csv", index=False)
    output = command("diagnose", "<b>.csv", "--out=page.html", "--epochs=6")
    assert "Yes. By recall" in output and "better than Trending" in output and "2023-11-14 22:13:20 UTC" in output
    page = browser("page.html")
    assert page.count("<svg") == 2 and "Diagnosis of &lt;b&gt;.csv" in page and "<i>" not in page


def test_a_log_that_cannot_identify_the_effect_gets_no_percentage_and_no_items():
    clicks, _ = simulate_markets(Markets(markets=1, users=300, items=30, shape="count", gamma=0.9, interest=0.3))
    caused, misjudged, *_ = answers.parts(measuring.diagnose(read_log(pd.DataFrame(vars(clicks))), {"epochs": 1}))
    assert caused.answer.startswith("This log cannot tell") and "%" not in caused.answer
    assert [name for name, _ in caused.rows] == ["As logged", "If all items were equal"] and not misjudged.rows


def test_the_comparison_is_that_of_backtest_with_buy_again_as_a_baseline():
    settings = {"epochs": 1, "repeatable": True}
    comparison = answers.parts(measuring.diagnose(read_log(orders(), LogOptions(**SHOP)), settings))[2]
    assert recbole_pd.backtest(orders(), **SHOP, **settings).verdict in comparison.answer
    assert [row[0] for row in comparison.rows] == ["PDAPlus", "Trending", "BuyAgain"]


def test_it_needs_time(log):
    log.drop(columns="timestamp").to_csv("log.csv", index=False)
    assert "needs a time column" in command("diagnose", "log.csv", fails=True)


def test_it_replays_only_a_model_that_fit_can_make(log):
    log.to_csv("log.csv", index=False)
    assert "model must be PDAPlus" in command("diagnose", "log.csv", "--model=Trending", fails=True)
