"""Our model names, their classes and their defaults. Importing this imports no model."""

from importlib.resources import files
from pkgutil import resolve_name
from typing import Any

import yaml

MODELS = {
    "PD": "pd:PD",
    "PDA": "pd:PDA",
    "PDAPlus": "pd:PDAPlus",
    "PD-G": "pd:PDG",
    "MostPop": "popular:MostPop",
    "MostRecent": "popular:MostRecent",
    "Trending": "popular:Trending",
    "BuyAgain": "popular:BuyAgain",
    "FastBPR": "bpr:FastBPR",
    "IPS": "bpr:IPS",
    "BPRTime": "bpr:BPRTime",
    "MACR": "macr:MACR",
    "DICE": "dice:DICE",
    "TIDE": "tide:TIDE",
    "CausalEPP": "causalepp:CausalEPP",
    "CausE": "cause:CausE",
    "Rel-MF": "relmf:RelMF",
    "FastEASE": "ease:FastEASE",
}


def model_class(name: str) -> type:
    return resolve_name(f"recbole_pd.models.{MODELS[name]}")


def get_model_name(model: type) -> str:
    """Return the name that configs use for the class, such as PD-G for `PDG`."""
    return next((name for name, path in MODELS.items() if path.endswith(f":{model.__name__}")), model.__name__)


def is_ranker(model: type) -> bool:
    """Whether the class derives from `models.base.Ranker`, and so uses our sampler and trainer."""
    return getattr(model, "uses_pd_trainer", False)


def takes_loss(model: type) -> bool:
    """Whether the class is of the PD family."""
    return getattr(model, "is_pd_model", False)


def built_class(config: Any) -> Any:
    """The class of the model that a config makes. Any preset on one of RecBole's networks makes a `NetworkPD`."""
    return resolve_name("recbole_pd.models.networks.pd:NetworkPD") if config["network_class"] else config.model_class


def classes_of(config: Any) -> list[type]:
    """All that the model, and any network under it, derive from."""
    return [base for kind in (config.model_class, config["network_class"]) if kind for base in kind.__mro__]


def defaults_of(model: type, loss: Any = None, backbone: Any = None) -> dict[str, Any]:
    """The defaults of each of our classes that `model` derives from, then those of the loss or backbone asked for."""
    names = [vars(base)["defaults_name"] for base in reversed(model.__mro__) if "defaults_name" in vars(base)]
    defaults = read_defaults(*names)
    if takes_loss(model) and loss == "pointwise":
        defaults |= read_defaults(loss)
    is_pairwise = "backbone" in defaults and (loss or defaults.get("loss", "bpr")) == "bpr"
    return defaults | read_defaults("LightGCN") if is_pairwise and backbone == "LightGCN" else defaults


def read_defaults(*names: str) -> dict[str, Any]:
    """Merge the files of these names in models/defaults. A later one takes precedence."""
    defaults: dict[str, Any] = {}
    for name in names:
        defaults |= yaml.safe_load((files("recbole_pd.models") / "defaults" / f"{name}.yaml").read_text("utf-8"))
    return defaults
