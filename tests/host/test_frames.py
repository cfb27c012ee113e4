"""RecBole's own Dataset holds the values that its documentation gives, blanks and sequences included."""

from pathlib import Path

import pytest
from recbole.config import Config
from recbole.data import create_dataset

ROWS = "user_id:token\titem_id:token\nu1\ta\nu1\tb\nu2\tc\nu2\td\n"
ITEMS = """\
item_id:token\tbrand:token\tprice:float\ttags:token_seq\tsizes:float_seq
a\tx\t1\tred big\t0 10
b\t\t\t\t
c\ty\t5\tbig\t5
"""


@pytest.mark.parametrize("model", ["BPR", "PD"])
def test_blanks_are_filled_and_sequences_keep_their_rows(model):
    Path("dataset/toy").mkdir(parents=True)
    Path("dataset/toy/toy.inter").write_text(ROWS)
    Path("dataset/toy/toy.item").write_text(ITEMS)
    values = {"load_col": None, "filter_inter_by_user_or_item": False, "normalize_field": ["sizes"]}
    items = create_dataset(Config(model, "toy", config_dict=values)).get_item_feature()
    assert list(items["brand"]) == [0, 1, 0, 2, 0]
    assert list(items["price"]) == [3, 1, 3, 5, 3]
    assert [list(tags) for tags in items["tags"]] == [[], [1, 2], [], [2], []]
    assert [list(sizes) for sizes in items["sizes"]] == [[], [0, 1], [], [0.5], []]
