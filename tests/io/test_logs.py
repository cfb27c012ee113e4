import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_pd import InputError
from tests.support import read, rows_of

SHOP = """Customer ID,sku,date,Qty,Unit Price,rating
007,a,15/01/2024,1,10,5
007,a,15/01/2024,1,10,5
b,a,02/02/2024,-1,9.5,3
,a,02/02/2024,1,9.5,4
c,,02/02/2024,1,9.5,1
d,e,NA,1,100,2
f,e,02/03/2024,,2,4
"""


def test_the_account_names_the_columns_the_span_and_every_row_left_out():
    assert read(SHOP).reading.lines() == [
        "Read 7 rows of log.csv, and kept 2.",
        "  Columns: user 'Customer ID', item 'sku', time 'date', quantity 'Qty'.",
        "  Times: from 2024-01-15 00:00:00 UTC to 2024-03-02 00:00:00 UTC.",
        "  Left out: 1 returns, with a quantity of 0 or less.",
        "  Left out: 1 with no user.",
        "  Left out: 1 with no item.",
        "  Left out: 1 with no time.",
        "  Left out: 1 exact duplicates.",
        '  Every rating from 1 to 5 counts as a like. To keep only the high ones, add --where "rating >= 4".',
    ]


@pytest.mark.parametrize(
    ("where", "users"),
    [
        ('"Unit Price" > 9.9', ["007"]),
        ("RATING >= 4 and qty is null", ["f"]),
        ("date >= '2024-02-01'", ["f"]),
        ("\"Customer ID\" like '00%'", ["007"]),
        ("true", ["007", "f"]),
    ],
)
def test_a_condition_compares_numbers_and_dates_as_such(where, users):
    assert read(SHOP, where=where).rows["user"].tolist() == users


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("price > 1", "cannot be used.*'Unit Price'"),
        ("rating >", "cannot be used"),
        ("rating", "true or false"),
        ("rating > 9", "no complete row.*7 that fail --where"),
    ],
)
def test_a_condition_that_cannot_work_is_refused(where, message):
    with pytest.raises(InputError, match=message):
        read(SHOP, where=where)


def test_a_row_that_fails_the_condition_is_not_checked_and_the_others_keep_their_lines():
    text = "user,item,time,ok\na,b,soon,0\nc,d,1,1\n"
    assert len(read(text, where="ok = 1").rows) == 1
    with pytest.raises(InputError, match="line 4"):
        read(text + "e,f,later,1\n", where="ok = 1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,event_time,time\nu,A,2024-01-01 10:00,312", "'event_time' and 'time'.*--time"),
        ("user,item,time,seen\nu,A,312,2024-01-01 10:00", "'time' and 'seen'.*--time"),
        ("user,item,created_at,bought\nu,A,2020-01-01,2024-01-01", "'created_at' and 'bought'.*--time"),
        ("item_id,customer_id,product_id\n1,c,A", "'item_id' and 'product_id'.*--item"),
        ("t_dat,user,item\n2020-10-25,u,A", "'t_dat' may be one.*--time"),
        ("user,item,t\nu,A,1705276800000", "'t' may be one.*--time"),
        ("user,item,boughtAt\nu,A,yesterday", "'boughtAt' may be one.*--time"),
        ("user,item,clicked\nu,A,1\nu,B,", "line 3: the label is blank.*--label ''"),
        ("user,item,qty\nu,A,two", "line 2.*--quantity ''"),
    ],
)
def test_a_column_in_doubt_stops_the_run(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_user_can_ask_for_no_time():
    assert list(read("t_dat,user,item\n2020-10-25,u,A", time="").rows) == ["user", "item"]


def test_several_types_of_event_need_a_condition_on_them():
    text = "user,item,Event Name,price\nu,A,view,1\nu,B,view,1\nv,A,purchase,1\n"
    for where in (None, "price > 0"):
        with pytest.raises(InputError, match=r"'view' \(2\), 'purchase' \(1\).*--where"):
            read(text, where=where)
    assert read(text, where="\"Event Name\" = 'purchase'").rows["user"].tolist() == ["v"]
    assert len(read(text, where="\"Event Name\" in ('view', 'purchase')").rows) == 3


def test_a_label_is_any_yes_or_no_that_varies():
    assert read("user,item,is_clicked\nu,A,Yes\nu,B,no\nu,C,TRUE").rows["label"].tolist() == [1, 0, 1]
    assert "label" not in read("user,item,click\nu,A,1\nu,B,1").rows


def test_a_return_is_known_by_its_sign_however_that_is_written():
    quantities = ["1 200,5", "0.5", "", "0,0", "-1", "−1", "(1)", "1-"]
    text = "user;item;qty\n" + "".join(f"u;{n};{quantity}\n" for n, quantity in enumerate(quantities))
    assert read(text).rows["item"].tolist() == ["0", "1", "2"]


def test_an_impression_that_was_not_clicked_is_no_return():
    assert read("user,item,click,qty\nu,A,0,0\nu,B,1,2\nu,C,1,-1").rows["item"].tolist() == ["A", "B"]


def test_two_spellings_of_a_number_are_one_id():
    assert read("user,item\n7.0,1.0\n7,2.50\n007,2.5").rows.values.tolist() == [
        ["7", "1.0"],
        ["7", "2.50"],
        ["007", "2.5"],
    ]


ROWS = st.tuples(st.sampled_from("uv"), st.sampled_from("AB"), st.integers(0, 3))


@given(st.lists(ROWS, min_size=2, unique=True), st.lists(st.integers(0, 99)), st.booleans())
def test_exact_duplicates_change_no_row(rows, copies, labelled):
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    log = log.assign(label=log.index % 2) if labelled else log
    doubled = pd.concat([log, log.iloc[[n % len(log) for n in copies]]])
    pd.testing.assert_frame_equal(rows_of(doubled), rows_of(log))


def test_impressions_that_the_times_cannot_tell_apart_all_count():
    assert read("user,item,time,click\n" + "u,A,1,0\n" * 3 + "u,A,1,1\n").rows["label"].mean() == 0.25


def build_log_with_items(format_item):
    numbers = np.random.default_rng(0).integers(80, size=(400, 4)).tolist()
    return pd.DataFrame({"user": range(400), "item": [format_item(row) for row in numbers]})


@pytest.mark.parametrize(
    "format_item",
    [
        lambda row: " ".join(f"N{number}-{int(not index)}" for index, number in enumerate(row)),
        lambda row: ",".join(map(str, row[: 1 + row[0] % 4])),
        lambda row: "|".join(f"green {chr(97 + number % 26)}" for number in row),
        lambda row: str([f"i{number}" for number in row]),
    ],
)
def test_cells_that_contain_lists_of_ids_are_rejected(format_item):
    with pytest.raises(InputError, match=r"row \d+: the item .* is a list of ids"):
        rows_of(build_log_with_items(format_item))


@pytest.mark.parametrize(
    "template", ["Film {}, The (19{})", "{}|{}", "SKU {}", "10{:02} 10{:02} 10{:02}", "a{}|b{}|c{}"]
)
def test_ids_that_contain_separators_are_not_lists(template):
    log = build_log_with_items(lambda row: template.format(*row))
    assert rows_of(log)["item"].tolist() == log["item"].tolist()
