"""How each kind of model takes part in a replay. A model comes in its trainer, with its training rows."""

from collections.abc import Callable
from typing import Any

from recbole_pd.causal.learned import NEAR
from recbole_pd.data.periods import Period
from recbole_pd.data.rows import Rows
from recbole_pd.data.tally import Tally
from recbole_pd.evaluation.evaluator import Evaluation, Evaluator
from recbole_pd.evaluation.lists import Score, scores_of
from recbole_pd.host.adapters.dataset import LogDataset
from recbole_pd.host.adapters.eval_loaders import EarlierParts, RankingLoader
from recbole_pd.host.checks import can_update
from recbole_pd.models.base import Ranker
from recbole_pd.models.popular import MostPop
from recbole_pd.ranking.choices import Point, climb
from recbole_pd.ranking.rerankers import RERANKERS
from recbole_pd.replay.playing import Replay
from recbole_pd.replay.services import FittedService, ScoringService, Service
from recbole_pd.training import optimizers


def way_of(config: Any, reranker: str | None) -> str:
    """What the model does between periods. Unasked, that is the best that it can."""
    return config["between_periods"] or ("update" if can_update(config, reranker) else "refit")


def in_words(config: Any, reranker: str | None) -> str:
    if issubclass(config.model_class, MostPop):
        return "recounted"
    return {"update": "updated", "forecast": "fresh forecast", "refit": "refitted"}[way_of(config, reranker)]


def service_of(trainer: Any, train: LogDataset, reranker: str | None) -> Service:
    model, config = trainer.model, trainer.config
    if not reranker and isinstance(model, Ranker) and (model.is_plain() or isinstance(model, MostPop)):
        updates = way_of(config, reranker) == "update"
        return FittedService(model.served(), optimizers.arrays_of(trainer.optimizer, model) if updates else None)

    def scores_after(rows: Rows | None) -> Callable[[Point], Score]:
        part = train.followed_by(rows and rows[rows.item < train.item_num])
        everyone = RankingLoader(config, part, EarlierParts("test", (train,)))
        if reranker or not isinstance(model, Ranker):
            score = trainer.scores(everyone)
            return lambda point: score
        fitted = model.fitted_for(part).remembering()
        return lambda point: scores_of(fitted.under(**point), everyone.queries)

    return ScoringService(scores_after, Tally(train.staged(config)), reranker)


def validate(trainer: Any, train: LogDataset, reranker: str | None, periods: list[Period]) -> tuple[Point, Evaluation]:
    """The choices that suit the model as it is kept up through these periods, and how it does under them.

    A model that would be refitted only takes in the rows here, as every trial would otherwise cost ten trainings.
    """
    service, evaluator = service_of(trainer, train, reranker), Evaluator(trainer.config)
    replay, start = Replay(service, periods), _start(trainer.model, reranker, trainer.config)
    tried: dict[frozenset, Evaluation] = {}

    def evaluations(points: list[Point]) -> list[Evaluation]:
        keys = [frozenset((start | point).items()) for point in points]
        if fresh := [key for key in keys if key not in tried]:
            tried.update(zip(fresh, replay.evaluate(evaluator, list(map(dict, fresh))), strict=True))
        return [tried[key] for key in keys]

    def judge(points: list[Point]) -> list[float]:
        return [evaluator.merit(evaluation.metrics) for evaluation in evaluations(points)]

    chosen = {}
    if reranker:
        chosen = climb(start, RERANKERS[reranker].axes, judge)
    elif isinstance(trainer.model, Ranker):
        cases = replay.cases(start) if isinstance(service, FittedService) else None
        chosen = trainer.model.choose(trainer.model.axes(), judge, cases)
    return start | chosen, evaluations([chosen])[0]


def get_online_horizon(config: Any) -> float:
    """Return the `forecast_horizon` of a model that is kept up to date: the user's, or else `NEAR`."""
    return config.external_config_dict.get("forecast_horizon", NEAR)


def _start(model: Any, reranker: str | None, config: Any) -> Point:
    """The choices that differ from those of a model that stands still, before validation has had its say."""
    if reranker or not isinstance(model, Ranker):
        start = RERANKERS[reranker].start if reranker else {}
        return start | ({"forecast_horizon": NEAR} if "forecast_horizon" in start else {})
    choices = model.fitted().choices
    start = {"forecast_horizon": get_online_horizon(config)} if "forecast_horizon" in choices else {}
    # Where only new users get the forecast, it is the same for every model.
    is_for_new_users = str(choices.get("intervention", "forecast")) != "forecast"
    return start | (
        {"forecast": "learned"} if is_for_new_users and "forecast" not in config.external_config_dict else {}
    )
