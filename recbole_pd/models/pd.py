"""Popularity-bias deconfounding (Zhang et al., SIGIR 2021). The presets differ only in their defaults."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Annotated, Any

import torch
from numpy.typing import NDArray
from pydantic import Field, field_validator
from torch import Tensor

from recbole_pd.causal.interventions import INTERVENTIONS, check_intervention
from recbole_pd.data.batches import Batch
from recbole_pd.io.ids import IdIndex
from recbole_pd.io.sidefiles import read_popularity
from recbole_pd.models.base import Learner
from recbole_pd.models.formulas import conditioned
from recbole_pd.models.losses import LOSSES, Bpr, user_weights
from recbole_pd.models.registry import built_class
from recbole_pd.ranking.backbones import BACKBONES
from recbole_pd.ranking.calibration import Case, likeliest_gamma
from recbole_pd.ranking.choices import FIRST_FORECAST, GAMMAS, Axis, Judge, Point, axis, forecast_axes
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.lookup import Lookup, pick
from recbole_pd.ranking.taste import Taste
from recbole_pd.ranking.weights import NO_INTERVENTION, Intervening
from recbole_pd.settings import Auto, Count, FactorSettings, ForecastSettings, NonNegative, Share, one_of

TRAINING_METHODS = (
    *("__init__", "start_epoch", "with_hardest_negatives"),
    *("calculate_loss", "batch_loss", "row_losses", "weighted_losses", "pair_factors"),
)


class ConditioningSettings(ForecastSettings):
    """What the PD family adds to any backbone."""

    gamma: NonNegative
    loss: Annotated[str, one_of(LOSSES)]
    intervention: list[str] = Field(min_length=1)
    intervention_gamma: NonNegative | Auto | None
    popularity_smoothing: NonNegative
    popularity_carry: Share
    rank_bands: Annotated[int, Field(ge=0, le=1000)] = 0
    user_weight_power: NonNegative

    @field_validator("intervention", mode="before")
    @classmethod
    def _known_interventions(cls, value: Any) -> list[str]:
        names = [str(name) for name in (value if isinstance(value, list | tuple) else [value])]
        return names if names == ["auto"] else [check_intervention(name) for name in names]


class PDSettings(FactorSettings, ConditioningSettings):
    backbone: Annotated[str, one_of(BACKBONES)]
    n_layers: Count
    history_length: Count
    history_dropout: Share
    own_vector_weight: NonNegative
    train_neg_sample_args: dict[str, Any]  # RecBole's key, which `update` needs.


class PD(Learner):
    """Trains P(C=1 | i, u, z_t) ∝ match(u, i) · m[t,i]^γ, and ranks under an intervention on popularity."""

    defaults_name = "PD"
    is_pd_model = True
    Settings: type[ConditioningSettings] = PDSettings

    def __new__(cls, config: Any = None, dataset: Any = None) -> Any:
        """RecBole finds a model's class by its name alone, which says nothing of the backbone."""
        if config is not None and config["network_class"] and cls is not built_class(config):
            return built_class(config)(config, dataset)
        return super().__new__(cls)

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        settings, users = self.settings, self.data.rows.user
        self.item_ids = IdIndex.of(dataset.field2id_token[self.ITEM_ID][1:])
        self.backbone = self.new_backbone(config, dataset)
        drops = [0.0] * (settings.rank_bands if settings.gamma else 0)
        start = Intervening(settings.gamma, settings.popularity_smoothing, settings.popularity_carry, drops)
        self.loss = LOSSES[settings.loss](self.data, start, self.device)
        for name, table in self.loss.tables.items():
            self.add_module(name, table)
        self.sparse, self.match = self.backbone.sparse, self.loss.match
        self.formula = conditioned if type(self.loss) is Bpr else None
        self.user_weight = self.constant(user_weights(users, self.n_users, settings.user_weight_power))

        share = 2.0 if settings.forecast == "learned" else 0.7  # Of γ, for γ̃ until validation says better.
        first = FIRST_FORECAST | {"intervention_gamma": min(GAMMAS, key=lambda value: abs(value - share * self.gamma))}
        self.chosen = {key: value for key, value in first.items() if getattr(settings, key) == "auto"}
        self.chosen["intervention"] = "forecast" if settings.intervention == ["auto"] else settings.intervention[0]
        self._tables: dict[str, NDArray] = {}
        for name in set(settings.intervention) - {"auto"}:  # A bad table is refused before any training.
            self._resolved(name)

    def new_backbone(self, config: Any, dataset: Any) -> Any:
        return BACKBONES[self.settings.backbone](self.data, self.settings, self.seed, self.device)

    @property
    def gamma(self) -> float:
        """γ: the setting, or what the loss has learned."""
        return self.loss.weigh().gamma

    def row_losses(self, batch: Batch, lookup: Lookup) -> Tensor:
        return self.weighted_losses(batch, self.backbone, lookup)

    def weighted_losses(self, batch: Batch, backbone: Any, lookup: Lookup) -> Tensor:
        values = self.loss(batch, backbone, lookup, self.random)
        return values * self.user_weight[batch.users] if self.settings.user_weight_power else values

    def pair_factors(self, batch: Batch) -> Tensor:
        return torch.cat([self.loss.effect(batch.items, batch.stages), pick(self.user_weight, batch.users[None])])

    def taste(self) -> Taste:
        return Taste(deepcopy(self.backbone).eval(), self.loss.item_biases())

    def weigh(self) -> Intervening:
        return self.loss.weigh()

    @classmethod
    def is_plain(cls) -> bool:
        return cls.weigh is PD.weigh and cls.snapshot is PD.snapshot

    @classmethod
    def has_custom_training(cls) -> bool:
        """Whether a subclass overrides how the model trains, so that its loss is not just an entry of `LOSSES`."""
        return any(getattr(cls, name) is not getattr(PD, name) for name in TRAINING_METHODS)

    def choices(self) -> dict[str, Any]:
        """Those that are not yet one value here are in `chosen`."""
        return {key: getattr(self.settings, key) for key in NO_INTERVENTION}

    def under(self, fitted: Fitted, choices: dict[str, Any]) -> Fitted:
        if "intervention" in choices:
            choices = choices | {"intervention": self._resolved(choices["intervention"])}
        return fitted.under(**choices)

    def _resolved(self, name: str) -> str | NDArray:
        """An intervention's name, or the popularity in the file that it names."""
        if name not in INTERVENTIONS and name not in self._tables:
            self._tables[name] = read_popularity(check_intervention(name), self.item_ids)
        return self._tables.get(name, name)

    def axes(self) -> list[Axis]:
        settings = self.settings
        axes = [axis("intervention_gamma", GAMMAS)] if settings.intervention_gamma == "auto" else []
        axes += forecast_axes(settings.forecast, settings.forecast_alpha, settings.forecast_half_life)
        if settings.intervention == ["auto"]:
            axes = [[point | {"intervention": "forecast"} for point in steps] for steps in axes]
            if not self.loss.is_choice:
                return [*axes, axis("intervention", ["deconfounded", "forecast", "backdoor"])]
            # A choice model's `deconfounded` is for a world without popularity, which validation is not. And the
            # learned forecast already weighs the counts of the whole log, which are all that `backdoor` has.
            return axes if settings.forecast == "learned" else [*axes, axis("intervention", ["forecast", "backdoor"])]
        return axes if "forecast" in settings.intervention else []

    def choose(self, axes: list[Axis], judge: Judge, cases: Iterable[Case] | None) -> Point:
        """A forecast is judged by its own lists, even where the config puts another intervention first."""
        estimated, settings = {}, self.settings
        if axes and cases is not None and settings.forecast == "learned" and settings.intervention_gamma == "auto":
            estimated["intervention_gamma"] = likeliest_gamma(cases)
            axes = [steps for steps in axes if "intervention_gamma" not in steps[0]]
        fixed = {"intervention": "forecast"} | estimated
        return estimated | super().choose(axes, lambda points: judge([fixed | point for point in points]), cases)


class PDG(PD):
    """The paper's PD-G: one stage for the whole log."""

    defaults_name = "PDG"


class PDA(PD):
    """Ranks under the popularity that is forecast."""

    defaults_name = "PDA"


class PDAPlus(PD):
    """Fits the same factorisation as a choice among the stage's items, from the user's history."""

    defaults_name = "PDAPlus"
