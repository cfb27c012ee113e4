"""The loaders of ranking evaluation. Ours reads their `queries`, and RecBole's trainer iterates over them."""

from dataclasses import dataclass
from logging import getLogger
from typing import Any

import torch
from recbole.data.dataloader import AbstractDataLoader, FullSortEvalDataLoader
from recbole.data.interaction import Interaction
from recbole.utils import ModelType
from torch import Tensor

from recbole_pd.data.candidates import Candidates
from recbole_pd.data.queries import Queries
from recbole_pd.data.rows import Rows
from recbole_pd.host.adapters.dataset import LogDataset
from recbole_pd.ranking.scoring import SCORES_PER_BLOCK, users_per_block


@dataclass(frozen=True)
class EarlierParts:
    """The parts of the split that come before the one being evaluated. It takes the place of RecBole's sampler."""

    phase: str
    parts: tuple[LogDataset, ...]

    def positives(self) -> Rows:
        first, *rest = (part.positives() for part in self.parts)
        return sum(rest, first)


class ListLoader(AbstractDataLoader):
    def __init__(self, config: Any, dataset: LogDataset, sampler: EarlierParts, shuffle: bool = False) -> None:
        self.logger = getLogger()
        self.uid_field, self.iid_field = dataset.uid_field, dataset.iid_field
        self.shape = dataset.user_num, dataset.item_num
        self.positives = dataset.positives().sets(*self.shape)
        self.queries = self._ask(config, dataset, sampler)
        self.uid_list, self.sample_size = self.queries.users, len(self.queries.blocks)
        AbstractDataLoader.__init__(self, config, dataset, sampler)
        self.is_sequential = False  # RecBole's word for a loader that has a list for each row, and no masks.

    def _joined(self, interaction: Interaction) -> Interaction:
        joined = self._dataset.join(interaction)
        return self.transform(self._dataset, joined) if self.config["MODEL_TYPE"] == ModelType.SEQUENTIAL else joined

    def _ask(self, config: Any, dataset: LogDataset, earlier: EarlierParts) -> Queries:
        raise NotImplementedError

    def batch(self, users: Tensor) -> tuple:
        """A block of users, in the form that RecBole's trainer takes."""
        raise NotImplementedError

    def _init_batch_size_and_step(self) -> None:
        self.step = self._batch_size = 1

    def collate_fn(self, index: list[int]) -> tuple:
        return self.batch(self.queries.blocks[index[0]])


class RankingLoader(ListLoader, FullSortEvalDataLoader):
    """Mode `full`."""

    def _ask(self, config: Any, dataset: LogDataset, earlier: EarlierParts) -> Queries:
        had = earlier.positives()[:0] if config["repeatable"] else earlier.positives()
        # As in RecBole, an earlier item stays in the list if it is also a positive now.
        again = self.positives.contains(torch.from_numpy(had.user), torch.from_numpy(had.item)).numpy()
        self.uid2positive_item, self.uid2history_item = self.positives, had[~again].sets(*self.shape)
        self.uid2items_num = self.positives.sizes().numpy()
        step = max(users_per_block(dataset.item_num), config["eval_batch_size"] // dataset.item_num)
        blocks = [block for block in self.positives.sizes().nonzero()[:, 0].split(step) if len(block)]
        return Queries(blocks, self.positives, dataset.popularity, hidden=self.uid2history_item)

    def batch(self, users: Tensor) -> tuple:
        interaction = self._joined(Interaction({self.uid_field: users}))
        return interaction, self.uid2history_item.pairs(users), *self.positives.pairs(users)


class CandidateLoader(ListLoader):
    """Modes `uniN` and `popN`."""

    def _ask(self, config: Any, dataset: LogDataset, earlier: EarlierParts) -> Queries:
        asked, stream = config[f"{earlier.phase}_neg_sample_args"], 1 + len(earlier.parts)
        self.candidates = Candidates(
            dataset.rows(), earlier.positives(), self.shape, asked, config["repeatable"], config["seed"], stream
        )
        most_users = 8 * SCORES_PER_BLOCK // dataset.item_num  # RecBole's trainer spreads scores over every item.
        blocks = self.candidates.blocks(most_users)
        return Queries(blocks, self.positives, dataset.popularity, candidates=self.candidates)

    def interactions(self, items: Tensor, rows: Tensor) -> Interaction:
        """Each candidate in the context of its row."""
        interaction = self._dataset.inter_feat[rows.ravel()]
        interaction[self.iid_field] = items.ravel()
        return self._joined(interaction)

    def batch(self, users: Tensor) -> tuple:
        items, rows = self.candidates.draw(users)
        position = torch.arange(len(users)).repeat_interleave(items.shape[1])
        return self.interactions(items, rows), position, *self.positives.pairs(users)
