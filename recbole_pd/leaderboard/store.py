"""Finished trials and seeds, one file each, under a name that changes whenever their inputs do."""

import json
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from recbole_pd.io.writing import replacing

FORMAT = 1
USER = "user"  # Among the per-user arrays: the internal id of the user whom each value is for.


@dataclass(frozen=True)
class Result:
    values: dict[str, Any]
    per_user: dict[str, NDArray] = field(default_factory=dict)


def fingerprint(*inputs: Any) -> str:
    return sha256(json.dumps([FORMAT, inputs], sort_keys=True, default=str).encode()).hexdigest()[:20]


def save(path: Path, result: Result) -> Result:
    arrays = {name: np.ascontiguousarray(values, dtype=np.float64) for name, values in result.per_user.items()}
    with replacing(path) as draft:
        # `save_file` would create the file for its owner alone, whatever the umask.
        draft.write_bytes(safetensors.numpy.save(arrays, {"format": str(FORMAT), "values": json.dumps(result.values)}))
    return result


def load(path: Path) -> Result | None:
    """The result, or nothing if it is missing or damaged, so that it is run again."""
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return Result(json.loads(file.metadata()["values"]), {name: file.get_tensor(name) for name in names})
    except OSError, SafetensorError:
        return None
