"""Our batches, as the interactions that RecBole's networks read."""

from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.utils import InputType
from torch import Tensor

from recbole_pd.data.batches import Batch
from recbole_pd.models.networks.kinds import input_type_of


class Inputs:
    """Makes the interactions that RecBole's loaders would hand the network. Copies of the network share it."""

    def __init__(self, config: Any, dataset: Any) -> None:
        self.config, self.dataset, self.input_type = config, dataset, input_type_of(config)
        self.rows = torch.from_numpy(dataset.staged_rows(config))
        self.transform = construct_transform(config)

    def __deepcopy__(self, memo: dict) -> Inputs:
        return self

    def of_rows(self, batch: Batch) -> Interaction:
        return self.transform(self.dataset, self.dataset[self.rows[batch.rows.cpu()]])

    def of_users(self, part: Any, users: Tensor) -> Interaction:
        return self.transform(part, part.join(Interaction({part.uid_field: users.cpu()})))

    def of_items(self, items: Tensor) -> Interaction:
        asked = Interaction({self.dataset.iid_field: items.cpu().ravel()})
        return self.dataset.join(asked)

    def for_training(self, batch: Batch) -> Interaction:
        rows = self.of_rows(batch)
        if self.input_type == InputType.POINTWISE:
            rows = rows.repeat(len(batch.items))
            rows.update(self.of_items(batch.items))
            rows[self.config["LABEL_FIELD"]] = (torch.arange(len(rows)) < len(batch)).float()
        elif self.input_type == InputType.PAIRWISE:
            negatives = batch.items[1:] if len(batch.items) > 1 else batch.items  # Some losses draw none.
            rows, others = rows.repeat(len(negatives)), self.of_items(negatives)
            others.add_prefix(self.config["NEG_PREFIX"])
            rows.update(others)
        return rows
