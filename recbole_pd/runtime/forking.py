"""Keeping a forked child alive. It inherits the parent's thread pools without their threads, so it must use none."""

import os

import torch

_forked = False


def in_forked_child() -> bool:
    return _forked


def _use_one_thread() -> None:
    global _forked
    _forked = True
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_use_one_thread)
