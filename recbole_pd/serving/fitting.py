"""From a log to a recommender: choose on the latest rows, then train on all of them."""

from collections.abc import Sequence
from logging import getLogger
from os import PathLike
from typing import Any

from recbole_pd import experiment
from recbole_pd.config import configure_log, for_log, with_valid_metric
from recbole_pd.errors import InputError
from recbole_pd.host.adapters.user_log import UserLog
from recbole_pd.host.checks import check_values, refuse_unused
from recbole_pd.host.unused_keys import set_in, unused_keys
from recbole_pd.io.logs import REPEATS, LogOptions, read_log
from recbole_pd.io.sources import Source
from recbole_pd.io.yamls import read_yamls
from recbole_pd.models.base import Ranker
from recbole_pd.models.losses import FOR_IMPRESSIONS, loss_of
from recbole_pd.models.registry import takes_loss
from recbole_pd.ranking.backbones import BACKBONES
from recbole_pd.ranking.weights import forecast
from recbole_pd.serving.choosing import Validated
from recbole_pd.serving.ids import Ids
from recbole_pd.serving.ingestion import record_excluded_rows
from recbole_pd.serving.recommender import Recommender
from recbole_pd.serving.refitting import trained_on
from recbole_pd.serving.state import About, State
from recbole_pd.training import optimizers

DEFAULT_MODEL = "PDAPlus"
MANY_REPEATS = 0.1  # As a share of the rows.
OPEN_CHOICES = dict.fromkeys(
    ("intervention", "intervention_gamma", "forecast", "forecast_alpha", "forecast_half_life"), "auto"
)
RANKING = {"metrics": ["Recall", "NDCG"], "topk": [20]}
LABELLED = {
    "metrics": ["LogLoss", "AUC"],
    "eval_args": {"mode": "labeled"},
    "eval_batch_size": 1 << 16,
    "metric_decimal_place": 6,
    "intervention_gamma": None,  # A probability keeps the γ that it was learned with.
}

logger = getLogger("recbole_pd")


def fit(
    log: Source,
    model: str | None = None,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    label: str | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    config_files: Sequence[str | PathLike] = (),
    *,
    quantity: str | None = None,
    where: str | None = None,
    columns: str | Sequence[str] | None = None,
    force: bool = False,
    **config: Any,
) -> Recommender:
    """Fit PDAPlus, or another of our trained models, to a file, a folder or pattern of files, or a table in memory.

    `user`, `item`, `time`, `label` and `quantity` name columns whose names are not the usual ones, and `columns` is the
    header of a file that has none. `where` is a DuckDB condition that rows must meet. `force` keeps rows that are dated
    far ahead. A 0/1 label picks the pointwise loss. `config` takes any key of ours or RecBole's, over those in
    `config_files`.
    """
    model, given = model_and_settings(model, config_files, config)
    read = read_log(
        log, LogOptions(user, item, time, label, quantity, time_format, encoding, where, columns, force=force)
    )
    values = settings_for(model, given, labelled := "label" in read.rows)
    with experiment.own_randomness():
        dataset = UserLog(configure_log(model, values), read)
        del read  # The dataset has its own copy of the rows.
        if not dataset.timed:
            logger.warning("The log has no time column, so the model has one stage and no forecast of change.")
        if not labelled:
            _say_which_job(dataset)
        trained, validated = trained_on(dataset, model, values)
    if validated.verdict:
        logger.warning(validated.verdict)
    return Recommender(record_excluded_rows(state_of(trained, validated), dataset.flooders, dataset.burst_repeats))


def _say_which_job(dataset: UserLog) -> None:
    if dataset.config["repeatable"]:
        share, job = dataset.rows().repeat_share, "all that a user buys next. For new items alone, leave out"
    else:
        repeats = dataset.reading.left_out.get(REPEATS, 0)
        share, job = repeats / (repeats + len(dataset)), "only items that a user has not had. To count repeats, add"
    if share >= MANY_REPEATS:
        logger.warning(f"{share:.0%} of the rows are repeats. This model predicts {job} --repeatable=true.")


def model_and_settings(
    model: str | None, config_files: Sequence[str | PathLike], config: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    given = for_log(read_yamls([config_files] if isinstance(config_files, str | PathLike) else config_files) | config)
    return model_for(model, given), given


def model_for(asked: str | None, given: dict[str, Any]) -> str:
    """A model folder holds vectors and an intervention, so a model that ranks by anything else is refused."""
    model = asked or given.get("model") or DEFAULT_MODEL
    config = configure_log(model, given)
    if config["network_class"]:
        raise InputError(
            f"backbone is {config['backbone']}, but a model folder holds only our own: {', '.join(BACKBONES)}. "
            "Train RecBole's networks with `recbole-pd run` or `benchmark`."
        )
    if not (issubclass(config.model_class, Ranker) and config.model_class.is_plain()):
        raise InputError(
            f"model must be PDAPlus, PDA, PD, PD-G or a plain factor model such as FastBPR, got {config['model']!r}"
        )
    return model


def _with_defaults(model: str, given: dict[str, Any], labelled: bool) -> dict[str, Any]:
    if not takes_loss(configure_log(model, given).model_class):
        return RANKING | given
    given = {"loss": FOR_IMPRESSIONS} | given if labelled else given
    if loss_of(configure_log(model, given)).needs_labels:
        return OPEN_CHOICES | LABELLED | given
    has_own_forecast = {"forecast_alpha", "forecast_half_life"} & given.keys()
    return OPEN_CHOICES | RANKING | ({} if has_own_forecast else {"forecast": "learned"}) | given


def settings_for(model: str, given: dict[str, Any], labelled: bool) -> dict[str, Any]:
    """What was given, once checked, over `fit`'s own defaults."""
    values = with_valid_metric(_with_defaults(model, given, labelled))
    config = configure_log(model, values)
    # Unknown users get the forecast whatever the intervention, so its keys always take effect.
    forecasting = configure_log(model, values | {"intervention": "auto"}) if takes_loss(config.model_class) else config
    refuse_unused(config, set_in(given, unused_keys(forecasting)))
    check_values(config)
    return values


def state_of(trained: experiment.Trained, validated: Validated | None = None) -> State:
    """A trained model with its ids, on the CPU."""
    model, config, data = trained.model, trained.trainer.config, trained.train_data.dataset
    validated = validated or Validated(trained.choice())
    fitted = model.served()
    forecast(fitted.tally, fitted.choices)  # Any network is learned now, so that no later call has to wait for it.
    about = About(
        model=experiment.display_name(config["model"], model),
        keeps_repeats=data.keeps_repeats,
        last_time=float(model.data.rows.time.max()) if data.timed else None,
        validation=validated.results,
        settings=model.settings.model_dump() | model.chosen | {key: config[key] for key in ("seed", "repeatable")},
        trade_off=validated.trade_off,
        has_custom_training=takes_loss(type(model)) and model.has_custom_training(),
    )
    users, items = (Ids.of(data.field2id_token[field][1:]) for field in (data.uid_field, data.iid_field))
    optimizer = optimizers.arrays_of(trained.trainer.optimizer, trained.trainer.model)
    return State(fitted, users, items, about, data.reading, optimizer)
