"""Static analysis of a DuckDB condition: which columns it references, and whether as text or as typed values.

A delimited file does not say whether `1.10` is a code or a number, so the expression around each reference decides.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

import duckdb

from recbole_pd.io.ids import bare
from recbole_pd.io.textfiles import database

type Node = dict[str, Any]

EQUALITY_TYPES = (
    *("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"),
    *("COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"),
)
UNTYPED_OPERATOR_TYPES = ("OPERATOR_CAST", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL")
STRING_TYPE_NAMES = ("text", "varchar", "string")


class Usage(StrEnum):
    VALUE = "value"  # Ordered or computed with: numbers, timestamps and booleans are parsed.
    TEXT = "text"  # The argument of a string function, or an id.
    KEY = "key"  # Matched with quoted literals, cast or grouped by: text is not parsed as a number, but 7.0 is 7.


@dataclass(frozen=True)
class ColumnReference:
    column_name: str
    usage: Usage

    @property
    def alias(self) -> str:
        return self.column_name if self.usage is Usage.VALUE else f"{self.column_name} ({self.usage})"


def rewrite_condition(
    connection: duckdb.DuckDBPyConnection, condition: str, column_names: Collection[str], id_names: Collection[str]
) -> tuple[str, list[ColumnReference]]:
    """Return `condition` with each reference to one of `column_names` replaced by its alias, and those references."""
    expression = f"select ({condition}\n)"
    tree = json.loads(connection.execute("select json_serialize_sql(?)", [expression]).fetchall()[0][0])
    if tree["error"]:
        raise duckdb.ParserException(tree["error_message"])
    names_by_key, references = {name.casefold(): name for name in column_names}, []
    for parent in _iterate_expressions(tree):
        operands = list(_iterate_operands(parent))
        for operand in operands:
            if operand["class"] != "COLUMN_REF" or len(operand["column_names"]) > 1:
                continue
            if name := names_by_key.get(operand["column_names"][0].casefold()):
                references.append(ColumnReference(name, _infer_usage(operand, parent, operands, name in id_names)))
                operand["column_names"] = [references[-1].alias]
                for literal in _get_literals(operands) if references[-1].usage is Usage.KEY else ():
                    literal["text"] = bare(literal["text"]) if literal["kind"] == "STRING" else literal["text"]
    statement = connection.execute("select json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()[0][0]
    return statement.removeprefix("SELECT "), list(dict.fromkeys(references))


def _infer_usage(reference: Node, parent: Node, operands: list[Node], is_id: bool) -> Usage:
    literal_kinds = {literal["kind"] for literal in _get_literals(operands)}
    if parent.get("type_expr", {}).get("type_name", "").lower() in STRING_TYPE_NAMES:
        return Usage.TEXT
    if parent.get("class") == "FUNCTION" and reference is operands[0] and _is_string_function(parent["function_name"]):
        return Usage.TEXT
    if parent.get("type") in EQUALITY_TYPES and literal_kinds == {"STRING"}:
        return Usage.KEY
    if parent.get("type") in UNTYPED_OPERATOR_TYPES or any(reference is key for key in parent.get("partitions", ())):
        return Usage.KEY
    return Usage.TEXT if is_id and literal_kinds <= {"STRING"} else Usage.VALUE


def _get_literals(operands: list[Node]) -> list[Node]:
    """Return the numeric and string literals among `operands`."""
    literals = (operand["literal"] for operand in operands if operand["class"] == "CONSTANT")
    return [literal for literal in literals if literal["kind"] in ("STRING", "INTEGER", "NUMERIC")]


def _iterate_operands(node: Any) -> Iterator[Node]:
    """Yield the expressions directly below `node`."""
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from [child] if isinstance(child, dict) and "class" in child else _iterate_operands(child)


def _iterate_expressions(node: Node) -> Iterator[Node]:
    yield node
    for operand in _iterate_operands(node):
        yield from _iterate_expressions(operand)


@cache
def _is_string_function(name: str) -> bool:
    """Whether DuckDB's function accepts text, but no number or timestamp, as its first argument."""
    query = """select bool_or(parameter_types[1] = 'VARCHAR')
                      and not bool_or(parameter_types[1] in ('DOUBLE', 'BIGINT', 'TIMESTAMP'))
               from duckdb_functions() where function_name = ?"""
    with database() as connection:
        return bool(connection.execute(query, [name]).fetchall()[0][0])
