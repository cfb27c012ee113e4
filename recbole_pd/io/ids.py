"""Ids. They are text, and come back as they were typed, but 17850 and 17850.0 are one id."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_pd.errors import InputError

_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")
_ID_LIST = r"""[,;|]|^\S*\d['"]?(\s+\S*\d['"]?)+\]?$"""
_GROUPED_DIGITS = re.compile(r"\d{1,4}([ ,]\d{3,4})+")


def as_text(value: Any) -> str | None:
    """An id as text, or None for a blank. pandas turns whole numbers into floats beside a blank, so 7.0 is "7"."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, int):
        return str(value)
    if isinstance(value, bytes):
        return _decoded(value)
    if isinstance(value, Mapping | list | tuple | set | np.ndarray):
        raise InputError(f"{str(value)[:100]} is an object or a list, which is no id. Give each id a row of its own.")
    if pd.isna(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        if abs(value) >= 2 ** (np.finfo(type(value)).nmant + 1):
            raise InputError(f"The id {value} is a float too large to hold all its digits. Read the ids as text.")
        return str(int(value))
    return str(value)


def _decoded(value: bytes) -> str:
    """Text that was stored as bytes, or else a UUID or another binary key."""
    text = value.decode(errors="replace")
    if text.isprintable() and "\ufffd" not in text:
        return text
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()


def is_table(value: Any) -> bool:
    """Whether `value` is a pandas, Arrow or Polars table. Iterating over one does not give its values."""
    return isinstance(value, pd.DataFrame) or hasattr(value, "schema")


def as_ids(ids: Any, role: str) -> NDArray:
    """One id or many as an array of text."""
    if is_table(ids):
        raise InputError(f"The {role}s are a table, but must be ids here. Give one of its columns.")
    if isinstance(ids, Mapping) and any(map(pd.api.types.is_list_like, ids.values())):
        raise InputError(f"The {role}s are a mapping to lists. Give a table with a row for each user_id and item_id.")
    if hasattr(ids, "to_pylist"):  # Arrow's arrays yield wrapped values.
        ids = ids.to_pylist()
    many = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
    values = [as_text(value) for value in (ids if many else [ids])]
    if None in values:
        raise InputError(f"The {role} at position {values.index(None)} is blank. Remove it.")
    return np.array(values, dtype=object)


def bare(id: str) -> str:
    """What all spellings of an id share: 17850 for 17850.0."""
    whole = _WHOLE_FLOAT.fullmatch(id) if id.endswith("0") else None
    return whole[1] if whole else id


def one_spelling(ids: NDArray) -> NDArray:
    """`ids`, with each written in the shortest way that any of them writes it. Blanks stay blank."""
    codes, distinct = pd.factorize(ids)
    if not any(".0" in id for id in distinct):
        return ids
    shortest: dict[str, str] = {}
    for id in sorted(distinct, key=len):
        shortest.setdefault(bare(id), id)
    return np.array([*(shortest[bare(id)] for id in distinct), None], dtype=object)[codes]


def find_id_lists(cells: NDArray) -> NDArray:
    """Return a mask of the distinct `cells` that are lists of ids, which is all false unless a tenth of them are.

    Titles, composite keys and card numbers contain separators too. Unlike their parts, the elements of a list are
    interchangeable: what ends one list occurs earlier in another.
    """
    texts = pa.array(cells, pa.large_string()).fill_null("")
    is_list = pc.match_substring_regex(texts, _ID_LIST).to_numpy(zero_copy_only=False)
    if 10 * is_list.sum() <= len(cells):
        return np.zeros(len(cells), dtype=bool)
    lists = [re.split(r"\s*[,;|]\s*|(?<=\d)\s+", re.sub(r"""[][{}'"]""", "", cell)) for cell in cells[is_list]]
    inner_elements, lengths = {element for elements in lists for element in elements[:-1]}, set(map(len, lists))
    is_interchangeable = 2 * sum(elements[-1] in inner_elements for elements in lists) > len(lists) > 1
    is_key = lengths == {2} or all(map(_GROUPED_DIGITS.fullmatch, cells[is_list]))
    return is_list & (is_interchangeable and not is_key)


@dataclass(frozen=True, eq=False)
class IdIndex:
    """Finds ids among distinct known ones. It is safe to share between threads."""

    ids: pd.Index

    @classmethod
    def of(cls, ids: Sequence[str] | NDArray) -> IdIndex:
        return cls(pd.Index(ids, dtype=object))

    def __len__(self) -> int:
        return len(self.ids)

    def positions(self, wanted: NDArray) -> NDArray:
        """Each id's position, or −1 for an unknown one."""
        found = self._hashed.get_indexer(pd.Index(wanted, dtype=object))
        missed = np.flatnonzero(found < 0)
        if len(missed) and not self._floats:  # Only a float spelling can then have another match.
            missed = missed[[".0" in id for id in wanted[missed]]]
        if len(missed):
            keys = [bare(id) for id in wanted[missed]]
            as_bare = self._hashed.get_indexer(pd.Index(keys, dtype=object))
            found[missed] = np.maximum(as_bare, [self._floats.get(key, -1) for key in keys])
        return found

    @cached_property
    def _hashed(self) -> pd.Index:
        """pandas builds an index's hash table at its first use, which goes wrong if two threads get there at once."""
        index = pd.Index(self.ids.to_numpy(), dtype=object)
        index.get_indexer(index[:1].append(pd.Index([None], dtype=object)))
        return index

    @cached_property
    def _floats(self) -> dict[str, int]:
        """The positions of the ids that are written as floats, by their bare spelling."""
        return {bare(id): n for n, id in enumerate(self.ids.tolist()) if ".0" in id}
