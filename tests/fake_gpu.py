"""A stand-in for a GPU. Everything runs on the CPU, but tensors "on the device" are held to CUDA's rules."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
GETTERS = {"device": lambda on: CUDA if on else CPU, "is_cuda": bool, "is_cpu": lambda on: not on}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"}


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_device = torch.device(device).type == "cuda"

    @property
    def device(self):
        return CUDA if self.on_device else CPU


def _holder(tensor):
    """Views share a storage, and so a device. A sparse tensor has none."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _on_device(value):
    return getattr(_holder(value) if isinstance(value, Tensor) else value, "on_device", False)


def _tensors(value):
    if isinstance(value, Tensor):
        return [value]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [tensor for each in inner for tensor in _tensors(each)]


def _put_on_device(value):
    for tensor in _tensors(value):
        _holder(tensor).on_device = True
    return value


def _is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cpu", "cuda")))


class FakeGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = dict(options or {}), function.__name__
        given = _tensors([arguments, options])
        if name == "__get__" and (getter := GETTERS.get(function.__self__.__name__)):
            return getter(_on_device(given[0]))
        if name in ("numpy", "__array__") and _on_device(given[0]):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in MAY_MIX:
            return function(*arguments, **options)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(function, name, *arguments, **options)

        # As on CUDA, a lone number may stay on the CPU, and so may the index into a tensor on the device.
        is_indexing = name in ("__getitem__", "__setitem__") and _on_device(given[0])
        operands = _tensors([arguments[0], arguments[2:]]) if is_indexing else given
        operands = operands[:1] if name in ("view_as", "expand_as") else operands  # The second gives only a shape.
        on_device = any(map(_on_device, operands))
        if on_device and not all(_on_device(tensor) or not tensor.dim() for tensor in operands):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if options.get("device") is not None:
            on_device, options["device"] = torch.device(options["device"]).type == "cuda", CPU
        if (generator := options.get("generator")) is not None and _on_device(generator) != on_device:
            raise RuntimeError(f"Expected another device type for generator, in {name}")
        result = function(*arguments, **options)
        if name in ("as_tensor", "tensor") and on_device:
            result = result.clone()
        return _put_on_device(result) if on_device else result

    def _move(self, function, name, tensor, *arguments, **options):
        places = [name, *arguments, options.get("device")]
        targets = [
            _on_device(place) if isinstance(place, Tensor) else torch.device(place).type == "cuda"
            for place in places
            if isinstance(place, Tensor) or _is_device(place)
        ]
        on_device = targets[0] if targets else _on_device(tensor)
        result = tensor
        if name in ("to", "type_as"):
            options = {key: CPU if _is_device(value) else value for key, value in options.items()}
            result = function(tensor, *(CPU if _is_device(value) else value for value in arguments), **options)
        result = result.clone() if on_device != _on_device(tensor) else result
        return _put_on_device(result) if on_device else result


def fake_gpu(patch):
    """Make torch see a GPU, and return the mode to run under."""
    real_load = torch.load

    def load(path, map_location=None, **options):
        loaded = real_load(path, map_location="cpu", **options)
        return _put_on_device(loaded) if torch.device(map_location or "cpu").type == "cuda" else loaded

    patch.setattr(torch, "Generator", Generator)
    patch.setattr(torch, "load", load)
    patch.setattr(torch.cuda, "is_available", lambda: True)
    patch.setattr(torch.optim.Optimizer, "_accelerator_graph_capture_health_check", lambda optimizer: None)
    return FakeGpu()
