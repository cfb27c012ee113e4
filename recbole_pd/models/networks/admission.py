"""Which networks the PD family takes as a backbone, and with which defaults."""

from typing import Any

import recbole.trainer
from recbole.model.abstract_recommender import AbstractRecommender, AutoEncoderMixin
from recbole.utils import ModelType

from recbole_pd.errors import InputError
from recbole_pd.models.finding import has_own_dataset, imported, nearest_stock_name, stock_class
from recbole_pd.models.losses import loss_of
from recbole_pd.models.networks.kinds import scores_all_items
from recbole_pd.models.registry import defaults_of, is_ranker, read_defaults, takes_loss
from recbole_pd.ranking.backbones import BACKBONES


def network_of(model: type, backbone: Any) -> Any:
    """The class that `backbone` names, if that is not one of our own and `model` is one of the PD family's presets."""
    is_preset = takes_loss(model) and model.__module__.startswith("recbole_pd.")
    if not is_preset or not isinstance(backbone, str) or backbone in BACKBONES:
        return None
    network = imported("backbone", backbone) if ":" in backbone else stock_class("backbone", backbone, BACKBONES)
    if not (isinstance(network, type) and issubclass(network, AbstractRecommender)) or is_ranker(network):
        raise InputError(
            f"backbone is {backbone}, but it must be {', '.join(BACKBONES)}, or a general or sequential model of "
            "RecBole's or derived from one."
        )
    if reason := _obstacle(network):
        raise refusal(backbone, reason)
    return network


def _obstacle(network: Any) -> str | None:
    name = nearest_stock_name(network)
    reasons = {
        "is not trained by gradient descent": network.type == ModelType.TRADITIONAL or name == "NCEPLRec",
        "is neither a general nor a sequential model": network.type not in (ModelType.GENERAL, ModelType.SEQUENTIAL),
        "learns from all of a user's rows at once, which have no one stage": (
            issubclass(network, AutoEncoderMixin) or name == "ENMF"
        ),
        "needs a trainer of its own": f"{name}Trainer" in vars(recbole.trainer),
        "needs a dataset class of its own": has_own_dataset(name),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def refusal(backbone: str, reason: str) -> InputError:
    return InputError(
        f"backbone is {backbone}, which {reason}, so it cannot train with popularity. "
        f"The model {backbone}-A trains it as it is, and then weighs its scores by a forecast."
    )


def defaults_on(network: type, preset: type, stock: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Our defaults, over the network's `stock` ones. Its size, its penalties and its schedule stay its own."""
    from recbole_pd.models.pd import ConditioningSettings

    loss = given.get("loss") or ("softmax" if scores_all_items(stock | given) else "bpr")
    of_preset = defaults_of(preset, loss)
    ours = {key: value for key, value in of_preset.items() if key in ConditioningSettings.model_fields}
    if loss != of_preset["loss"]:
        loss_defaults = read_defaults(f"network-{loss}") if loss in ("bpr", "softmax") else {}
        ours |= loss_defaults | ({"n_stages": 1} if ours["n_stages"] == 1 else {})
    return ours | read_defaults("network") | {"loss": loss, "network_class": network, "MODEL_TYPE": ModelType.GENERAL}


def check_loss(config: Any) -> None:
    if loss_of(config).negatives == "shared" and not scores_all_items(config):
        raise InputError(
            f"loss is {config['loss']}, which needs a backbone that scores all items in training, as those with "
            f"loss_type: CE do. {config['backbone']} scores pairs, so set loss to bpr."
        )
