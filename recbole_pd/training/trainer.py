"""The trainer of our models."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from recbole.utils import set_color
from tqdm import tqdm

from recbole_pd.data.batches import Batch
from recbole_pd.data.queries import Queries
from recbole_pd.data.sampler import PopularitySampler
from recbole_pd.errors import VALIDATION_ADVICE, InputError
from recbole_pd.evaluation.evaluator import Evaluation, Evaluator
from recbole_pd.evaluation.lists import Score, scores_of
from recbole_pd.models.base import Learner, Ranker
from recbole_pd.ranking.choices import Axis, Point, open_keys
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.lookup import Lookup
from recbole_pd.runtime import ranks
from recbole_pd.runtime.overlap import stop_if_unwanted
from recbole_pd.training import checkpoints, optimizers
from recbole_pd.training.evaluating import EvaluatingTrainer, queries_of, stock_trainer


class PDTrainer(EvaluatingTrainer):
    """Trains on the fast path where it can, chooses the settings marked auto, and ends on the best epoch's weights."""

    def __new__(cls, config: Any = None, model: Any = None, *arguments: Any, **options: Any) -> Any:
        """RecBole finds a trainer by the model's name alone, and a user's own class may be named as one of ours."""
        if cls is PDTrainer and model is not None and not isinstance(model, Ranker):
            return stock_trainer(config)(config, model)
        return super().__new__(cls)

    def __init__(self, config: Any, model: Ranker) -> None:
        super().__init__(config, model)
        if not isinstance(model, Learner):
            self.epochs = self.eval_step = 1
        self._epochs_per_validation = self.eval_step
        self.saved_model_file: str = ranks.from_first(self.saved_model_file)
        ranks.share_weights(model)
        self.best_epoch = -1
        self.best_valid_result: Any = None
        self.best_validation = Evaluation({})  # The same, with each user's values.
        self._fully_chosen_epoch: int | None = None
        self._best: dict[str, Any] | None = None

    def _build_optimizer(self, **options: Any) -> Any:
        if self.learner.lower() != "lazy_adam" and any(True for _ in self.model.parameters()):
            return super()._build_optimizer(params=optimizers.groups_of(self.model))
        needs_torch = self.weight_decay or self.clip_grad_norm or self.enable_amp or self.device.type != "cpu"
        return optimizers.adam(self.model, self.learning_rate, self.model.sparse and not needs_torch, self.weight_decay)

    def fit(
        self,
        train_data: Any,
        valid_data: Any = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], None] | None = None,
    ) -> tuple[float, Any]:
        if verbose and not valid_data and (problem := self.describe_auto_keys()):
            self.logger.warning(problem)
        super().fit(train_data, valid_data, verbose, saved, show_progress, callback_fn)
        if valid_data and (self._best is not None or self.model.axes()):
            if self._best is not None:  # Otherwise eval_step is 0, and the last epoch is kept.
                checkpoints.load_weights(self.model, self._best)
            chosen = self.model.chosen
            if self.best_epoch != self._fully_chosen_epoch:
                self.choose(valid_data, self.model.axes())
            if self.model.chosen != chosen or self.best_valid_result is None:
                self.best_validation = self.evaluation(valid_data, needs_lists=False)
                self.best_valid_result = self.best_validation.metrics
                self.best_valid_score = self.best_valid_result[self.valid_metric]
            if self.model.axes():
                self.logger.info(set_color("chosen on validation", "blue") + f": {self.model.chosen}")
                if saved:
                    checkpoint = checkpoints.read(self.saved_model_file, self.device)
                    checkpoints.write(self.saved_model_file, checkpoint | checkpoints.weights_of(self.model))
        return self.best_valid_score, self.best_valid_result

    def describe_auto_keys(self) -> str | None:
        """Return a message on the settings that need validation rows, if there are any."""
        if not (keys := sorted(key for key in open_keys(self.model.axes()) if self.config[key] == "auto")):
            return None
        return f"{', '.join(keys)} is auto, but there are no validation rows. Set a value. {VALIDATION_ADVICE}"

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> float:
        self._epoch = epoch_idx
        if self._epochs_per_validation > 0:  # RecBole would discard the epochs after the last multiple of eval_step.
            self.eval_step = 1 if epoch_idx == self.epochs - 1 else self._epochs_per_validation
        if self._best is None:  # With no validation, the last epoch is the best.
            self.best_epoch = epoch_idx
        if not isinstance(self.model, Learner):
            return 0.0
        self.model.start_epoch(epoch_idx)
        self.model.train()
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate * group["rate"] * self.model.settings.learning_rate_decay**epoch_idx
        sampler, title = train_data.batches, set_color(f"Train {epoch_idx:>5}", "pink")
        if self._runs_compiled(sampler):
            steps = self.optimizer.step_through(self.model, sampler, epoch_idx)
        else:
            steps = ((1, self._step(batch)) for batch in sampler.epoch(epoch_idx))
        total = torch.zeros((), device=self.device)
        with torch.autograd.set_detect_anomaly(False):  # Importing some of RecBole's models turns it on for all.
            for _, loss in _with_progress(steps, title, len(sampler)) if show_progress else steps:
                total += loss
                stop_if_unwanted()
        ranks.average([total])
        if not math.isfinite(total + sum(map(_sum_of, self.model.parameters()))):
            raise InputError(
                f"The loss became NaN or infinite in epoch {epoch_idx}. The likely cause is too large a step: lower "
                f"learning_rate (now {self.learning_rate}) or reg_weight (now {self.config['reg_weight']})."
            )
        return float(total)

    def _runs_compiled(self, sampler: PopularitySampler) -> bool:
        is_lazy = hasattr(self.optimizer, "step_through")
        return is_lazy and ranks.world()[1] == 1 and sampler.negatives == 1 and self.model.keeps_to_its_formula()

    def _step(self, batch: Batch) -> torch.Tensor:
        rank, size = ranks.world()
        if size > 1:
            batch = batch[rank % len(batch) :: size]
        batch = self.model.with_hardest_negatives(batch)
        self.optimizer.zero_grad()
        if self.enable_amp:
            with torch.autocast(self.device.type, torch.bfloat16):
                loss = self.model.batch_loss(batch)
        else:
            loss = self.model.batch_loss(batch, getattr(self.optimizer, "lookup", Lookup))
        loss.backward()
        if size > 1:  # The fast path exchanges what it looked up by itself.
            ranks.average([parameter.grad for parameter in self.model.parameters() if parameter.grad is not None])
        if self.clip_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        return loss.detach()

    def _valid_epoch(self, valid_data: Any, show_progress: bool = False) -> tuple[float, Any]:
        # The best ranking shifts as the model learns, and one fixed at the start would favour the first epoch. So the
        # first axis, which matters most, is searched again at validations 2, 4, 8 and so on.
        number = self._epoch // self._epochs_per_validation + 1
        if number == 1:
            self.choose(valid_data, self.model.axes())
            self._fully_chosen_epoch = self._epoch
        elif number.bit_count() == 1:
            self.choose(valid_data, self.model.axes()[:1])
        validation = self.evaluation(valid_data, needs_lists=False)
        score = validation.metrics[self.valid_metric]
        if score >= self.best_valid_score if self.valid_metric_bigger else score <= self.best_valid_score:
            self.best_epoch, self.best_validation = self._epoch, validation
            self._best = deepcopy(checkpoints.weights_of(self.model))
        return score, validation.metrics

    def choose(self, valid_data: Any, axes: list[Axis]) -> None:
        """Set what needs no retraining to its best on validation."""
        if not axes:
            return
        evaluator, queries = Evaluator(self.config, for_choosing=True), queries_of(valid_data)
        queries = queries and queries.sample(self.config["seed"])
        fitted = self.model.fitted_for(valid_data.dataset).remembering()

        def judge(points: list[Point]) -> list[float]:
            each = (self._evaluation(evaluator, fitted.under(**point), valid_data, queries, False) for point in points)
            return [evaluator.merit(evaluation.metrics) for evaluation in each]

        self.model.rank_by(**self.model.choose(axes, judge, [(fitted, queries)] if queries else None))

    def evaluation(
        self, loader: Any, needs_lists: bool = True, show_progress: bool = False, **choices: Any
    ) -> Evaluation:
        """`choices` are other settings that need no retraining, for this evaluation alone."""
        fitted = self.model.under(self.model.fitted_for(loader.dataset), choices)
        return self._evaluation(self.our_evaluator, fitted, loader, queries_of(loader), needs_lists)

    def _evaluation(
        self, evaluator: Evaluator, fitted: Fitted, loader: Any, queries: Queries | None, needs_lists: bool
    ) -> Evaluation:
        if queries:
            return evaluator.of_fitted(fitted, queries, needs_lists)
        user, item, label = (self.config[f"{role}_FIELD"] for role in ("USER_ID", "ITEM_ID", "LABEL"))
        batches = (rows.to(self.device) for rows, *_ in loader)
        found = evaluator.of_predictions((fitted.predictions(rows[user], rows[item]), rows[label]) for rows in batches)
        return ranks.from_first(found)  # RecBole's loader draws its own negatives on each rank.

    def scores(self, loader: Any) -> Score:
        return scores_of(self.model.fitted_for(loader.dataset).remembering(), loader.queries)

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **options: Any) -> None:
        path = options.get("saved_model_file", self.saved_model_file)
        checkpoints.write(
            path,
            {
                "config": self.config,
                "epoch": max(epoch, self.start_epoch - 1),
                "cur_step": self.cur_step,
                "best_valid_score": self.best_valid_score,
                **checkpoints.weights_of(self.model),
                "optimizer": self.optimizer.state_dict(),
            },
        )
        if verbose:
            self.logger.info(set_color("Saving current", "blue") + f": {path}")

    def resume_checkpoint(self, resume_file: Any) -> None:
        checkpoint = checkpoints.read(resume_file, self.device)
        self.saved_model_file = str(resume_file)
        self.best_epoch, self.start_epoch = checkpoint["epoch"], checkpoint["epoch"] + 1
        self.cur_step, self.best_valid_score = checkpoint["cur_step"], checkpoint["best_valid_score"]
        checkpoints.load_weights(self.model, checkpoint)
        self._best = checkpoint if self.eval_step > 0 else None
        if checkpoint["optimizer"].keys() == self.optimizer.state_dict().keys():
            self.optimizer.load_state_dict(checkpoint["optimizer"])
        else:
            self.logger.info("The checkpoint comes from another learner, so its moments start afresh.")
        self.logger.info(f"Checkpoint loaded. Resume training from epoch {self.start_epoch}")


def _sum_of(values: torch.Tensor) -> float:
    """By NumPy on a CPU. Torch's threads would go on spinning into the next epoch, on the sampler's core."""
    return float(np.einsum("i->", values.detach().numpy().ravel()) if values.is_cpu else values.detach().sum())


def _with_progress(steps: Iterator[tuple[int, Any]], title: str, n_batches: int) -> Iterator[tuple[int, Any]]:
    """Each step gives a number of batches, and their loss."""
    with tqdm(None, title, n_batches, ncols=100, delay=1) as progress:
        for step in steps:
            progress.update(step[0])
            yield step
