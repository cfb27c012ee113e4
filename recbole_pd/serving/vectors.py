"""A model as vectors whose inner products give its order, for a vector index to serve."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.errors import InputError
from recbole_pd.io.writing import check_replaceable, publish, updating_folder
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.scoring import with_columns
from recbole_pd.serving.state import State

USERS, ITEMS = "users.parquet", "items.parquet"
ROWS_AT_ONCE = 1 << 15

type Part = tuple[NDArray, Tensor]
"""Ids, and their vectors."""


@dataclass(frozen=True, eq=False)
class Vectors:
    """u·v + log weight, with the weight as a column. Another puts any items of weight 0 last."""

    state: State
    fitted: Fitted  # The state's, under the choices asked for.
    include_seen: bool

    def __post_init__(self) -> None:
        scorer = self.fitted.scorer
        if scorer.match != "exp" and scorer.log_weight[1:].unique().numel() > 1:
            raise InputError(
                f"{self.state.about.model} bends u·v by {scorer.match} before it applies the weights, so no inner "
                "product gives its order. Ask for intervention deconfounded or intervention_gamma 0, or fit PDAPlus."
            )
        if self.fitted.repeats and self.include_seen:
            raise InputError(
                "The model scores a user's own items by their purchases of each, which no inner product can hold. "
                "With --exclude-seen, the vectors give its order of all other items."
            )

    def users(self) -> Iterator[Part]:
        """Those of whose taste something was learned."""
        everyone = torch.arange(1, len(self.state.users) + 1)
        for users in everyone[self.fitted.is_personal(everyone)].split(ROWS_AT_ONCE):
            vectors = self.fitted.user_vectors(users)
            drops = [self.fitted.scorer.drops(vectors)] if self._is_weightless.any() else []
            yield self.state.users.named(users.numpy()), with_columns(vectors, 1.0, *drops)

    def items(self) -> Iterator[Part]:
        scorer = self.fitted.scorer
        last = [-self._is_weightless[:, None].float()] if self._is_weightless.any() else []
        vectors = with_columns(scorer.items[1:], scorer.finite_weight[1:, None], *last)
        for rows in torch.arange(len(vectors)).split(ROWS_AT_ONCE):
            yield self.state.items.named(rows.numpy() + 1), vectors[rows]

    @property
    def _is_weightless(self) -> Tensor:
        return self.fitted.scorer.log_weight[1:].isinf()

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        users, items = (pa.concat_tables(_arrow(name, parts)).to_pandas() for name, parts in self._files().values())
        return users, items

    def write(self, folder: Path) -> None:
        with updating_folder(folder, check_target) as drafts:
            for file, (name, parts) in self._files().items():
                tables = _arrow(name, parts)
                first = next(tables)
                with pyarrow.parquet.ParquetWriter(drafts / file, first.schema, use_dictionary=False) as writer:
                    writer.write_table(first)
                    for table in tables:
                        writer.write_table(table)
            for file in (USERS, ITEMS):
                publish(drafts / file, folder / file)

    def _files(self) -> dict[str, tuple[str, Iterator[Part]]]:
        return {USERS: ("user_id", self.users()), ITEMS: ("item_id", self.items())}


def _arrow(name: str, parts: Iterator[Part]) -> Iterator[pa.Table]:
    for ids, vectors in parts:
        column = pa.FixedSizeListArray.from_arrays(vectors.numpy().ravel(), vectors.shape[1])
        yield pa.table({name: pa.array(ids, pa.string()), "vector": column})


def check_target(folder: Path) -> None:
    """Files of these names are common, so they must also have our columns."""

    def is_ours(names: set[str]) -> bool:
        try:
            return names <= {USERS, ITEMS} and all(
                pyarrow.parquet.read_schema(folder / name).names[1:] == ["vector"] for name in names
            )
        except pa.ArrowException:
            return False

    check_replaceable(folder, "pair of vector files", is_ours)
