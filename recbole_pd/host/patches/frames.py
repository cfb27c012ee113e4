"""Make RecBole's datasets hold on pandas 3 what they held on pandas 2. Nothing outside RecBole changes."""

import warnings
from collections.abc import Callable, Sized
from typing import Any

import pandas as pd
from recbole.data.dataset import dataset, kg_dataset, sequential_dataset
from recbole.utils import FeatureType

from recbole_pd.host import StandIn, around

# RecBole fills blanks with `frame[field].fillna(inplace=True)`, which now does nothing. We fill them before it tries.
warnings.filterwarnings("ignore", category=pd.errors.ChainedAssignmentError, module=r"recbole\.")


def _read_csv(*arguments: Any, **options: Any) -> pd.DataFrame:
    """A blank sequence is empty text. Text stays in Python objects, which RecBole's loops read fastest."""
    frame = pd.read_csv(*arguments, **options)
    frame = frame.fillna({column: "" for column in frame if column.endswith("_seq")})
    return frame.astype(dict.fromkeys(frame.select_dtypes("str"), object))


vars(dataset)["pd"] = StandIn(pd, read_csv=_read_csv)


@around(dataset.Dataset, "_fill_nan")
def _fill_nan(original: Callable, data: Any) -> None:
    for name in data.feat_name_list:
        frame = getattr(data, name)
        for field in frame:
            if data.field2type[field] == FeatureType.TOKEN:
                frame[field] = frame[field].fillna(0)
            elif data.field2type[field] == FeatureType.FLOAT:
                frame[field] = frame[field].fillna(frame[field].mean())
    original(data)


def _length(value: Sized) -> Any:
    """RecBole asks for the length of each cell with `column.agg(len)`, and never for a column's own."""
    return value.map(len) if isinstance(value, pd.Series) else len(value)


for module in (dataset, kg_dataset, sequential_dataset):
    vars(module)["len"] = _length
