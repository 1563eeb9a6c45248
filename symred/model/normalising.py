"""Fitting the normalisation: an offset that the symmetry keeps, the fields' sizes, and weights."""

import re
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.data.normalisation import Normalisation
from symred.data.trajectories import Trajectories, chunk_length, sample_length, spread
from symred.errors import UserError
from symred.symmetry.actions import ContinuousAction
from symred.symmetry.finite_group import FiniteGroup

SAMPLE = 2048
"""Snapshots for the mean and the sizes. Any values near those would serve as well."""
LEAST_WEIGHT = 1e-6
"""Of the mean weight. A point of no weight, as on an axis of rotation, must still be restored."""
SYMMETRIC_WITHIN = 0.01
"""Weights from coordinates that were printed to four digits differ by about this share."""
MANY_FIELDS = 12
"""More fields than this, named alike or not at all, are samples of one quantity."""
DWARFED = 30
"""A field this much smaller than the largest, and without any memory, is left-over rounding."""


def normalisation_of(
    data: Trajectories,
    group: FiniteGroup | None = None,
    actions: Sequence[ContinuousAction] = (),
    scales: Sequence[float] | None = None,
) -> Normalisation:
    """Fit to the data and its images. `scales` fix the fields' sizes relative to each other."""
    layout, starts = data.layout, data.runs.starts(1)
    group = group or FiniteGroup({}, torch.ones(1, *layout.shape, dtype=torch.float64))
    count = max(min(32, sample_length(layout)), min(SAMPLE, 4 * chunk_length(layout) // len(group)))
    starts = starts[spread(len(starts), count)]
    sample = data.read(starts)
    present = ~layout.values(sample).isnan().all(0)
    states, later = (x.double().nan_to_num() for x in (sample, data.read(starts + 1)))
    for action in actions:
        present = action.covered(layout.values(states), present)
    actions = [replace(action, present=present) for action in actions]
    weights = _weights(data, present, group, actions)
    offset = _offset(states, layout, group, actions)

    def mean_squares(differences: Tensor) -> Tensor:
        pieces = differences.split(4 * chunk_length(layout))
        images = (group.act_linearly(g, piece) for g in range(len(group)) for piece in pieces)
        squares = sum(layout.values(image).square().sum(0) / len(differences) for image in images)
        counted = layout.by_field(weights * present).clamp(min=LEAST_WEIGHT)
        means = layout.by_field(weights * present * squares / len(group)) / counted
        for action in actions:
            means = action.pooled(means)
        return means

    variances, levels = mean_squares(states - offset), mean_squares(states)
    constant = variances <= (2 * torch.finfo(sample.dtype).eps) ** 2 * levels
    forgetful = mean_squares(later - states) > variances
    rounding = forgetful & (DWARFED**2 * variances < variances.where(~forgetful, 0).max())
    variances = variances.where(~rounding, variances.max()).where(~constant, 0)
    sizes = _sizes(variances.flatten(), levels.flatten(), layout, scales)
    # Rounded, so that fields that the symmetry exchanges have exactly one size.
    mantissas, exponents = torch.frexp(sizes)
    sizes = mantissas.float().double() * 2 ** exponents.double()
    return Normalisation(
        offset=offset,
        sizes=sizes.view(variances.shape),
        weights=weights,
        present=None if present.all() else present,
    )


def _offset(
    states: Tensor, layout: Layout, group: FiniteGroup, actions: Sequence[ContinuousAction]
) -> Tensor:
    """The mean over the data and over the whole symmetry."""
    mean = states[:1] + (states - states[:1]).mean(0, keepdim=True)
    if layout.order == 2:
        mean[:, 1] = 0
    for action in actions:
        mean = action.mean(mean)
    return _symmetric_mean(group.images(mean.contiguous())[0])


def _symmetric_mean(images: Tensor) -> Tensor:
    """Summed in an order that no permutation or change of sign alters, to be kept exactly."""
    ordered = images.sort(0).values
    return torch.as_tensor(sum(ordered + ordered.flip(0))) / (2 * len(images))


def _weights(
    data: Trajectories, present: Tensor, group: FiniteGroup, actions: Sequence[ContinuousAction]
) -> Tensor:
    layout = data.layout
    weights = (layout.weights if data.weights is None else data.weights).double()
    weights = weights.expand(layout.field_shape).where(present, 0)
    if not ((weights >= 0).all() and 0 < weights.sum() < torch.inf):
        raise UserError("The weights must be finite and not negative, and some must be positive.")
    weights = (weights / weights[present].mean()).clamp(min=LEAST_WEIGHT).where(present, 0)
    whole = weights.expand(1, *layout.shape).contiguous()
    moved = {a.label: whole.roll(1, dim) for a in actions for dim in a.dims}
    images = {group.names[g]: group.permuted(g, whole) for g in range(len(group))}
    for name, image in (moved | images).items():
        if not torch.allclose(image, whole, SYMMETRIC_WITHIN, 0):
            what = "missing points" if ((image > 0) != present).any() else "weights of the points"
            raise UserError(f"The {what} are not symmetric under {name}, so that is no symmetry.")
    for dim in (dim for action in actions for dim in action.dims):
        whole = whole.mean(dim, keepdim=True).expand_as(whole).contiguous()
    images = {name: group.permuted(g, whole) for g, name in enumerate(group.names)}
    return layout.values(_symmetric_mean(torch.cat(list(images.values())))[None])[0].where(
        present, 1
    )


def _sizes(
    variances: Tensor, levels: Tensor, layout: Layout, scales: Sequence[float] | None
) -> Tensor:
    """One size for all the fields of one quantity. A constant one is measured by its level."""
    if scales is not None and len(scales) != len(variances):
        raise UserError(f"data.scales must hold one number for each of {len(variances)} field(s).")
    relative = torch.tensor(scales or [1.0] * len(variances), dtype=torch.float64)
    quantities = [0] * len(variances) if scales else quantities_of(layout)
    sizes = torch.ones_like(variances)
    for quantity in set(quantities):
        own = torch.tensor([other == quantity for other in quantities])
        squares = ((part[own] / relative[own] ** 2).mean() for part in (variances, levels))
        sizes[own] = relative[own] * next((square.sqrt() for square in squares if square > 0), 1)
    return sizes


def quantities_of(layout: Layout) -> list[int]:
    """For each field, the first that is known to be in the same unit."""
    count, labels, units = layout.field_count, layout.field_labels, layout.units
    stems = {re.sub(r"[-+\d.]", "", label) for label in labels}
    if not units and count > MANY_FIELDS and len(stems) <= 1:
        return [0] * count
    if layout.points and not units:  # A mesh has no units, but it knows its vectors.
        units = tuple(re.sub(r"_[xyz]$", "", label) for label in labels)
    return [units.index(units[i]) if units and units[i] else i for i in range(count)]
