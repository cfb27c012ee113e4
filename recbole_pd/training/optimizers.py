"""Making Adam for a model, and keeping its state in a model folder."""

from typing import Any

import torch
from torch import Tensor, nn

from recbole_pd.ranking.lookup import tables_of

type OptimizerArrays = dict[str, Tensor]
"""An optimiser's state, under the names of the parameters that it belongs to."""


def groups_of(model: nn.Module) -> list[dict[str, Any]]:
    """A group for each parameter, tables first. Its `rate` scales the learning rate."""
    rates: dict[Tensor, float] = {table.weight: table.rate for table in tables_of(model)}
    rates |= {parameter: 1.0 for parameter in model.parameters() if parameter not in rates}
    return [{"params": [parameter], "rate": rate} for parameter, rate in rates.items()]


def adam(model: nn.Module, learning_rate: float, may_be_lazy: bool, weight_decay: float = 0.0) -> Any:
    """The fast path's, if it may be and all parameters are tables, or else torch's."""
    groups = groups_of(model)
    if not groups or (may_be_lazy and len(groups) == len(tables_of(model))):
        from recbole_pd.training.fast.lazy_adam import LazyAdam

        return LazyAdam(model, learning_rate)
    groups = [group | {"lr": learning_rate * group["rate"]} for group in groups]
    return torch.optim.Adam(groups, learning_rate, weight_decay=weight_decay, fused=True)


def arrays_of(optimizer: Any, model: nn.Module) -> OptimizerArrays:
    return {
        f"{name}.{key}": torch.as_tensor(value).cpu()
        for name, parameter in model.named_parameters()
        for key, value in optimizer.state.get(parameter, {}).items()
    }


def restore(optimizer: Any, model: nn.Module, arrays: OptimizerArrays) -> None:
    """Load `arrays`, which training then modifies. The state of another kind of optimiser is ignored."""
    is_lazy = not isinstance(optimizer, torch.optim.Adam)
    for name, parameter in model.named_parameters():
        keys = ("step", "moments") if is_lazy else ("step", "exp_avg", "exp_avg_sq")
        if all(f"{name}.{key}" in arrays for key in keys):
            state = {key: arrays[f"{name}.{key}"] for key in keys}
            for key in ("step",) if parameter.dim() else keys:  # A scalar is stored with shape [1].
                state[key] = state[key].reshape(())
            if is_lazy:
                optimizer.go_on_from(parameter, state)
            else:
                optimizer.state[parameter] = state
