"""`--where` and `--only`: evaluating a DuckDB condition on a table's own columns."""

import re
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recbole_pd.errors import InputError
from recbole_pd.io.columns import list_columns, untyped_name
from recbole_pd.io.condition_columns import convert_column
from recbole_pd.io.condition_syntax import rewrite_condition
from recbole_pd.io.table import RawTable
from recbole_pd.io.textfiles import database

PREFIX = "where: "
"""Starts the role of each column that the condition names."""

ROW_INDEX = "recbole_pd row index"


@dataclass(frozen=True)
class ConditionResult:
    is_true: NDArray  # [row]
    is_null: NDArray  # [row]
    null_columns: list[str]  # The referenced columns that are null in a row whose result is null.

    def describe_nulls(self, option: str) -> str:
        cause = f", as {' or '.join(map(repr, self.null_columns))} is blank" if self.null_columns else ""
        return f"for which {option} is null{cause}"


def quoted(column: str) -> str:
    name = untyped_name(column)
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) else '"' + name.replace('"', '""') + '"'


def named_columns(where: str | None, header: list[str]) -> dict[str, int]:
    """The roles and positions of the columns that the condition names."""
    tokens = re.findall(r"""'[^']*'|"((?:[^"]|"")+)"|(\w+)""", where or "")
    names = {(identifier.replace('""', '"') or word).casefold() for identifier, word in tokens} - {""}
    return {PREFIX + name: n for n, name in enumerate(header) if untyped_name(name).casefold() in names}


def evaluate_condition(table: RawTable, condition: str, time_format: str | None, option: str) -> ConditionResult:
    """Evaluate `condition` for each row of `table`. `option` is its name in error messages."""
    roles = {untyped_name(name): role for role, name in table.names.items() if role.startswith(PREFIX)}
    id_names = {untyped_name(table.names[role]) for role in ("user", "item") if role in table.names}
    try:
        with database() as connection:
            # With several threads, a window function breaks ties differently in each run.
            connection.execute("set threads = 1; set enable_external_access = false")
            expression, references = rewrite_condition(connection, condition, roles, id_names)
            columns = {
                reference.alias: convert_column(
                    table, roles[reference.column_name], reference.usage, reference.column_name in id_names, time_format
                )
                for reference in references
            }
            rows = connection.from_arrow(pa.table({ROW_INDEX: np.arange(len(table))} | columns))
            output = rows.select(duckdb.ColumnExpression(ROW_INDEX), duckdb.SQLExpression(expression)).to_arrow_table()
    except duckdb.Error as error:
        raise InputError(
            f"{option} {condition!r} cannot be used: {str(error).splitlines()[0]} {list_columns(table.header)} "
            f"{option} true keeps every row. "
            "Put text in 'single quotes', and a name with spaces or dots in \"double quotes\"."
        ) from None
    output = output.sort_by(ROW_INDEX)  # Joins, such as a long IN list, and windows reorder the rows.
    if not pa.types.is_boolean(output[1].type) or not np.array_equal(output[0], np.arange(len(table))):
        raise InputError(f'{option} {condition!r} must be true or false for each row, as "rating >= 4" is.')
    is_null = output[1].is_null().to_numpy()
    null_columns = [each.column_name for each in references if columns[each.alias].filter(is_null).null_count]
    return ConditionResult(output[1].fill_null(False).to_numpy(), is_null, list(dict.fromkeys(null_columns)))
