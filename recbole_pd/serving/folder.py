"""The model folder: model.json and arrays.safetensors. It holds no pickle, and needs no training data.

Replacing model.json is the one step that switches to a new model. The new arrays are put beside the old ones first,
under a name made from their hash, and take their usual name afterwards. So the folder is whole at every moment.
"""

import json
import os
from hashlib import sha256
from pathlib import Path
from typing import Any

import safetensors.numpy

from recbole_pd.errors import InputError
from recbole_pd.io.writing import check_replaceable, publish, updating_folder
from recbole_pd.serving.formats import VERSION, describe, restore
from recbole_pd.serving.state import State

FORMAT = "recbole_pd model"
DESCRIPTION, ARRAYS = "model.json", "arrays.safetensors"
INCOMING = "incoming-"


def check_target(folder: Path) -> None:
    def is_ours(names: set[str]) -> bool:
        settled = {name for name in names if not (name.startswith(INCOMING) and name.endswith(".safetensors"))}
        if not {DESCRIPTION} <= settled <= {DESCRIPTION, ARRAYS}:
            return not settled
        with (folder / DESCRIPTION).open("rb") as file:
            return FORMAT.encode() in file.read(100)

    check_replaceable(folder, "model that recbole-pd wrote", is_ours)


def _incoming(folder: Path, digest: str) -> Path:
    return folder / f"{INCOMING}{digest[:16]}.safetensors"


def write(state: State, folder: Path, base_revision: str | None = None) -> str:
    """Save `state`, and return its revision. If `folder` no longer has `base_revision`, raise `InputError` instead."""
    described, arrays = describe(state)
    data = safetensors.numpy.save(arrays)
    digest = sha256(data).hexdigest()
    description = {"format": FORMAT, "format_version": VERSION, "arrays_sha256": digest} | described
    text = json.dumps(description, indent=1, default=str).encode()
    with updating_folder(folder, check_target, is_private=True) as draft:
        if base_revision and _read_revision(folder) not in (None, base_revision, _compute_revision(text)):
            raise InputError(
                f"{folder} was changed by another writer during this update, so nothing was saved. Run the update "
                "again (in Python, on a model that is loaded again)."
            )
        (draft / ARRAYS).write_bytes(data)
        (draft / DESCRIPTION).write_bytes(text)
        publish(draft / ARRAYS, _incoming(folder, digest), like=folder / ARRAYS, is_private=True)
        publish(draft / DESCRIPTION, folder / DESCRIPTION, is_private=True)
        _incoming(folder, digest).replace(folder / ARRAYS)
        for abandoned in folder.glob(f"{INCOMING}*.safetensors"):
            abandoned.unlink()
    return _compute_revision(text)


def _compute_revision(description_text: bytes) -> str:
    """The description includes the hash of the arrays, so its own hash identifies the model."""
    return sha256(description_text).hexdigest()


def _read_revision(folder: Path) -> str | None:
    return _compute_revision((folder / DESCRIPTION).read_bytes()) if (folder / DESCRIPTION).exists() else None


def read(folder: Path) -> tuple[State, str]:
    """Return the model and its revision."""
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{folder} is not a model folder: it has no {DESCRIPTION}. Make one with `recbole-pd fit`.")
    try:
        description, data, revision = _matching_files(folder)
        return restore(description, safetensors.numpy.load(data)), revision
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RuntimeError, FileNotFoundError) as error:
        raise InputError(f"{folder} is damaged ({error!r}). Copy it again, or fit the model again.") from None


def _matching_files(folder: Path) -> tuple[dict[str, Any], bytes, str]:
    """The description, the arrays and the revision of one model, even while another is being saved."""
    while True:
        with (folder / DESCRIPTION).open("rb") as file:
            description = json.loads(text := file.read())
            if description["format_version"] > VERSION:
                raise InputError(
                    f"{folder} has format version {description['format_version']}, which is newer than the {VERSION} "
                    "that this release reads. Upgrade recbole-pd."
                )
            try:
                data = _incoming(folder, description["arrays_sha256"]).read_bytes()
            except FileNotFoundError:
                data = (folder / ARRAYS).read_bytes()
            if sha256(data).hexdigest() == description["arrays_sha256"]:
                return description, data, _compute_revision(text)
            if os.path.samestat(os.fstat(file.fileno()), (folder / DESCRIPTION).stat()):
                raise ValueError(f"{ARRAYS} is truncated or altered")
