"""Fast ranking evaluation, for any RecBole trainer."""

from functools import cache
from typing import Any

import recbole.trainer
import torch
from recbole.trainer import KGTrainer, TraditionalTrainer, Trainer
from recbole.utils import EvaluatorType, ModelType
from torch import Tensor

from recbole_pd.data.queries import Queries
from recbole_pd.errors import InputError
from recbole_pd.evaluation.evaluator import Evaluation, Evaluator
from recbole_pd.evaluation.lists import Score, Scored
from recbole_pd.models.base import Ranker
from recbole_pd.training import checkpoints


class EvaluatingTrainer(Trainer):
    """Evaluates in large blocks wherever the loader has `queries`, and leaves any other loader to RecBole."""

    def __init__(self, config: Any, model: Any) -> None:
        super().__init__(config, model)
        self.item_tensor: Tensor | None = None
        self.our_evaluator = Evaluator(config)
        is_ranking = config["eval_type"] == EvaluatorType.RANKING
        if is_ranking and not isinstance(model, Ranker) and max(config["topk"]) > getattr(model, "n_items", torch.inf):
            raise InputError(f"topk is {config['topk']}, but there are only {model.n_items - 1} items. Lower it.")

    def fit(self, train_data: Any, valid_data: Any = None, *arguments: Any, **options: Any) -> tuple[float, Any]:
        metrics, topk = self.config["metrics"], self.config["topk"]
        name, _, k = self.valid_metric.partition("@")
        if valid_data and self.eval_step > 0 and (name not in self.evaluator.metrics or k not in ("", *map(str, topk))):
            raise InputError(
                f"valid_metric is {self.config['valid_metric']}, which metrics {metrics} at topk {topk} do not give. "
                "Set it to one that they do."
            )
        return super().fit(train_data, valid_data, *arguments, **options)

    def evaluate(
        self, eval_data: Any, load_best_model: bool = True, model_file: Any = None, show_progress: bool = False
    ) -> Any:
        if not eval_data:
            return None
        if load_best_model:
            checkpoints.load_weights(self.model, checkpoints.read(model_file or self.saved_model_file, self.device))
        metrics = self.evaluation(eval_data, show_progress=show_progress).metrics
        self.wandblogger.log_eval_metrics(metrics, head="eval")
        return metrics

    def evaluation(self, loader: Any, needs_lists: bool = True, show_progress: bool = False) -> Evaluation:
        if queries := queries_of(loader):
            return self.our_evaluator.of_scores(self.scores(loader), queries)
        metrics = super().evaluate(loader, load_best_model=False, show_progress=show_progress)
        return Evaluation({name: float(value) for name, value in metrics.items()})

    def scores(self, loader: Any) -> Score:
        self.model.eval()
        self.tot_item_num = loader.dataset.item_num

        def among_all(users: Tensor) -> Scored:
            if self.item_tensor is None:
                self.item_tensor = loader.dataset.get_item_feature().to(self.device)
            return Scored(users, self._full_sort_batch_eval(loader.batch(users))[1])

        def among_candidates(users: Tensor) -> Scored:
            items, rows = loader.queries.candidates.draw(users)
            scores = self._spilt_predict(loader.interactions(items, rows), items.numel()).view(items.shape)
            return Scored.distinct(users, scores, items.to(scores.device))

        return among_candidates if loader.queries.candidates else among_all


def queries_of(loader: Any) -> Queries | None:
    return getattr(loader, "queries", None)


def stock_trainer(config: Any) -> type:
    """The trainer that RecBole would give this model without us, even if it shares a name with one of ours."""
    by_type = {ModelType.KNOWLEDGE: KGTrainer, ModelType.TRADITIONAL: TraditionalTrainer}
    return vars(recbole.trainer).get(f"{config['model']}Trainer") or by_type.get(config["MODEL_TYPE"], Trainer)


@cache
def with_fast_evaluation(trainer: type) -> type:
    """`trainer`, evaluating as `EvaluatingTrainer` does, unless it has an evaluation of its own."""
    if trainer is Trainer:
        return EvaluatingTrainer
    if not issubclass(trainer, Trainer) or issubclass(trainer, EvaluatingTrainer):
        return trainer
    return type(trainer.__name__, (trainer, EvaluatingTrainer), {})
