"""One of RecBole's networks, as a backbone."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_pd.data.batches import Batch, Shared
from recbole_pd.errors import InputError
from recbole_pd.models.networks.admission import refusal
from recbole_pd.models.networks.inputs import Inputs
from recbole_pd.models.networks.taps import RankingTerm, without_final_sigmoid

PAIRS_AT_ONCE, SCORES_AT_ONCE = 1 << 13, 1 << 21
TRIAL_ROWS = 11
UNKNOWN_LOSS = "has a loss with no one term that is BPR's, a log loss, or a cross entropy for the row's own item"


@dataclass(frozen=True)
class Tapped:
    """The scores that a network computed for a batch, which a loss reads as it reads a backbone."""

    scores: Tensor
    is_of_all_items: bool

    def dots(self, batch: Batch, *_: Any) -> Tensor:
        return self.scores.gather(1, batch.items.T).T if self.is_of_all_items else self.scores[: len(batch.items)]

    def shared_dots(self, batch: Batch, shared: Shared, *_: Any) -> tuple[Tensor, Tensor]:
        members = shared.in_teams(batch.runs.firsts).shape[1]
        picked = self.scores.gather(1, torch.cat([batch.items[:1].T, shared.items[batch.runs.of_rows // members]], 1))
        return picked[:, 0], shared.in_teams(picked[batch.runs.firsts, 1:])


class Network(nn.Module):
    sparse = False

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__()
        own = copy(config)
        own.final_config_dict = config.final_config_dict | {"MODEL_TYPE": config["network_class"].type}
        self.name, self.device, self.n_items = config["backbone"], config["device"], dataset.item_num
        self.inputs = Inputs(own, dataset)
        try:
            self.model = config["network_class"](own, dataset).to(self.device)
            self.ranks_pairs, self.ranks_all_at_once = self._try_out()
        except InputError:
            raise
        except (LookupError, AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"backbone is {self.name}, which fails on this dataset ({type(error).__name__}: {error}). "
                "Check its settings, and that load_col has any features that it reads."
            ) from error

    def frozen(self) -> Network:
        """A copy to rank with. Networks keep what they compute for ranking, which further training would outdate."""
        return deepcopy(self, {id(self.inputs.dataset): self.inputs.dataset}).eval()

    def loss(self, batch: Batch, row_losses: Callable[[Tapped], Tensor]) -> Tensor:
        """The network's own loss, with `row_losses` for its ranking term."""
        rows, is_of_all_items = self.inputs.for_training(batch).to(self.device), self.inputs.input_type is None
        items = rows[self.inputs.dataset.iid_field]
        with RankingTerm(len(batch), items, lambda scores: row_losses(Tapped(scores, is_of_all_items))) as term:
            terms = self.model.calculate_loss(rows)
        if term.times_found != 1:
            raise refusal(self.name, UNKNOWN_LOSS)
        return torch.stack([term.sum() for term in terms]).sum() if isinstance(terms, tuple) else terms.sum()

    def dots(self, batch: Batch, *_: Any) -> Tensor:
        """[1 + negatives, row], outside its loss."""
        return self.pairs(self.inputs.of_rows(batch), _rows_of(batch), batch.items.ravel()).view_as(batch.items)

    def pairs(self, asked: Interaction, who: Tensor, items: Tensor) -> Tensor:
        """[pair]: the scores of `items` for the entries `who` of `asked`."""
        return self._by_predict(asked, who, items) if self.ranks_pairs else self._by_full_sort(asked, who, items)

    def matrix(self, asked: Interaction) -> Tensor:
        """[user, item]"""
        if self.ranks_all_at_once:
            return self._full_sort(asked)
        who, items = torch.cartesian_prod(torch.arange(len(asked)), torch.arange(self.n_items)).T
        return self._by_predict(asked, who, items).view(len(asked), -1)

    @torch.no_grad()
    def _by_predict(self, asked: Interaction, who: Tensor, items: Tensor) -> Tensor:
        def some(who: Tensor, items: Tensor) -> Tensor:
            rows = asked[who.cpu()]
            rows.update(self.inputs.of_items(items))
            return without_final_sigmoid(lambda: self.model.predict(rows.to(self.device)))

        return torch.cat(list(map(some, who.split(PAIRS_AT_ONCE), items.split(PAIRS_AT_ONCE), strict=True)))

    def _by_full_sort(self, asked: Interaction, who: Tensor, items: Tensor) -> Tensor:
        scores, step = torch.empty(len(who), device=self.device), max(1, SCORES_AT_ONCE // self.n_items)
        for start in range(0, len(asked), step):
            here = (who >= start) & (who < start + step)
            scores[here] = self._full_sort(asked[start : start + step])[who[here] - start, items[here]]
        return scores

    @torch.no_grad()
    def _full_sort(self, asked: Interaction) -> Tensor:
        return without_final_sigmoid(lambda: self.model.full_sort_predict(asked.to(self.device))).view(len(asked), -1)

    @torch.no_grad()
    def _try_out(self) -> tuple[bool, bool]:
        """Whether `predict`, and whether `full_sort_predict`, gives the scores that it trains. Not all do."""
        batch, trained = self._trial_batch(), []

        def note(scores: Tapped) -> Tensor:
            trained.append(scores.dots(batch).ravel())
            return torch.ones(len(batch), device=self.device)

        def is_true(way: Callable[..., Tensor]) -> bool:
            torch.manual_seed(0)  # Some drop values at random even when they rank.
            try:
                ranked = way(self.inputs.of_rows(batch), _rows_of(batch), batch.items.ravel())
            except NotImplementedError:
                return False
            return bool((trained[0] - ranked).abs().max() <= 0.01 * trained[0].std() + 1e-5 * trained[0].abs().max())

        trial = self.frozen().train().eval()  # Some prepare their loss in `train`.
        torch.manual_seed(0)
        trial.loss(batch, note)
        if not any(ways := (is_true(trial._by_predict), is_true(trial._by_full_sort))):
            raise refusal(self.name, "ranks by other scores than those that it trains")
        return ways

    def _trial_batch(self) -> Batch:
        dataset, rows = self.inputs.dataset, self.inputs.rows
        usable = dataset.histories.has_earlier()[rows] if dataset.histories else rows >= 0
        chosen = torch.as_tensor(usable).nonzero()[:, 0]
        chosen = chosen[:: max(1, len(chosen) // TRIAL_ROWS)]
        users, items = (dataset.inter_feat[field][rows[chosen]] for field in (dataset.uid_field, dataset.iid_field))
        items, users = torch.stack([items, items % (self.n_items - 1) + 1]).to(self.device), users.to(self.device)
        return Batch(chosen.to(self.device), users, torch.zeros_like(users), items)


def _rows_of(batch: Batch) -> Tensor:
    """The position of each of the batch's items' row."""
    return torch.arange(len(batch), device=batch.items.device).repeat(len(batch.items))
