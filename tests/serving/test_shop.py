"""Repeats, similar items, baskets, reasons, a catalogue and vectors, on a small shop."""

from dataclasses import replace
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import pytest
import torch

import recbole_pd
from recbole_pd import InputError
from recbole_pd.data.purchases import Purchases
from recbole_pd.data.rows import Rows
from tests.support import SHOP, clicks, command, orders, products


@pytest.fixture(scope="module")
def novel():
    return recbole_pd.fit(orders(), **SHOP, embedding_size=16, learning_rate=0.03, train_batch_size=256)


@pytest.fixture(scope="module")
def repeating():
    return recbole_pd.fit(orders(), **SHOP, repeatable=True, epochs=3, topk=[5], embedding_size=16)


def lists(table, key="user_id"):
    return table.groupby(key, sort=False).item_id.agg(list).to_dict()


def test_purchases_count_each_pair_by_its_age():
    rows = Rows(*map(np.array, ([1, 1, 1, 1, 3], [2, 1, 2, 2, 1], [0.0, 0.0, 5.0, 10.0, 5.0])), np.ones(5, dtype=bool))
    own = Purchases.of(rows, 3)
    assert own.decayed(0.5).tolist() == [0.25, 1.75, 0.5]
    counts, visits_since = own.features[:, [0, 6]].exp().round().T.tolist()
    assert (counts, visits_since) == ([1, 3, 1], [3, 1, 1])
    assert [each.tolist() for each in own.pairs_of(torch.tensor([3, 2, 9, 1]))] == [[0, 3, 3], [2, 0, 1]]


def test_habits_are_learned_and_buy_it_again_is_shown(repeating):
    recall = {name: metrics["recall@5"] for name, metrics in repeating.validation.items()}
    assert recall["PDAPlus"] > 0.9 * recall["BuyAgain"] > 3 * recall["Trending"]
    state = repeating._state
    without = recbole_pd.Recommender(replace(state, fitted=replace(state.fitted, repeats=None)))
    top = orders().groupby("CustomerID").StockCode.agg(lambda items: items.value_counts().index[0])
    found = [np.mean([top[int(u)] in own for u, own in lists(m.recommend(k=4)).items()]) for m in (repeating, without)]
    assert found[0] > 0.95 and found[0] > found[1]


@pytest.mark.parametrize("options", [{}, {"include_seen": False}, {"blocked": range(22300, 22340)}])
def test_top_k_with_repeats_is_exact_and_survives_saving(repeating, options):
    repeating.save("model")
    model = recbole_pd.load("model").with_history(orders(1600)[-200:].assign(InvoiceDate="2012-01-01"), **SHOP)
    for user, found in model.recommend(model.users[::9], 30, **options).groupby("user_id"):
        own = model.items[model._state.timelines[model.users.get_loc(user) + 1].numpy() - 1]
        hidden = own if "include_seen" in options else list(map(str, options.get("blocked", ())))
        scores = pd.Series(model.score(user, model.items), model.items).drop(hidden)
        assert found.score.tolist() == pytest.approx(scores.nlargest(30).tolist(), abs=1e-4)
        assert scores[found.item_id].tolist() == pytest.approx(found.score.tolist(), abs=1e-4)
    assert recbole_pd.load("model").recommend(k=5).equals(repeating.recommend(k=5))


def test_a_repeat_that_an_imposed_table_leaves_out_still_comes_last(repeating):
    assert set(repeating.recommend(k=2, intervention={"22370": 1, "22371": 2}).item_id) == {"22370", "22371"}


@pytest.mark.parametrize(("flag", "job"), [("false", "add --repeatable=true"), ("true", "leave out --repeatable=true")])
def test_fit_says_which_job_it_does_and_what_variety_costs(flag, job):
    orders(400).to_csv("log.csv", index=False)
    said = command(*f"fit log.csv --out m --item StockCode --time InvoiceDate --epochs=1 --repeatable={flag}".split())
    assert job in said and ("BuyAgain" in said) == (flag == "true") and "itemcoverage@20" in said


def test_a_lower_gamma_varies_the_lists():
    model = recbole_pd.fit(clicks(9000, 400, 300), epochs=3, topk=[5])
    assert model.trade_off["itemcoverage@5"][4] > 1.5 * model.trade_off["itemcoverage@5"][0]
    assert model.trade_off["recall@5"][0] == pytest.approx(model.validation["PDAPlus"]["recall@5"], abs=0.01)
    chosen = model.settings["intervention_gamma"]
    assert model.recommend(k=5, intervention_gamma=chosen).equals(model.recommend(k=5, intervention="forecast"))
    assert model.recommend(k=5, intervention_gamma=0).item_id.nunique() > model.recommend(k=5).item_id.nunique()
    for options in ({"intervention_gamma": -1}, {"intervention_gamma": "1"}, {"intervention_gamma": np.nan}):
        with pytest.raises(InputError, match="intervention_gamma must be"):
            model.recommend(**options)
    with pytest.raises(InputError, match="not to backdoor"):
        model.recommend(intervention="backdoor", intervention_gamma=1)


def test_similar_items_share_a_taste_and_are_not_the_bestsellers():
    log = clicks(20_000, 600)
    found = recbole_pd.fit(log, embedding_size=16).similar(k=5)
    query, item = (found[column].str[1:].astype(int) for column in ("query_id", "item_id"))
    assert list(found) == ["query_id", "item_id", "rank", "score"] and len(found) == 90 * 5
    assert (query != item).all() and (query % 3 == item % 3).mean() > 0.95
    assert found.item_id.isin(log.item_id.value_counts().index[:9]).mean() < 0.25


def test_a_basket_brings_items_of_its_taste_in_any_order(caplog):
    model = recbole_pd.fit(clicks(20_000, 600), embedding_size=16)
    found = model.recommend_for(["i31", "i34", "i31"], k=5)
    assert list(found) == ["item_id", "rank", "score"] and not found.item_id.isin(["i31", "i34"]).any()
    assert (found.item_id.str[1:].astype(int) % 3 == 1).all()
    assert model.recommend_for(["i34", "nothing", "i31"], k=5).equals(found) and "'nothing'" in caplog.text


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.similar(["22301", "x"]), "does not know 1 of the items, such as 'x'"),
        (lambda model: model.similar(k=0), "k must be"),
        (lambda model: model.recommend_for([]), "basket is empty"),
        (lambda model: model.recommend_for(["x"]), "none of the basket"),
        (lambda model: model.recommend(per="Band"), "needs a table of items"),
        (lambda model: model.with_catalogue(products()).recommend(per="Bant"), "Did you mean Band"),
        (lambda model: model.with_catalogue(products()).recommend(only="Price > 99"), "leaves none"),
        (lambda model: model.with_catalogue(products()).recommend(only="Cost > 1"), "--only 'Cost > 1' cannot"),
        (lambda model: model.with_catalogue(products().assign(StockCode=range(90))), "none of the model's items"),
        (lambda model: model.with_catalogue(products().assign(StockCode="1")), "listed again"),
        (lambda model: model.with_catalogue(products().drop(columns="StockCode")), "no item column"),
    ],
)
def test_bad_questions_get_clear_errors(novel, ask, message):
    with pytest.raises(InputError, match=message):
        ask(novel)


def test_the_reason_is_the_own_item_that_adds_most(novel):
    fitted, found = novel._state.fitted, novel.recommend(k=8, explain=True, intervention_gamma=0.2)
    assert found.drop(columns="because").equals(novel.recommend(k=8, intervention_gamma=0.2))
    assert 0.2 < found.because.notna().mean() < 1
    for user, item, because in found.dropna()[["user_id", "item_id", "because"]].to_numpy()[::11]:
        own = fitted.timelines[novel.users.get_loc(user) + 1].flip(0)
        added = fitted.taste.items[own] @ fitted.taste.items[novel.items.get_loc(item) + 1]
        assert novel.items[int(own[(added * torch.arange(1, len(own) + 1) ** -0.4).argmax()]) - 1] == because


def test_there_is_no_reason_where_popularity_decided_and_a_repeat_is_its_own(novel, repeating):
    found = novel.recommend(k=5, explain=True, intervention_gamma=5)
    popular = novel.recommend("a stranger", k=90).item_id.tolist()
    unseen = lists(novel.recommend(k=90))
    decided = [
        item in [each for each in popular if each in unseen[user]][:5]
        for user, item in zip(found.user_id, found.item_id, strict=True)
    ]
    assert sum(decided) > 50 and found.because[decided].isna().all() and found.because.notna().any()
    assert novel.recommend("a stranger", explain=True).because.isna().all()
    first = repeating.recommend(k=1, explain=True)
    assert (first.because == first.item_id).mean() > 0.9


def test_a_catalogue_is_joined_limits_lists_and_splits_them(novel):
    table = products()
    model, everything = novel.with_catalogue(pd.concat([table, table[:5]])), novel.recommend(k=90)
    everything = everything.merge(table, left_on="item_id", right_on="StockCode")
    cheap = model.recommend(k=3, only="price < 4 and StockCode != '22301'")
    assert lists(cheap) == lists(everything.query("Price < 4 and item_id != '22301'").groupby("user_id").head(3))
    assert cheap.Description.tolist() == [f"Thing {int(item) - 22300}" for item in cheap.item_id]
    keys = ["user_id", "Band"]
    assert lists(model.recommend(k=2, per="band"), keys) == lists(everything.groupby(keys).head(2), keys)
    assert model.recommend_for("22301", k=2, per="Band").Band.tolist() == list("aabbcc")
    assert set(model.update(orders(1600), **SHOP).similar("22301", only="Band = 'c'").Band) == {"c"}


def test_an_infinite_price_compares_and_two_spellings_of_an_accent_are_one_group(novel):
    table = products()[:4].assign(Price=["inf", "1", "2", "3"], Band=["\u00e9", "e\u0301"] * 2)
    found = novel.with_catalogue(table).similar("22310", per="Band", only="Price > 1")
    assert sorted(found.item_id) == ["22300", "22302", "22303"] and found["rank"].max() == 3


def test_the_commands_keep_a_catalogues_text_as_text(novel):
    novel.save("model")
    table = products()[1:].assign(rank="007", **{"=a,b": "=1+1"})
    table.to_csv("items.csv", index=False)
    said = command("recommend", "model", "--items", "items.csv", "--explain", "--k=90", "--out", "recs.csv")
    found = pd.read_csv("recs.csv", dtype=str)
    assert list(found)[5:] == ["because", "Description", "Price", "Band", "item_rank", "'=a,b"] and "lacks 1 of" in said
    assert found[found.item_id == "22300"].Description.isna().all()
    assert set(map(tuple, found.dropna(subset="Band").iloc[:, -2:].to_numpy())) == {("007", "'=1+1")}
    table.assign(tags=[["x", "y"]] * 89).to_parquet("items.parquet")
    Path("of.txt").write_text("22305\n")
    command("similar", "model", "--items", "items.parquet", "--of", "of.txt", "--per", "Band", "--out", "like.parquet")
    like = pd.read_parquet("like.parquet")
    assert len(like) == 30 and like.Price.dtype == float and set(like.tags) == {'["x", "y"]'}


@pytest.mark.parametrize("options", [{}, {"intervention_gamma": 0.3}, {"intervention": {"22301": 3, "22302": 1}}])
def test_a_real_vector_index_gives_the_models_order(novel, options):
    users, items = novel.vectors(**options)
    index = faiss.IndexFlatIP(len(items.vector[0]))
    index.add(np.stack(items.vector))
    scores, places = index.search(np.stack(users.vector), 10)
    expected = novel.recommend(k=10, include_seen=True, **options)
    assert scores.ravel() == pytest.approx(expected.score, abs=1e-4)
    assert (items.item_id.to_numpy()[places].ravel() == expected.item_id).mean() > 0.99


def test_vectors_are_written_or_refused_with_the_reason(novel, repeating):
    novel.save("model")
    for _ in range(2):
        command("vectors", "model", "--out", "out")
    assert np.array_equal(np.stack(pd.read_parquet("out/items.parquet").vector), np.stack(novel.vectors()[1].vector))
    products().to_parquet("out/items.parquet")
    assert "something other than" in command("vectors", "model", "--out", "out", fails=True)
    with pytest.raises(InputError, match="--exclude-seen"):
        repeating.vectors()
    assert len(repeating.vectors(include_seen=False)[0]) == len(repeating.users)
    paper = recbole_pd.fit(orders(300), "PDA", **SHOP, epochs=1, intervention="forecast")
    with pytest.raises(InputError, match="no inner product gives its order"):
        paper.vectors()
    assert len(paper.vectors(intervention="deconfounded")[1]) == len(paper.items)
