"""config → data → fit → evaluate, for every entry point."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from time import perf_counter
from typing import Any

import numpy as np
import torch
from recbole.data import create_dataset, data_preparation
from recbole.data import utils as recbole_data
from recbole.utils import ModelType, init_logger, init_seed

from recbole_pd.config import configure
from recbole_pd.data.periods import Period
from recbole_pd.data.tally import Tally
from recbole_pd.errors import VALIDATION_ADVICE, InputError
from recbole_pd.evaluation.evaluator import Evaluation, Evaluator
from recbole_pd.host.adapters.atomic import missing_dataset
from recbole_pd.host.adapters.dataset import NO_ROWS, LogDataset, Split
from recbole_pd.host.checks import check_run
from recbole_pd.models.losses import loss_of
from recbole_pd.models.pd import PD
from recbole_pd.models.registry import is_ranker
from recbole_pd.ranking.choices import Point
from recbole_pd.ranking.rerankers import RERANKERS, Reranker, split_name
from recbole_pd.replay import protocol
from recbole_pd.replay.playing import Replay
from recbole_pd.replay.services import Service
from recbole_pd.runtime.memory import check_fits
from recbole_pd.settings import is_replay
from recbole_pd.training import checkpoints
from recbole_pd.training.evaluating import EvaluatingTrainer, stock_trainer, with_fast_evaluation
from recbole_pd.training.trainer import PDTrainer

type Results = dict[str, dict[str, float]]
"""Metrics, by the name of their row in a table."""

BYTES_PER_ITEM_PAIR = {"FastEASE": 10, "EASE": 32, "ADMMSLIM": 64}
BYTES_PER_PARAMETER = 16  # The weights, the best epoch's copy, and the vectors made from them for ranking.

_GLOBAL_GENERATORS = RLock()  # A model's first weights come from them, and `fit` builds models on two threads.


@dataclass(frozen=True)
class Choice:
    """What validation chose for a model."""

    chosen: dict[str, Any]  # The model's own settings that need no retraining.
    reranking: dict[str, Any]
    epochs: int
    kept_up: dict[str, Any] = field(default_factory=dict)  # What takes the place of those two in a replay.

    def settings_for(self, split: Split) -> dict[str, Any]:
        """What to train again with. Without validation rows to stop on, that includes the number of epochs."""
        if len(split.valid):
            return self.chosen
        settings = self.chosen | {"epochs": self.epochs}
        if time_split := split.train.config["time_split"]:  # Training now runs up to the last stage, as under `paper`.
            settings["time_split"] = time_split | {"protocol": "paper"}
        return settings


@dataclass(frozen=True)
class Trained:
    """A trainer whose model holds the best epoch's weights, and the loaders it can be evaluated on."""

    trainer: Any
    train_data: Any
    valid_data: Any
    test_data: Any
    epochs: int  # Up to and including the best.
    seconds: float

    @property
    def model(self) -> Any:
        return self.trainer.model

    def choice(self, reranker: str | None = None) -> Choice:
        """The model's own choices were made in training. A re-ranker's are made here."""
        reranking = {}
        if reranker:
            config, loader = self.trainer.config, self.valid_data
            reranking = Evaluator(config, for_choosing=True).choose_reranking(
                self._reranker(reranker, loader), self.trainer.scores(loader), loader.queries.sample(config["seed"])
            )
        return Choice(self.model.chosen if is_ranker(type(self.model)) else {}, reranking, self.epochs)

    def choice_for_replay(self, periods: list[Period], reranker: str | None = None) -> tuple[Choice, Evaluation]:
        """The same for a model that is kept up to date, and how it then does on these periods of validation."""
        kept_up, evaluation = protocol.validate(self.trainer, self.train_data.dataset, reranker, periods)
        return replace(self.choice(), kept_up=kept_up), evaluation

    def service(self, reranker: str | None) -> Service:
        return protocol.service_of(self.trainer, self.train_data.dataset, reranker)

    def evaluate(self, loader: Any, reranker: str | None = None, reranking: Any = None, **options: Any) -> Evaluation:
        """`options` are those of the trainer's `evaluation`, such as another intervention."""
        if not loader:
            return Evaluation({})
        if reranker:
            ranker, score = self._reranker(reranker, loader), self.trainer.scores(loader)
            return self.trainer.our_evaluator.of_reranked(ranker, [reranking], score, loader.queries)[0]
        if type(self.trainer).evaluate is not EvaluatingTrainer.evaluate:  # It has one of its own.
            return Evaluation(dict(self.trainer.evaluate(loader, load_best_model=False)))
        return self.trainer.evaluation(loader, **options)

    def _reranker(self, name: str, loader: Any) -> Reranker:
        tally, recent = Tally(self.train_data.dataset.staged(self.trainer.config)), loader.dataset.recent
        return RERANKERS[name](tally.after(recent.clicks()) if recent else tally)


class _Unrecorded:
    """Takes the place of TensorBoard's writer."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *arguments, **options: None


@contextmanager
def own_randomness() -> Iterator[None]:
    """RecBole seeds the global generators. This gives the caller's back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def load(config: Any) -> Any:
    """The filtered dataset, with the random state that RecBole's `run_recbole` splits it from."""
    init_seed(config["seed"], config["reproducibility"])
    if not Path(config["data_path"]).is_dir():  # RecBole would start a download.
        raise missing_dataset(config)
    return create_dataset(config)


def loaders(config: Any, split: Split) -> tuple:
    """The loaders of a split that was built once for many runs."""
    parts = split.for_model(config)
    samplers = recbole_data.create_samplers(config, parts.train, list(parts))
    return tuple(
        recbole_data.get_dataloader(config, phase)(
            config, part, sampler, shuffle=phase == "train" and config["shuffle"]
        )
        if len(part)
        else None
        for phase, part, sampler in zip(Split._fields, parts, samplers, strict=True)
    )


def build(config: Any, train_data: Any) -> Any:
    """A new model in its trainer."""
    dataset = train_data._dataset  # A knowledge model's loader has no other name for it.
    _check_memory(config, dataset)
    if config["device"].index is not None:
        torch.cuda.set_device(config["device"])  # For models that call .cuda() themselves.
    with _GLOBAL_GENERATORS:
        init_seed(config["seed"], config["reproducibility"])
        model = config.model_class(config, dataset).to(config["device"])
    trainer = PDTrainer if is_ranker(type(model)) else with_fast_evaluation(stock_trainer(config))
    return trainer(config, model)


def _check_memory(config: Any, data: Any) -> None:
    """Refuse a model whose tables, or dense item-by-item matrices, cannot fit."""
    names = [base.__name__ for base in config.model_class.__mro__]
    needed = next((BYTES_PER_ITEM_PAIR[name] for name in names if name in BYTES_PER_ITEM_PAIR), 0) * data.item_num**2
    if is_ranker(config.model_class):
        needed += BYTES_PER_PARAMETER * (config["embedding_size"] or 0) * (data.user_num + data.item_num)
    task = f"{config['model']} with {data.user_num - 1:,} users and {data.item_num - 1:,} items"
    check_fits(needed, task, "Keep fewer with item_inter_num_interval, or lower embedding_size.")


def _fit(config: Any, data: tuple, resume: str | None = None, keep: bool = True, **options: Any) -> Trained:
    """Fit, and end on the best epoch's weights. `keep` asks for RecBole's checkpoint and TensorBoard log."""
    start = perf_counter()
    train_data, valid_data, test_data = data
    trainer = build(config, train_data)
    if keep and not valid_data and isinstance(trainer, PDTrainer) and (problem := trainer.describe_auto_keys()):
        raise InputError(problem)
    if resume:
        _resume(trainer, resume)
    if not keep:
        trainer.tensorboard = _Unrecorded()
    # Our trainer keeps the best weights in memory, and a closed-form model has only one set.
    reload = bool(valid_data) and not isinstance(trainer, PDTrainer) and config["MODEL_TYPE"] != ModelType.TRADITIONAL
    trainer.fit(train_data, valid_data, verbose=keep, saved=keep or reload, **options)
    best_epoch = getattr(trainer, "best_epoch", 0)
    if reload:
        checkpoint = checkpoints.read(trainer.saved_model_file, trainer.device)
        checkpoints.load_weights(trainer.model, checkpoint)
        best_epoch = checkpoint["epoch"]
    return Trained(trainer, train_data, valid_data, test_data, best_epoch + 1, perf_counter() - start)


def _resume(trainer: Any, path: str) -> None:
    saved = checkpoints.read(path, "cpu")
    shapes = [
        {name: value.shape for name, value in state.items()}
        for state in (saved["state_dict"], trainer.model.state_dict())
    ]
    if shapes[0] != shapes[1]:
        raise InputError(f"{path} holds another model, or one of another size. Resume with the settings that it had.")
    trainer.resume_checkpoint(path)


def train(config: Any, split: Split, on_epoch: Callable[[int, float], None] | None = None) -> Trained:
    """Train on a split and leave no file behind. Without validation rows, it runs for `epochs`."""
    with TemporaryDirectory() as folder:
        config["checkpoint_dir"] = folder
        return _fit(config, loaders(config, split), keep=False, callback_fn=on_epoch)


def train_to_choose(config: Any, split: Split, on_epoch: Callable[[int, float], None] | None = None) -> Trained:
    """The first half of choose-then-refit. The second is `train`, with the settings of the result's `choice`."""
    split = split._replace(test=split.test.take(NO_ROWS))  # Choosing is never handed the test rows.
    if not loss_of(config).needs_labels:
        return train(config, split, on_epoch)
    # Epochs are compared knowing the latest impressions, though not their labels. Under a forecast instead, its errors
    # would favour an early epoch for having too small a γ. The ranking is then chosen without them.
    informed = copy(split.valid)
    informed.recent = replace(split.valid.rows(), clicked=np.zeros(len(split.valid), dtype=bool))
    trained = train(config, split._replace(valid=informed), on_epoch)
    valid_data = loaders(config, split)[1]
    trained.trainer.choose(valid_data, trained.model.axes())
    return replace(trained, valid_data=valid_data)


def replay(trained: Trained, log: LogDataset, reranker: str | None, points: list[Point]) -> list[Evaluation]:
    """Play the log's last stage to a model that trained on all before it, under each of these kept-up choices."""
    config = trained.trainer.config

    def refit(period: Period) -> Service:
        return train(config, log.cut(np.arange(period.start))).service(reranker)

    refits = protocol.way_of(config, reranker) == "refit"
    played = Replay(trained.service(reranker), log.test_periods(), refit if refits else None)
    return played.evaluate(Evaluator(config), points)


def refit_and_replay(
    trained: Trained, log: LogDataset, values: dict[str, Any], reranker: str | None = None
) -> Evaluation:
    """All of a replay that follows the first training, whose config was made from `values`."""
    choice, split = trained.choice_for_replay(log.validation_periods(), reranker)[0], log.refit_split()
    first = trained.trainer.config
    refitted = train(configure(first.model_class, first["dataset"], values | choice.settings_for(split)), split)
    return replay(refitted, log, reranker, [choice.kept_up])[0]


def run(model: str, dataset_name: str, values: dict[str, Any], resume: str | None = None) -> Results:
    """One run with RecBole's logs and checkpoint. Returns the test metrics under each intervention asked for."""
    base, reranker = split_name(model)
    config = configure(base, dataset_name, values)
    check_run(config, reranker)
    init_logger(config)
    dataset = load(config)
    dataset.logger.info(dataset)
    interventions, choice = config["intervention"], None
    if config["validation_split"]:
        choice = train_to_choose(config, dataset.split()).choice(reranker)
        final_values = choice.settings_for(dataset.refit_split()) | {"validation_split": None}
        dataset.logger.info(f"Training on the whole training file, with {final_values}.")
        dataset = load(config := configure(base, dataset_name, values | final_values))
    try:
        data = data_preparation(config, dataset)
    except (ValueError, NotImplementedError) as error:  # RecBole's ways to refuse a setting.
        raise InputError(str(error)) from None
    if reranker and not (data[1] or choice):
        raise InputError(f"The re-ranker -{reranker} needs validation rows to choose its settings. {VALIDATION_ADVICE}")
    trained = _fit(config, data, resume, show_progress=config["show_progress"])
    name = display_name(model, trained.model)
    if is_replay(config):
        tested = refit_and_replay(trained, dataset, values, reranker)
        return {f"{name}, {protocol.in_words(config, reranker)}": tested.metrics}
    if isinstance(trained.model, PD) and isinstance(interventions, list | tuple) and not reranker:
        return {
            f"{name}: {one}": trained.evaluate(trained.test_data, intervention=one).metrics for one in interventions
        }
    reranking = (choice or trained.choice(reranker)).reranking
    return {name: trained.evaluate(trained.test_data, reranker, reranking).metrics}


def display_name(name: str, model: Any) -> str:
    """The model's name in results, which says when a log allowed only one stage."""
    one_stage = isinstance(model, PD) and len(model.data.counts) == 1
    return f"{name} (one stage, as PD-G)" if one_stage and name != "PD-G" else name
