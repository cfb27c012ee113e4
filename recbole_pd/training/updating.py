"""Incremental training on new interactions. It needs no RecBole."""

from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from recbole_pd.causal.forecasts import widened
from recbole_pd.data.incremental_stages import append_rows
from recbole_pd.data.sampler import PopularitySampler, epoch_seed
from recbole_pd.data.tally import Tally
from recbole_pd.errors import InputError
from recbole_pd.models.losses import LOSSES, Loss, select_hardest_negatives
from recbole_pd.ranking.backbones import MF
from recbole_pd.ranking.fitted import Fitted
from recbole_pd.ranking.fold_in import compute_last_stage_mean, estimate_offsets
from recbole_pd.ranking.lookup import Lookup
from recbole_pd.ranking.taste import Taste
from recbole_pd.ranking.weights import Intervening
from recbole_pd.settings import Sampling, get_negative_counts
from recbole_pd.training import optimizers
from recbole_pd.training.optimizers import OptimizerArrays
from recbole_pd.training.subproblem import ITEM_BIAS, ITEM_TABLE, USER_TABLE, Subproblem, build_subproblem

EPOCH_COUNT, BATCH_SIZE, SHARED_NEGATIVES_BATCH_SIZE = 2, 512, 2048
LEARNING_RATE_FACTOR, REG_WEIGHT_FACTOR = 0.3, 2.0  # Relative to the settings of `fit`.
DENSE_STEP_COUNT = 8  # In an epoch, for a backbone whose every step costs the whole model.
MEAN_SAMPLE_SIZE = 4096
CPU = torch.device("cpu")


def check_updatable(fitted: Fitted, has_custom_training: bool) -> None:
    loss = getattr(fitted.taste.backbone.settings, "loss", None)
    error_conditions = {
        "was saved by release 0.1.0, which did not keep the rows": not len(fitted.tally.data.rows),
        "is not of the PD family": loss is None,
        "is of a class that overrides training, and `update` runs only the losses in LOSSES": has_custom_training,
    }
    for reason, applies in error_conditions.items():
        if applies:
            raise InputError(f"The model {reason}, so it cannot be updated. It needs a new `fit`, or else --history.")
    if loss not in LOSSES:
        raise InputError(f"The model's loss is {loss!r}, which is not in LOSSES. Import the module that adds it first.")


def trained_on_newer(fitted: Fitted, optimizer_arrays: OptimizerArrays) -> tuple[Fitted, OptimizerArrays]:
    """Return the model after training on its untrained interactions, and the optimizer's state."""
    if not fitted.tally.untrained_parts:
        return fitted, optimizer_arrays
    fitted = replace(fitted, taste=fitted.taste.without_new_items())
    assert fitted.timelines is not None
    new_rows, backbone = fitted.tally.get_untrained_rows(), fitted.taste.backbone
    data = append_rows(fitted.tally.data, new_rows, len(fitted.timelines.starts) - 1)
    problem = build_subproblem(data, len(new_rows), backbone, fitted.seed)

    parameters = dict(backbone.state_dict())
    if fitted.taste.item_bias is not None:
        parameters[ITEM_BIAS] = fitted.taste.item_bias
    initial_rows = _compute_initial_rows(fitted, parameters)
    local_parameters = problem.gather(parameters, initial_rows)
    if type(backbone).vectors is MF.vectors:  # The table holds the vectors themselves.
        is_new = problem.items >= len(parameters[ITEM_TABLE])
        offsets = estimate_offsets(fitted.taste, fitted.tally, fitted.timelines, fitted.is_probability)
        local_parameters[ITEM_TABLE][is_new] += offsets[problem.items[is_new] - len(parameters[ITEM_TABLE])]
    local_arrays = _train(fitted, problem, local_parameters, problem.gather(optimizer_arrays), len(data.rows))

    parameters = problem.scatter(local_parameters, parameters, initial_rows)
    item_bias = parameters.pop(ITEM_BIAS, None)
    taste = Taste(type(backbone).restored(data, backbone.settings, fitted.seed, parameters), item_bias)
    updated = replace(fitted, taste=taste, tally=Tally(data, networks=fitted.tally.networks))
    return updated, problem.scatter(local_arrays, optimizer_arrays)


def _compute_initial_rows(fitted: Fitted, parameters: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the initial value of a new row of each table: the mean of a sample of its rows.

    A new item must not start from the latest items, as it does without training. Each generation would then build on
    the last, and the vectors would grow without bound.
    """
    tables = {name: parameters[name][1:] for name in (USER_TABLE, ITEM_TABLE)}
    rows = {name: table[:: len(table) // MEAN_SAMPLE_SIZE + 1].mean(dim=0) for name, table in tables.items()}
    if ITEM_BIAS in parameters:
        rows[ITEM_BIAS] = compute_last_stage_mean(parameters[ITEM_BIAS], fitted.tally)
    return rows


@torch.enable_grad()
def _train(
    fitted: Fitted, problem: Subproblem, parameters: dict[str, Tensor], arrays: OptimizerArrays, first_epoch: int
) -> OptimizerArrays:
    """Train `parameters` in place, and return the optimizer's state. `first_epoch` seeds the random draws."""
    settings = fitted.taste.backbone.settings
    weights = {name: values for name, values in parameters.items() if name != ITEM_BIAS}
    backbone = type(fitted.taste.backbone).restored(problem.data, settings, fitted.seed, weights).train()
    loss = _build_loss(fitted, problem, parameters.get(ITEM_BIAS))
    model = nn.ModuleDict({"backbone": backbone, **loss.tables})
    optimizer = optimizers.adam(model, LEARNING_RATE_FACTOR * settings.learning_rate, backbone.sparse)
    optimizers.restore(optimizer, model, _select_trained_state(arrays))

    negative_count, candidate_count = get_negative_counts(settings.train_neg_sample_args)
    batch_size = SHARED_NEGATIVES_BATCH_SIZE if loss.negatives == "shared" else BATCH_SIZE
    sampler = PopularitySampler(
        problem.data,
        Sampling(**dict(settings.popularity_sampler)),
        batch_size if backbone.sparse else max(batch_size, int(problem.is_sampled.sum()) // DENSE_STEP_COUNT),
        negatives=negative_count * candidate_count * (loss.negatives == "own"),
        seed=fitted.seed,  # The backbone orders tied rows by the same seed.
        device=CPU,
        smoothing=settings.popularity_smoothing,
        share=loss.negatives == "shared",
        only=problem.is_sampled,
    )
    rng = torch.Generator().manual_seed(epoch_seed(fitted.seed, first_epoch))
    for batch in chain.from_iterable(map(sampler.epoch, range(first_epoch, first_epoch + EPOCH_COUNT))):
        batch = select_hardest_negatives(batch, backbone, candidate_count, rng)
        optimizer.zero_grad()
        size = max(len(batch), sampler.batch_size)  # An interaction in a short batch gets no extra weight.
        lookup = getattr(optimizer, "lookup", Lookup)(REG_WEIGHT_FACTOR * settings.reg_weight / size)
        losses = loss(batch, backbone, lookup, rng) * problem.user_weights[batch.users]
        (losses.sum() / size + lookup.penalty).backward()
        optimizer.step()
    return _select_trained_state(optimizers.arrays_of(optimizer, model))


def _select_trained_state(arrays: OptimizerArrays) -> OptimizerArrays:
    return {name: state for name, state in arrays.items() if name.startswith(("backbone.", ITEM_BIAS))}


def _build_loss(fitted: Fitted, problem: Subproblem, item_bias: Tensor | None) -> Loss:
    """Of the loss's own parameters, only `item_bias` trains: one batch says little about popularity's effect."""
    assert isinstance(start := fitted.weigh, Intervening)
    if len(start.corrections):
        start = replace(
            start, corrections=widened(np.array(start.corrections), problem.n_items)[problem.items].tolist()
        )
    loss = LOSSES[fitted.taste.backbone.settings.loss](problem.data, start, CPU)
    for name, table in loss.tables.items():
        if name == "item_bias" and item_bias is not None:
            table.weight.data = item_bias
        else:
            table.rate = 0
    return loss
