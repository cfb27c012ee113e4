"""Data-parallel training on torch.distributed. Outside a process group, each function leaves its input as it is."""

import os
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn


def world() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


def join(config: Any) -> torch.device:
    """Join the process group that torchrun or RecBole's `nproc` describes, and return this rank's device."""
    local = config["local_rank"]
    device = torch.device("cuda", local) if config["device"].type == "cuda" else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        backend = "nccl" if device.type == "cuda" else "gloo"
        if "RANK" in os.environ:
            dist.init_process_group(backend)
        else:
            address = f"tcp://{config['ip']}:{config['port']}"
            dist.init_process_group(backend, address, rank=local + config["offset"], world_size=config["world_size"])
    return device


def from_first[T](value: T) -> T:
    """Rank 0's value. The other ranks wait for it."""
    box = [value]
    if world()[1] > 1:
        dist.broadcast_object_list(box)
    return box[0]


def from_all[T](value: T) -> list[T]:
    """Every rank's value, in rank order."""
    values = [value] * world()[1]
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def share_weights(model: nn.Module) -> None:
    if world()[1] > 1:
        for parameter in model.parameters():
            dist.broadcast(parameter.data, 0)


def average(tensors: list[Tensor]) -> None:
    """Replace each tensor by its mean over the ranks."""
    if (size := world()[1]) > 1:
        for tensor in tensors:
            dist.all_reduce(tensor.div_(size))
