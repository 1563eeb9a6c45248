"""What the entries of a user's snapshots mean: their axes, units and missing points."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.data.layout import FIELD_AXIS, Axis, Layout, is_real
from symred.data.trajectories import CHUNK_VALUES, spread
from symred.errors import UserError
from symred.io.description import ORDER, Description
from symred.io.grids import repeats_end
from symred.io.picking import Picked
from symred.io.series import Series

SAMPLE = 32
"""Snapshots to look at. A repeated end point shows in any one that is not flat."""


def layout_of(
    every: Sequence[Series], picked: Picked, said: Description, time_unit: str, notes: list[str]
) -> Layout:
    """The layout of series that were read from the `picked` arrays. Guesses join the `notes`."""
    first = every[0]
    if dict(zip(first.names, first.shape, strict=True)).get(ORDER, 2) != 2:
        raise UserError('The axis "order" must hold two entries: value, then rate.')
    picks = spread(first.length, min(SAMPLE, 1 + 16 * CHUNK_VALUES // math.prod(first.shape)))
    sample = np.concatenate([first.read(index, index + 1, False) for index in picks.tolist()])
    axes = [
        _closed(_labelled(axis, said.fields), said.periodic.get(axis.name), sample, dim, notes)
        for dim, axis in enumerate(first.axes, 1)
        if axis.name != ORDER
    ]
    axes = axes or [Axis(name=FIELD_AXIS, size=1, labels=tuple(said.fields or ())[:1])]
    fields = next((axis.size for axis in axes if axis.name == FIELD_AXIS), 1)
    labels = {label for axis in axes if axis.name == FIELD_AXIS for label in axis.labels}
    if both := labels & {*said.parameter_names, *said.input_names}:
        raise UserError(
            f"'{both.pop()}' names a variable of the state, and a parameter or an input."
        )
    units = [said.units] if isinstance(said.units, str) else said.units or first.units
    if said.units and len(units) not in (1, fields):
        raise UserError(f"`units` must give one unit, or one for each of {fields} field(s).")
    units = units if len(units) == fields else list(units[:1]) * fields

    is_complex = sample.dtype.kind == "c"
    if is_complex and all(is_real(block) for series in every for block in series.blocks()):
        notes.append("The imaginary part is only numerical noise, and is dropped.")
        is_complex = False
    alone = len(picked.fields) == 1 and not picked.is_table
    return Layout(
        axes=tuple(axes),
        order=2 if said.order == 2 else 1,
        name=picked.names[0] if alone and (said.variable or picked.fields[0].dims) else "state",
        complex=is_complex,
        units=tuple(units) if any(units) else (),
        time_unit=time_unit,
        parameters=said.parameter_names,
        inputs=said.input_names,
    )


def masked(every: list[Series], notes: list[str]) -> list[Series]:
    """With the points that the first snapshot lacks, which all the others must lack too."""
    first = every[0]
    present = ~np.isnan(first.read(0, 1, False)[0])
    if present.all():
        return every
    if first.length > 1:  # A gap in the first snapshot alone is no mask.
        present |= ~np.isnan(first.read(first.length - 1, first.length, False)[0])
    if not present.any():
        raise UserError(f"{first.source}: the first and the last snapshot hold no value.")
    notes.append(
        f"{(~present).sum():,} of a snapshot's {present.size:,} values are always missing. "
        "They are left out of the model, and are NaN in its results."
    )
    return [replace(series, present=present) for series in every]


def _labelled(axis: Axis, fields: list[str] | None) -> Axis:
    if axis.name != FIELD_AXIS or not fields:
        return axis
    if len(set(fields)) != axis.size:
        raise UserError(f"`fields` must give {axis.size} different name(s), one for each field.")
    if sorted(fields) == sorted(axis.labels) and tuple(fields) != axis.labels:
        raise UserError(f"`fields` is {fields}, but the data calls them {list(axis.labels)}.")
    return axis.model_copy(update={"labels": tuple(fields)})


def _closed(
    axis: Axis, period: float | None, sample: NDArray[Any], dim: int, notes: list[str]
) -> Axis:
    """The axis with its period, if it has one, and without an end point that repeats the first."""
    if not period:
        return axis
    if repeated := repeats_end(sample, dim):
        notes.append(
            f"The last point along {axis.name} repeats the first, and is not counted twice."
        )
    return axis.model_copy(
        update={"size": axis.size - repeated, "period": period, "repeats_end": repeated}
    )
