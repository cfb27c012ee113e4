"""Starting a run in one process, or in several as RecBole's `nproc` does."""

import os
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

from recbole_pd import experiment
from recbole_pd.config import configure
from recbole_pd.errors import InputError
from recbole_pd.experiment import Results
from recbole_pd.models.registry import is_ranker
from recbole_pd.ranking.rerankers import split_name
from recbole_pd.runtime import ranks


def run(
    model: str,
    dataset: str,
    values: dict[str, Any],
    resume: str | None,
    nproc: int,
    world_size: int,
    group_offset: int,
    ip: str,
    port: str,
) -> Results | None:
    """The results, on the machine that holds rank 0. Under torchrun, this process is one of the ranks."""
    spawns = nproc > 1 or world_size > 1
    several = spawns or int(os.environ.get("WORLD_SIZE", 1)) > 1
    if several and not is_ranker(configure(split_name(model)[0], dataset, values).model_class):
        raise InputError(f"model is {model}, which is RecBole's to distribute: use its own run_recbole.py, on GPUs.")
    if not spawns:
        return _run_rank(model, dataset, values, resume)
    group = {"nproc": nproc, "world_size": max(world_size, nproc), "offset": group_offset, "ip": ip, "port": port}
    queue = mp.get_context("spawn").SimpleQueue()
    try:
        mp.spawn(_spawned, (model, dataset, values | group, resume, queue), nproc)
    except (mp.ProcessExitedException, mp.ProcessRaisedException) as error:
        raise InputError(
            f"Training stopped: {str(error).strip().splitlines()[-1]}. --resume goes on from the last checkpoint."
        ) from None
    return None if queue.empty() else queue.get()


def _spawned(local_rank: int, model: str, dataset: str, values: dict[str, Any], resume: str | None, queue: Any) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // values["nproc"]))
    if results := _run_rank(model, dataset, values | {"local_rank": local_rank}, resume):
        queue.put(results)


def _run_rank(model: str, dataset: str, values: dict[str, Any], resume: str | None) -> Results | None:
    results = experiment.run(model, dataset, values, resume)
    rank, size = ranks.world()
    if size > 1:
        dist.destroy_process_group()
    return results if rank == 0 else None
