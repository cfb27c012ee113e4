from pathlib import Path

import pytest

from recbole_pd import InputError
from recbole_pd.io.ids import IdIndex
from recbole_pd.io.sidefiles import read_ids, read_popularity


@pytest.mark.parametrize(
    "text", ["007\nNA\n", "user,\n007,\nNA,\n", "user_id\r\n007\r\n\r\nNA", "Users\nname;User ID\na;007\nb;NA\n"]
)
def test_a_list_of_ids_needs_no_header(text):
    Path("users.txt").write_text(text)
    assert read_ids(Path("users.txt"), "user", {})["user"].tolist() == ["007", "NA"]


def test_a_table_with_no_id_column_is_not_taken_for_a_list():
    Path("users.csv").write_text("who,what\n1,2\n")
    with pytest.raises(InputError, match="no user column"):
        read_ids(Path("users.csv"), "user", {})


def test_a_popularity_table_is_checked():
    items = IdIndex.of(["a", "b", "3.0"])
    assert read_popularity({3: 2, "a": 0.5, "new": 1}, items).tolist() == [0, 0.5, 0, 2]
    for rows, message in (
        ("a,1\na,2", "more than once"),
        ("a,-1", "at least 0"),
        ("a,x", "not a number"),
        ("z,1", "no item"),
    ):
        Path("z.csv").write_text(f"item,popularity\n{rows}\n")
        with pytest.raises(InputError, match=message):
            read_popularity("z.csv", items)


def test_an_id_that_could_be_a_header_hides_none_above_it():
    Path("blocked.txt").write_text("A\nB\nitem\nC\n")
    assert read_ids(Path("blocked.txt"), "item", {})["item"].tolist() == ["A", "B", "item", "C"]


def test_a_list_may_be_empty_only_where_that_is_harmless():
    Path("ids.txt").write_text("\n")
    assert read_ids(Path("ids.txt"), "item", {}, may_be_empty=True)["item"].tolist() == []
    with pytest.raises(InputError, match="empty"):
        read_ids(Path("ids.txt"), "item", {})


def test_a_malformed_table_below_a_title_is_not_read_as_a_list():
    Path("pairs.csv").write_text("Blocked\nuser,item\nu,a\nv\n")
    with pytest.raises(InputError, match="line 4"):
        read_ids(Path("pairs.csv"), "item", {})
