"""Checkpoint files, in RecBole's format. Only rank 0 touches them, so the ranks need no shared disk."""

import pickle
from pathlib import Path
from typing import Any

import torch

from recbole_pd.errors import InputError
from recbole_pd.io.writing import replacing
from recbole_pd.models.finding import ADDED_IN_1_2_1, UPGRADE_ADVICE
from recbole_pd.runtime import ranks


def weights_of(model: Any) -> dict[str, Any]:
    return {"state_dict": model.state_dict(), "other_parameter": model.other_parameter()}


def load_weights(model: Any, checkpoint: dict[str, Any]) -> None:
    model.load_state_dict(checkpoint["state_dict"])
    model.load_other_parameter(checkpoint.get("other_parameter"))


def read(path: Any, device: Any) -> dict[str, Any]:
    rank, size = ranks.world()
    return ranks.from_first(load_checkpoint(path, device if size == 1 else "cpu") if rank == 0 else {})


def load_checkpoint(path: Any, device: Any) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location=device, weights_only=False)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
        raise InputError(f"{path} is not a whole checkpoint ({error}). Name a .pth file that a run saved.") from None
    except ModuleNotFoundError as error:
        if str(error.name).rpartition(".")[2] in ADDED_IN_1_2_1:
            raise InputError(f"{path} holds a model that {UPGRADE_ADVICE}") from None
        raise
    if not isinstance(checkpoint, dict) or "state_dict" not in checkpoint:
        raise InputError(f"{path} is not a checkpoint of RecBole's. Name a .pth file that a run saved.")
    return checkpoint


def write(path: str, checkpoint: dict[str, Any]) -> None:
    """Whole or not at all. Every rank waits until it is written."""
    if ranks.world()[0] == 0:
        with replacing(Path(path)) as draft:
            torch.save(checkpoint, draft, pickle_protocol=4)
    ranks.from_first(None)
