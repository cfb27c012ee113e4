"""`users`, `candidates` and `blocked` as tables, and the size of a result with `per`."""

from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import recbole_pd
from recbole_pd import InputError
from recbole_pd.runtime import memory
from tests.support import SHOP, command, orders, products

PAIRS = pd.DataFrame(
    {
        "CustomerID": ["12300"] * 8 + ["12301"] * 8 + ["visitor"] * 8,
        "StockCode": [str(22300 + 3 * index) for index in range(24)],
    }
)
USERS = ["12300", "12301", "visitor", "12302"]


@pytest.fixture(scope="module", params=[False, True], ids=["first purchases", "repeats"])
def model(request):
    return recbole_pd.fit(orders(500), **SHOP, epochs=1, embedding_size=8, repeatable=request.param)


@pytest.mark.parametrize("create_table", [pd.DataFrame, pa.table, pl.DataFrame])
def test_a_table_of_ids_is_read_by_its_values(model, create_table):
    first, second = model.recommend("12300", k=2).item_id
    users = create_table({"user_id": ["12300"], "name": ["a"]})
    assert model.recommend(users, k=1, blocked=create_table({"item_id": [first]})).item_id.tolist() == [second]
    assert model.recommend(users, candidates=create_table({"StockCode": [second]})).item_id.tolist() == [second]
    assert model.similar(create_table({"any name": [first]}), k=1).query_id.tolist() == [first]
    with pytest.raises(InputError, match="users are a table"):
        model.score(users, first)


@pytest.mark.parametrize("option", ["candidates", "blocked"])
@pytest.mark.parametrize("others", [{}, {"explain": True}, {"per": "Band", "only": "Price < 8"}])
def test_a_table_of_pairs_applies_to_each_user(model, option, others):
    model = model.with_catalogue(products())
    actual = model.recommend(USERS, k=3, **{option: PAIRS}, **others)
    for user in USERS:
        items = PAIRS.StockCode[PAIRS.CustomerID == user]
        rows = actual[actual.user_id == user].reset_index(drop=True)
        if option == "candidates" and items.empty:
            assert rows.empty
        else:
            expected = model.recommend(user, k=3, **{option: items}, **others)
            assert rows.drop(columns="score").to_csv() == expected.drop(columns="score").to_csv()
            assert rows.score.tolist() == pytest.approx(expected.score.tolist(), abs=1e-4)


def test_the_command_applies_a_file_of_pairs_to_each_user(model):
    model.save("model")
    PAIRS.to_csv("pairs.csv", index=False)
    command("recommend", "model", "--users=pairs.csv", "--candidates=pairs.csv", "--include-seen", "--out=lists.csv")
    lists = pd.read_csv("lists.csv", dtype=str)
    assert sorted(lists[["user_id", "item_id"]].to_numpy().tolist()) == PAIRS.to_numpy().tolist()


def test_filters_for_each_user_are_rejected_where_they_cannot_apply(model):
    PAIRS.to_csv("pairs.csv", index=False)
    with pytest.raises(InputError, match="blocked has a user column"):
        model.similar(blocked=Path("pairs.csv"))
    with pytest.raises(InputError, match="mapping to lists"):
        model.recommend(blocked={"12300": ["22300"]})


def test_the_memory_check_counts_every_group_of_per(model, monkeypatch):
    model = model.with_catalogue(products())
    monkeypatch.setattr(memory, "free_memory", lambda: 10**7)
    users = [f"visitor{index}" for index in range(10_000)]
    assert len(model.recommend(users, k=1, per="Band")) == 30_000
    with pytest.raises(InputError, match=f"A table of {10_000 * len(model.items):,} recommendations"):
        model.recommend(users, k=1, per="Description")
