"""What our models share: they learn through a `Lookup`, and hand out a `Fitted` to rank with."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import EvaluatorType, InputType
from torch import Tensor

from recbole_pd.data.batches import Batch, Shared
from recbole_pd.data.sampler import epoch_seed
from recbole_pd.data.tally import Tally
from recbole_pd.errors import InputError
from recbole_pd.models.formulas import Formula
from recbole_pd.models.losses import select_hardest_negatives
from recbole_pd.ranking.backbones import MF
from recbole_pd.ranking.calibration import Case
from recbole_pd.ranking.choices import Axis, Judge, Point, climb, open_keys
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.lookup import Lookup
from recbole_pd.ranking.repeats import Repeats
from recbole_pd.ranking.taste import Taste
from recbole_pd.ranking.weights import NO_INTERVENTION, Intervening, Weigh
from recbole_pd.settings import DataSettings, FactorSettings, get_negative_counts, settings_of


class Ranker(GeneralRecommender):
    """Ranks by match(u·v) · weight(i). A subclass gives `vectors`, and may change `match` and `weigh`."""

    defaults_name = "Ranker"
    uses_pd_trainer = True
    input_type = InputType.PAIRWISE
    Settings: type[DataSettings] = DataSettings
    other_parameter_name = ["chosen"]
    match = "exp"
    sparse = True
    repeats: Repeats | None = None

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        if not hasattr(dataset, "staged"):
            raise InputError(f"{config['model']} needs a dataset that was created from its own config.")
        self.settings: Any = settings_of(config, self.Settings)
        self.seed, self.data = config["seed"], dataset.staged(config)
        self.tally = Tally(self.data)
        self.register_buffer("stage_counts", torch.tensor(self.data.counts))
        self.predicts_values = config["eval_type"] == EvaluatorType.VALUE
        self.chosen: dict[str, Any] = {}  # The values of the choices that were chosen on validation, or by `rank_by`.
        self._fitted: Fitted | None = None
        self._after: tuple[Fitted, Any, Fitted] | None = None

    def vectors(self) -> tuple[Tensor, Tensor]:
        """All users' and all items' vectors."""
        raise NotImplementedError

    def weigh(self) -> Weigh:
        return Intervening()

    def choices(self) -> dict[str, Any]:
        """The settings that can change without retraining, at the values to start from."""
        return NO_INTERVENTION | {key: value for steps in self.axes() for key, value in steps[0].items()}

    def axes(self) -> list[Axis]:
        """The choices that validation should make, most important first."""
        return []

    @classmethod
    def is_plain(cls) -> bool:
        """Whether it ranks by vectors and an intervention alone, which is all that a model folder holds."""
        return False

    def taste(self) -> Taste:
        """A copy of what the model has learned so far."""
        return Taste(MF.of(*(vectors.detach().clone() for vectors in self.vectors())))

    @torch.no_grad()
    def snapshot(self) -> Fitted:
        taste = self.taste()
        timelines = self.data.timelines(self.seed)[0].to(self.device) if taste.backbone.reads_history else None
        return Fitted(
            taste, self.match, self.weigh(), self.tally, self.choices(), timelines, self.seed, None, self.repeats
        )

    def fitted(self) -> Fitted:
        """The model as it stands, under what was chosen. Later training does not change the value."""
        if self._fitted is None:
            self._fitted = self.under(self.snapshot(), self.chosen)
        return self._fitted

    def served(self) -> Fitted:
        """`fitted`, on the CPU and with every user's timeline, ready for newer rows and further training."""
        taste = self.fitted().taste.on_cpu(self.data, self.seed)
        return replace(self.fitted(), taste=taste, timelines=self.data.timelines(self.seed)[0])

    def under(self, fitted: Fitted, choices: dict[str, Any]) -> Fitted:
        """`choices` are as a config gives them."""
        return fitted.under(**choices)

    def rank_by(self, **choices: Any) -> None:
        """Change settings that need no retraining."""
        self._fitted = self.under(self.fitted(), choices)
        self.chosen = self.chosen | choices

    def score_repeats_by(self, repeats: Repeats | None) -> None:
        self.repeats = repeats
        self.weights_changed()

    def choose(self, axes: list[Axis], judge: Judge, cases: Iterable[Case] | None) -> Point:
        """The choices along `axes` of the most merit. Where that is of lists, `cases` holds what they are made for."""
        return climb({key: self.fitted().choices[key] for key in sorted(open_keys(axes))}, axes, judge)

    def fitted_for(self, part: Any) -> Fitted:
        """`fitted`, knowing what is known when the lists of this part of the dataset are made."""
        return self.fitted().after(part.recent)

    def standing_in_for(self, part: Any) -> Ranker:
        """A stand-in for RecBole's own code to call, which ranks by `fitted_for`."""
        if self._after is None or self._after[0] is not self.fitted() or self._after[1] is not part:
            self._after = self.fitted(), part, self.fitted_for(part)
        stand_in = copy(self)
        stand_in._fitted = self._after[2]
        return stand_in

    def weights_changed(self) -> None:
        self._fitted = self._after = None

    def predict(self, interaction: Interaction) -> Tensor:
        pairs = interaction[self.USER_ID], interaction[self.ITEM_ID]
        return self.fitted().predictions(*pairs) if self.predicts_values else self.fitted().scores(*pairs)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.fitted().matrix(interaction[self.USER_ID]).view(-1)

    def load_other_parameter(self, saved: dict | None) -> None:
        """Take a checkpoint's choices, but only where this model's config leaves the choice open."""
        chosen = (saved or {}).get("chosen", {})
        self.chosen = self.chosen | {key: chosen[key] for key in open_keys(self.axes()) & chosen.keys()}
        self.weights_changed()

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        self.weights_changed()
        return super().load_state_dict(*arguments, **options)


class Learner(Ranker):
    """A ranker that is trained by gradient descent."""

    defaults_name = "Learner"
    Settings: type[DataSettings] = FactorSettings
    backbone: Any

    formula: Formula | None = None
    """What `row_losses` comes to with one negative, given `pair_factors`. It lets whole epochs run compiled."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.random = torch.Generator(self.device).manual_seed(self.seed)
        self.candidates = get_negative_counts(config["train_neg_sample_args"])[1]

    def row_losses(self, batch: Batch, lookup: Lookup) -> Tensor:
        """[row]. Parameters that are read through `lookup` are penalised, and train fastest."""
        raise NotImplementedError

    @classmethod
    def is_plain(cls) -> bool:
        return cls.weigh is Ranker.weigh and cls.snapshot is Ranker.snapshot

    def pair_factors(self, batch: Batch) -> Tensor:
        """[3, row]: the effects that `formula` takes, and the row's weight."""
        raise NotImplementedError

    def keeps_to_its_formula(self) -> bool:
        """Not if it has other vectors than plain factors, or if a subclass has changed the loss."""
        parts = {"row_losses", "weighted_losses", "scores", "batch_loss", "with_hardest_negatives"}
        last_to_change = next(kind for kind in type(self).__mro__ if parts & vars(kind).keys())
        if self.formula is None or "pair_factors" not in vars(last_to_change):
            return False
        return type(self.backbone) is MF and self.candidates == 1

    def start_epoch(self, epoch: int) -> None:
        self.random.manual_seed(epoch_seed(self.seed, epoch, stream=1))
        self.weights_changed()

    def with_hardest_negatives(self, batch: Batch) -> Batch:
        if self.candidates == 1:  # A model without dynamic sampling needs no `backbone`.
            return batch
        return select_hardest_negatives(batch, self.backbone, self.candidates, self.random)

    def batch_loss(self, batch: Batch, reader: Any = Lookup) -> Tensor:
        """The mean loss with its L2 penalty. `reader` makes a `Lookup` from the L2 weight of one vector."""
        lookup = reader(self.settings.reg_weight / len(batch))
        return self.row_losses(batch, lookup).mean() + lookup.penalty

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        self.weights_changed()
        return self.batch_loss(self.with_hardest_negatives(self._as_batch(interaction)))

    def _as_batch(self, rows: Interaction) -> Batch:
        """What our loader made these interactions from. Each negative gets a row of its own, with its candidates."""
        negatives = []
        if self.NEG_ITEM_ID in rows:
            negatives = list(rows[self.NEG_ITEM_ID].view(self.candidates, -1))
            rows = rows[: len(negatives[0])]
        shared = Shared(rows["shared_items"], rows["shared_log_q"]) if "shared_items" in rows else None
        return Batch(
            rows["row"], rows[self.USER_ID], rows["stage"], torch.stack([rows[self.ITEM_ID], *negatives]), shared
        )

    def constant(self, values: NDArray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)
