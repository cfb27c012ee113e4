from pathlib import Path

import pandas as pd
import pytest

import recbole_pd
from recbole_pd import InputError
from tests.support import SHOP, command, orders

QUICK = SHOP | {"epochs": 2, "embedding_size": 8, "k": 5, "start": "2011-10-01", "every": "10d"}
ALL = "recall of all purchases"


def figure(result, model, measure=ALL):
    return result.figures.set_index(["measure", "model"]).value[measure, model]


def periods(log):
    """Each row from the start on, with the start of its period."""
    since = pd.to_datetime(log.InvoiceDate) - pd.Timestamp(QUICK["start"])
    return log.assign(date=pd.Timestamp(QUICK["start"]) + since.dt.floor("10D"))[since >= pd.Timedelta(0)]


@pytest.mark.parametrize("options", [{"repeatable": True}, {"repeatable": False}, {"model": "PDA"}])
def test_recall_equals_that_of_a_loop_over_fit_recommend_and_update(options):
    log, recalls = orders(), []
    settings = {"epochs": 2, "embedding_size": 8, "topk": [5]} | options
    model = recbole_pd.fit(log[log.InvoiceDate < QUICK["start"]], **SHOP, **settings)
    for _, batch in periods(log).groupby("date"):
        purchases = batch.groupby("CustomerID").StockCode.agg(set)
        recommended = model.recommend(purchases.index, 5).groupby("user_id").item_id.agg(set)
        recalls += [len(items & recommended.get(str(user), set())) / len(items) for user, items in purchases.items()]
        model = model.update(batch.drop(columns="date"))
    result = recbole_pd.backtest(log, **QUICK, **options)
    assert figure(result, options.get("model", "PDAPlus")) == pytest.approx(pd.Series(recalls).mean(), abs=1e-12)


def test_the_result_has_a_verdict_and_an_interval_for_every_metric():
    result = recbole_pd.backtest(orders(), repeatable=True, **QUICK)
    assert "PDAPlus is better than Trending" in result.verdict
    assert figure(result, "BuyAgain", "recall of repeat purchases") > 3 * figure(result, "Trending")
    assert result.figures.measure.nunique() == 9 and len(result.by_period) == 3 * 7
    assert (result.figures.low <= result.figures.value).all() and (result.figures.value <= result.figures.high).all()


def test_her_lists_are_read_by_rank_and_date_and_others_fall_back():
    log = orders()
    perfect = periods(log).drop_duplicates(["date", "CustomerID", "StockCode"])[["CustomerID", "StockCode", "date"]]
    decoys = perfect.assign(StockCode="no such item", rank=2)
    result = recbole_pd.backtest(log, against=pd.concat([decoys, perfect.assign(rank=1)]), **QUICK | {"k": 30})
    assert figure(result, "Your lists") == 1 and "worse than your lists" in result.verdict
    assert figure(result, "PDAPlus", "recall of repeat purchases") == 0 and "--repeatable=true adds" in result.verdict
    late = perfect.assign(date=perfect.date + pd.Timedelta("1s"))
    assert figure(recbole_pd.backtest(log, against=late, **QUICK), "Your lists") < 0.6


def test_lists_without_a_date_get_no_verdict_and_timestamps_within_a_list_do_not_split_it():
    log = orders()
    lists = (
        log[log.InvoiceDate < QUICK["start"]].drop_duplicates(["CustomerID", "StockCode"]).groupby("CustomerID").head(5)
    )
    lists = lists[["CustomerID", "StockCode"]]
    undated = recbole_pd.backtest(log, against=lists, **QUICK)
    assert "than your lists" not in undated.verdict and "from your lists" not in undated.verdict
    assert "There is no verdict on your lists" in undated.verdict
    dated = recbole_pd.backtest(log, against=lists, against_date=QUICK["start"], **QUICK)
    assert "is better than your lists" in dated.verdict and figure(dated, "Your lists") > 0.1
    rank, created = lists.groupby("CustomerID").cumcount(), pd.Timestamp("2011-09-01")
    for timed in (
        lists.assign(created_at=created + rank * pd.Timedelta("1ms")),
        lists.assign(created_at=created + rank * pd.Timedelta("6D"), rank=rank),
        pd.concat(lists.assign(created_at=created + pd.to_timedelta(rank + 600 * n, "s")) for n in range(3)),
    ):
        assert recbole_pd.backtest(log, against=timed, **QUICK).figures.equals(dated.figures)


def test_a_misdated_row_does_not_change_the_periods():
    log, options = orders(), QUICK | {"every": None}
    misdated = pd.concat([log, log[:1].assign(InvoiceDate="2021-03-01 10:00")])
    assert recbole_pd.backtest(misdated, **options).by_period.equals(recbole_pd.backtest(log, **options).by_period)
    paused = log.assign(
        InvoiceDate=pd.to_datetime(log.InvoiceDate) + pd.to_timedelta(150 * (log.InvoiceNo > 1450), "D")
    )
    assert recbole_pd.backtest(paused, **options).by_period.start.nunique() in (10, 11)


def test_a_stretch_of_repeats_alone_says_how_to_predict_them():
    log = orders()
    past = log[log.InvoiceDate < QUICK["start"]]
    again = past.tail(200).assign(InvoiceDate=log.InvoiceDate.tail(200).to_numpy())
    result = recbole_pd.backtest(pd.concat([past, again]), **QUICK)
    assert figure(result, "PDAPlus") == 0 < figure(result, "BuyAgain")
    assert "100% of purchases are repeats" in result.verdict


def test_later_rows_change_no_earlier_period():
    log = orders()
    altered = log.assign(StockCode=log.StockCode.where(log.InvoiceDate < "2011-11-10", log.StockCode[::-1].to_numpy()))
    first, second = (recbole_pd.backtest(each, **QUICK).by_period for each in (log, altered))
    earlier = first.start < "2011-11-10"
    assert first[earlier].equals(second[earlier]) and not first.equals(second)


def test_the_command_writes_a_page(log, browser):
    log.to_csv("<b>log.csv", index=False)
    said = command("backtest", "<b>log.csv", "--epochs=1", "--out", "report.html")
    page = browser("report.html")
    assert "10 periods" in said
    assert page.count("<svg") == 3 and "&lt;b&gt;log.csv" in page and "<th>BuyAgain" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2030-01-01"}, "must leave rows before it and after it"),
        ({"start": "01/10/2011"}, "must be a date such as"),
        ({"every": "7"}, "such as 7d"),
        ({"every": "1m"}, "such as 7d"),
        ({"every": "1s", "start": "2010-12-20"}, "Lengthen it"),
        ({"against_date": "2011-10-01"}, "applies to an --against file"),
        ({"k": 0}, "k must be"),
        ({"time": ""}, "no time column"),
        ({"against": pd.DataFrame({"user": [12301], "item": ["x"]})}, "None of the items in --against"),
        ({"against": pd.DataFrame({"user": [12301], "item": [None]})}, "is blank"),
        ({"against": Path("missing.csv")}, "missing.csv"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        recbole_pd.backtest(orders(), **QUICK | options)
