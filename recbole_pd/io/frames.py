"""Tables whose columns have types: pandas, Arrow and Polars, and Parquet and Arrow files."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from recbole_pd.io.ids import as_text
from recbole_pd.io.sheets import FIRST_ROWS, Sheet

PARQUET = pyarrow.dataset.ParquetFileFormat(coerce_int96_timestamp_unit="us")  # Nanoseconds overflow after 2262.
FILE_FORMATS = {".parquet": PARQUET, ".pq": PARQUET, ".arrow": "arrow", ".feather": "arrow"}


class PandasSheet(Sheet):
    """An index that has a name or holds times is a column like any other."""

    def __init__(self, frame: pd.DataFrame) -> None:
        named = set(frame.index.names) - {None}
        has_data = bool(named) or isinstance(frame.index, pd.DatetimeIndex)
        self.frame = frame.reset_index(allow_duplicates=True) if has_data and named.isdisjoint(frame) else frame
        self.header = [str(name) for name in self.frame.columns]

    def read(self, chosen: dict[str, int]) -> dict[int, pa.ChunkedArray]:
        return {n: _from_pandas(self.frame.iloc[:, n]) for n in chosen.values()}

    def first_rows(self) -> list[list[Any]]:
        return self.frame.head(FIRST_ROWS).to_numpy(object).tolist()


def _from_pandas(column: pd.Series) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        return pa.chunked_array([pa.array([as_text(value) for value in column], pa.string())])
    return pa.table({"column": column})["column"]


class ArrowSheet(Sheet):
    """A field inside a struct is a column too, named as `struct.field`."""

    def __init__(self, dataset: pyarrow.dataset.Dataset) -> None:
        self.dataset, self._paths = dataset, _paths(dataset.schema)
        self.header = [".".join(path) for path, _ in self._paths]
        self.nested = {".".join(path) for path, kind in self._paths if pa.types.is_nested(kind)}

    @classmethod
    def of_file(cls, path: Path, ending: str) -> ArrowSheet:
        return cls(pyarrow.dataset.dataset(path, format=FILE_FORMATS[ending]))

    @classmethod
    def of_table(cls, table: Any) -> ArrowSheet:
        """`table` is anything with Arrow's stream interface."""
        return cls(pyarrow.dataset.dataset(pa.table(table)))

    def read(self, chosen: dict[str, int]) -> dict[int, pa.ChunkedArray]:
        table = self.dataset.to_table(self._selection(set(chosen.values())))
        return {n: _plain(table[str(n)]) for n in chosen.values()}

    def first_rows(self) -> list[list[Any]]:
        rows = self.dataset.head(FIRST_ROWS, self._selection(range(len(self.header))))
        return [list(row.values()) for row in rows.to_pylist()]

    def _selection(self, positions: Any) -> dict[str, pc.Expression]:
        return {str(n): pc.field(self._paths[n][0]) for n in positions}


def _paths(fields: Any, outer: tuple[str, ...] = ()) -> list[tuple[tuple[str, ...], pa.DataType]]:
    """Every field at any depth of structs: the names that lead to it, and its type."""
    paths = []
    for field in fields:
        paths.append(((*outer, field.name), field.type))
        if pa.types.is_struct(field.type):
            paths += _paths(field.type, (*outer, field.name))
    return paths


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The same values in a type that all of Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        values = pa.large_string() if pa.types.is_string_view(column.type.value_type) else column.type.value_type
        return column.cast(pa.dictionary(column.type.index_type, values)).cast(values)
    if isinstance(column.type, pa.BaseExtensionType):  # Such as UUID.
        return column.cast(column.type.storage_type)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
