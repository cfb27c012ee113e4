from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from recbole_pd import InputError
from recbole_pd.io.catalogue import read_items
from tests.support import read, rows_of

TABLE = pa.table(
    {
        "user_id": [7, 8, 9, 100],
        "item_id": list("abcd"),
        "timestamp": pd.date_range("2024-01-14 22:00", periods=4, freq="h", tz="Asia/Tokyo"),
        "rating": np.array([5.0, 1.0, np.nan, 4.0]),
        "code": ["1.1", "1.10", "01.1", "2"],
        "status": ["paid", "", None, "refunded"],
        "in_stock": [True, False, True, False],
        "released": [datetime(1942, 11, 26), datetime(1960, 6, 16), datetime(1994, 9, 23), datetime(9999, 12, 31)],
    }
)


def write_sources(table):
    frame = table.to_pandas()
    frame.to_csv("iso.csv", index=False)
    frame.assign(released=frame.released.dt.strftime("%d/%m/%Y")).to_csv("day-first.csv", index=False)
    pyarrow.parquet.write_table(table, "int64.parquet")
    pyarrow.parquet.write_table(table, "int96.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    pyarrow.feather.write_feather(table, "table.arrow")
    return [table, frame, "iso.csv", "day-first.csv", "int64.parquet", "int96.parquet", "table.arrow"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("timestamp >= '2024-01-15 00:00:00+09:00'", "cd"),
        ("timestamp < '2024-01-14 14:00'", "a"),
        ("rating >= 4", "ad"),
        ("rating is null", "c"),
        ("rating = '5'", "a"),
        ("rating // 2 = 2", "ad"),
        ("code = '1.10'", "b"),
        ("code not in ('1.1', '2.0')", "bc"),
        ("code like '0%' or code > 1.5", "cd"),
        ("code = 1.1", "abc"),
        ("count(*) over (partition by code) = 1", "abcd"),
        ("status != 'refunded'", "a"),
        ("in_stock", "ac"),
        ("in_stock = 'true'", "ac"),
        ("released < '1970-01-01'", "ab"),
        ("released >= '2027-01-01'", "d"),
        ("year(released) = 9999 -- a comment", "d"),
        ("released::date = '1960-06-16'", "b"),
    ],
)
def test_a_condition_selects_the_same_rows_from_every_format(condition, expected):
    for source in write_sources(TABLE):
        assert "".join(rows_of(source, where=condition)["item"]) == expected, source
        items = read_items(source)
        assert "".join(items.ids[items.matching(condition)]) == expected, source


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("user_id in ('7', 'guest')", "a"), ("user_id < '8'", "ad"), ("user_id < 9", "ab"), ("length(user_id) = 3", "d")],
)
def test_ids_are_text_unless_compared_with_a_number(condition, expected):
    for source in write_sources(TABLE):
        assert "".join(rows_of(source, where=condition)["item"]) == expected, source


@pytest.fixture(scope="module")
def large_log():
    rng, row_count = np.random.default_rng(0), 400_000
    columns = {"user_id": rng.integers(50_000, size=row_count), "item_id": np.arange(row_count).astype(str)}
    return pd.DataFrame(
        columns | {"code": rng.choice(list("abcdefghijkl"), row_count), "n": rng.permutation(row_count)}
    )


@pytest.mark.parametrize(
    ("condition", "compute_mask"),
    [
        ("code not in ('a', 'b', 'c', 'd', 'e')", lambda log: ~log.code.isin(list("abcde"))),
        ("exists (from (values ('a'), ('b')) v(c) where c = code)", lambda log: log.code.isin(["a", "b"])),
        ("count(*) over (partition by user_id) >= 9", lambda log: log.groupby("user_id").n.transform("size") >= 9),
        ("row_number() over (partition by user_id order by n) <= 2", lambda log: log.groupby("user_id").n.rank() <= 2),
    ],
)
def test_joins_and_windows_on_a_large_table_agree_with_pandas(large_log, condition, compute_mask):
    expected = compute_mask(large_log).to_numpy()
    assert np.array_equal(rows_of(large_log, where=condition)["item"], large_log.item_id[expected])
    assert np.array_equal(read_items(large_log).matching(condition), expected)


@pytest.mark.parametrize("condition", ["price < 5", "price < '5'", "price = min(price) over ()"])
def test_a_formatted_number_is_reported_with_its_row(condition):
    items = read_items(pd.DataFrame({"item_id": list("abc"), "price": ["2.50", "1,200.75", "45.00"]}))
    with pytest.raises(InputError, match="row 2: the price '1,200.75' is not a plain number"):
        items.matching(condition)
    assert items.matching("try_cast(price as double) < 5").tolist() == [True, False, False]
    assert items.matching("cast(price as text) < '2'").tolist() == [False, True, False]


def test_rows_with_a_null_result_are_counted_separately(caplog):
    text = "order_id,user,item,status\n#1,u,a,paid\n#1,u,b,\n#2,v,c,refunded\n#2,v,d,\n"
    assert read(text, where="status != 'refunded'").reading.left_out == {
        "that fail --where": 1,
        "for which --where is null, as 'status' is blank": 2,
    }
    assert read(text, where="max(status) over (partition by order_id) = 'paid'").rows["item"].tolist() == ["a", "b"]
    read_items("log.csv").matching("status = 'paid'")
    assert "2 items for which --only is null, as 'status' is blank" in caplog.text
