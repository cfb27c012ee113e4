"""All that a recommender knows: a `Fitted`, the user's own ids, and an account of how it was made."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from recbole_pd.data.itemlists import ItemLists
from recbole_pd.data.rows import Rows
from recbole_pd.io.reading import Reading
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.serving.ids import Ids


@dataclass(frozen=True)
class About:
    model: str
    keeps_repeats: bool
    last_time: float | None  # None for a log without time.
    validation: dict[str, dict[str, float]]
    settings: dict[str, Any]
    trade_off: list[dict[str, float]]  # Validation's recall and coverage at several γ̃.
    has_custom_training: bool  # Whether its class overrides the loss or the negatives, which `update` cannot reproduce.


@dataclass(frozen=True)
class State:
    fitted: Fitted
    users: Ids
    items: Ids
    about: About
    reading: Reading | None = None  # Of the log that it was fitted to. Release 0.1.0 kept none.
    optimizer: dict[str, Tensor] = field(default_factory=dict)  # What further training would go on from.
    outlier_users: NDArray = field(default_factory=lambda: np.arange(0))  # Their interactions never count.
    discarded: Rows = field(default_factory=Rows.create_empty)  # Burst repeats, and misdated rows as received.

    @property
    def timelines(self) -> ItemLists:
        assert self.fitted.timelines is not None
        return self.fitted.timelines
