"""The samplers and loaders of a split, and the training loader itself."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import Any

import numpy as np
from recbole.data.dataloader import AbstractDataLoader, TrainDataLoader
from recbole.data.dataloader.abstract_dataloader import NegSampleDataLoader
from recbole.data.interaction import Interaction
from recbole.utils import EvaluatorType, InputType

from recbole_pd.data.batches import Batch
from recbole_pd.data.sampler import PopularitySampler
from recbole_pd.errors import InputError
from recbole_pd.host.adapters.dataset import LogDataset, Split
from recbole_pd.host.adapters.eval_loaders import CandidateLoader, EarlierParts, RankingLoader
from recbole_pd.models.losses import loss_of
from recbole_pd.models.networks.kinds import input_type_of, reads_histories
from recbole_pd.ranking.backbones import BACKBONES, MF
from recbole_pd.settings import DataSettings, Sampling, get_negative_counts, settings_of


def loader_class(config: Any, phase: str) -> type | None:
    """Our loader for a part, or None where RecBole's serves."""
    if phase == "train":
        if config["popularity_sampler"] is not None:
            return SampledLoader
        return SequenceLoader if reads_histories(config) else None
    mode = config["eval_args"]["mode"]["valid" if phase == "valid" else "test"]
    if mode == "full":
        return RankingLoader
    return CandidateLoader if mode != "labeled" and config["eval_type"] == EvaluatorType.RANKING else None


def check_mode(config: Any, phase: str) -> None:
    if config["eval_type"] == EvaluatorType.RANKING and config["eval_args"]["mode"][phase] == "labeled":
        raise InputError(
            f"eval_args.mode is labeled, which makes no lists for {', '.join(config['metrics'])}. Set metrics to "
            "[AUC, LogLoss] and valid_metric to AUC, or set the mode to full."
        )


def samplers(config: Any, split: list[LogDataset], stock: Callable[[], tuple]) -> tuple:
    """The sampler of each part. RecBole's own are slow to build, so `stock` is called only if a part needs one."""
    ours: dict[str, Any] = {"train": popularity_sampler(config, split[0])} if config["popularity_sampler"] else {}
    for n, phase in ((1, "valid"), (2, "test")):
        if loader_class(config, phase):
            ours[phase] = EarlierParts(phase, tuple(split[:n]))
        elif config["eval_args"]["mode"][phase] == "labeled":
            if len(split[n]):
                check_mode(config, phase)
            ours[phase] = None
    theirs = dict(zip(Split._fields, stock(), strict=True)) if len(ours) < 3 else {}
    return tuple((theirs | ours)[phase] for phase in Split._fields)


def popularity_sampler(config: Any, train: LogDataset) -> PopularitySampler:
    """The sampler for a model's loss."""
    data = train.staged(config)
    negative_count, candidate_count = get_negative_counts(config["train_neg_sample_args"])
    negatives = negative_count if loss_of(config).negatives == "own" else 0
    batch_size = config["train_batch_size"] or _usual_batch_size(config, len(data.rows))
    is_pointwise = config["network_class"] and input_type_of(config) == InputType.POINTWISE
    only = train.histories.has_earlier()[train.staged_rows(config)] if train.histories else None
    sampling = settings_of(config, DataSettings).popularity_sampler or Sampling()
    return PopularitySampler(
        data,
        sampling.model_copy(update={"run": 1}) if config["network_class"] else sampling,  # It reads each row's inputs.
        batch_size=max(1, batch_size // max(1, negatives + bool(is_pointwise))),  # RecBole counts what it scores.
        negatives=negatives * candidate_count,
        seed=config["seed"],
        device=config["device"],
        smoothing=config["popularity_smoothing"] or 0.0,
        share=loss_of(config).negatives == "shared",
        only=only,
    )


def _usual_batch_size(config: Any, n_rows: int) -> int:
    """Large logs get large batches. Where a step costs the whole model, an epoch has a fixed number of them."""
    if BACKBONES.get(config["backbone"], MF).sparse:
        return int(np.clip(n_rows // 128, 2048, 16384))
    return max(2048, ceil(n_rows / (16 if loss_of(config).negatives == "own" else 128)))


class SequenceLoader(TrainDataLoader):
    """RecBole's loader, over the rows that have a history."""

    def __init__(self, config: Any, dataset: LogDataset, sampler: Any, shuffle: bool = False) -> None:
        assert dataset.histories is not None
        self.rows = np.flatnonzero(dataset.histories.has_earlier())
        self.sample_size = len(self.rows)
        self._set_neg_sample_args(config, dataset, config["MODEL_INPUT_TYPE"], config["train_neg_sample_args"])
        NegSampleDataLoader.__init__(self, config, dataset, sampler, shuffle)

    def collate_fn(self, index: list[int]) -> Interaction:
        return super().collate_fn(self.rows[index])


class SampledLoader(TrainDataLoader):
    """The popularity sampler's batches as RecBole interactions. Our trainer takes them from `batches` directly."""

    def __init__(self, config: Any, dataset: LogDataset, sampler: PopularitySampler, shuffle: bool = True) -> None:
        self.batches = sampler
        self.epoch = 0
        self._set_neg_sample_args(config, dataset, config["MODEL_INPUT_TYPE"], config["train_neg_sample_args"])
        self.times = sampler.negatives
        self.sample_size = 1  # RecBole would list every row number, which the sampler has no use for.
        AbstractDataLoader.__init__(self, config, dataset, sampler)

    def _init_batch_size_and_step(self) -> None:
        self.step = self._batch_size = self.batches.batch_size

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Interaction]:
        self.epoch += 1
        return (self._interaction(batch) for batch in self.batches.epoch(self.epoch - 1))

    def _interaction(self, batch: Batch) -> Interaction:
        columns = {
            self.uid_field: batch.users,
            self.iid_field: batch.items[0],
            "row": batch.rows,
            "stage": batch.stages,
        }
        rows = self._dataset.join(Interaction(columns).cpu())
        if batch.shared:
            rows["shared_items"], rows["shared_log_q"] = batch.shared.items, batch.shared.log_q
        return (
            self._neg_sample_by_pair_wise_sampling(rows, batch.items[1:].cpu().ravel())
            if len(batch.items) > 1
            else rows
        )
