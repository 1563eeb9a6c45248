"""The symmetry taken out of snapshots, without any model of their dynamics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.analysis.checks import upheld
from symred.analysis.checks.symmetry import group_checks
from symred.arrays import as_numbers
from symred.data.normalisation import Normalisation
from symred.data.trajectories import Trajectories
from symred.errors import UserError
from symred.interfaces import Chart, SymmetryGroup
from symred.io.description import TIME, TRAJECTORY
from symred.io.labelled import is_pandas, is_xarray
from symred.io.objects import as_list, is_list
from symred.io.states import given_states
from symred.job import Job, torch_defaults
from symred.model.charting import require_consistent, split_along
from symred.model.normalising import normalisation_of
from symred.settings import Choice


@dataclass(frozen=True, repr=False)
class Reduction:
    """Snapshots as shift(element · pattern, phase). `symred.reduce` gives one.

    Each attribute has the form of the data: an array, a labelled object, or a list of them.

    Example:
        >>> reduced = symred.reduce(data, symmetry={"translate": ["x"]})  # doctest: +SKIP
        >>> again = reduced.restore(reduced.pattern)  # doctest: +SKIP
    """

    pattern: Any
    """The snapshots with the symmetry taken out, in the data's own shape, units and labels."""
    element: Any
    """For each snapshot, the number of an element of `chart.group`."""
    phase: Any
    """For each snapshot, the angle of each continuous symmetry along a last axis. 2π is one period,
    and the angles run on through time without jumping back."""
    chart: Chart
    """The fitted chart. `chart.group.names` names the elements."""
    _restorers: Sequence[Callable[[Any], Any]] = field(default=())

    @property
    def shift(self) -> Any:
        """`phase` in each axis's own length; on an open axis, the distance from its middle."""
        units = np.array(self.chart.symmetry.units[: len(self.chart.modes)])
        shifts = [phases * units for phases in as_list(self.phase)]
        return shifts if isinstance(self.phase, list) else shifts[0]

    def restore(self, pattern: Any = None) -> Any:
        """Put the symmetry back, which gives the snapshots again.

        Args:
            pattern: Other patterns of the same shape to put it back on, such as filtered ones.
        """
        others = [None] * len(self._restorers) if pattern is None else as_list(pattern)
        if len(others) != len(self._restorers):
            raise UserError(f"Give patterns for {len(self._restorers)} trajectories.")
        restored = [restore(own) for restore, own in zip(self._restorers, others, strict=True)]
        return restored if isinstance(self.pattern, list) else restored[0]

    def __repr__(self) -> str:
        return f"Reduction(elements={len(self.chart.group)}, phases={len(self.chart.modes)})"


@torch_defaults()
def fit_reduction(
    data: Any,
    axes: Sequence[str] | None,
    trajectories: Trajectories,
    symmetry: SymmetryGroup,
    choice: Choice,
    job: Job,
) -> Reduction:
    """Fit a chart to the `trajectories`, and split the user's `data`, which holds them, on it.

    `axes` names the axes of plain arrays.
    """
    upheld(group_checks(symmetry))
    normalisation = normalisation_of(trajectories, symmetry.finite, symmetry.actions)
    normalised = normalisation.of(trajectories, torch.float32)
    symmetry = symmetry.normalised(normalisation)
    require_consistent(chart := choice.component.fit(choice.settings, normalised, symmetry, job))
    exact = chart.to(torch.float64)
    parts = zip(
        *(_split(run, axes or (), exact, normalisation) for run in as_list(data)), strict=True
    )
    patterns, elements, phases, restorers = map(list, parts)
    if is_list(data):
        return Reduction(patterns, elements, phases, chart, restorers)
    return Reduction(patterns[0], elements[0], phases[0], chart, restorers)


def _split(
    run: Any, axes: Sequence[str], chart: Chart, normalisation: Normalisation
) -> tuple[Any, Any, Any, Callable[[Any], Any]]:
    layout = chart.symmetry.layout
    labelled = is_xarray(run) or is_pandas(run)
    leading = [] if labelled else [i for i, name in enumerate(axes) if name in (TIME, TRAJECTORY)]
    places = range(len(leading))

    def arranged(given: Any) -> NDArray[Any]:
        if labelled:
            return as_numbers(given_states(given, layout).array)
        array = np.moveaxis(as_numbers(given), leading, places)
        return array.reshape(*array.shape[: len(leading)], *layout.user_shape)

    def read(given: Any) -> tuple[Tensor, tuple[int, ...]]:
        return layout.read(arranged(given), normalisation.present)

    def write(normalised: Tensor, whole: bool = False) -> Any:
        array = layout.write(normalisation.undo(normalised).to(states), batch)
        if whole:  # The corners that a rotation leaves out come back as they were.
            given = arranged(run) if layout.complex else arranged(run).real
            array[np.isnan(array)] = given[np.isnan(array)]
        if labelled:
            return given_states(run, layout).label(array, None)
        return np.moveaxis(array.reshape(np.moveaxis(run, leading, places).shape), places, leading)

    run = run if labelled else as_numbers(run)
    states, batch = read(run)
    names = given_states(run, layout).batch_names if labelled else [axes[i] for i in leading]
    patterns, elements, phases = _along_time(chart, normalisation.apply(states), batch, names)
    # No shift keeps the highest mode of an even grid, so what it loses of that is kept aside.
    lost = normalisation.apply(states) - chart.join(patterns, elements, phases)

    def restore(other: Any) -> Any:
        if other is None:
            return write(chart.join(patterns, elements, phases) + lost, whole=True)
        if (own := read(other))[1] != batch:
            raise UserError(f"The patterns must have the batch axes {batch}, not {own[1]}.")
        return write(chart.join(normalisation.apply(own[0]), elements, phases))

    numbers = (
        elements.view(batch).numpy().copy(),
        phases.view(*batch, phases.shape[1]).numpy().copy(),
    )
    if is_xarray(run):
        numbers = _as_xarray(*numbers, run, names, chart)
    return write(patterns), *numbers, restore


def _along_time(
    chart: Chart, states: Tensor, batch: tuple[int, ...], names: Sequence[str]
) -> tuple[Tensor, Tensor, Tensor]:
    """`split` of a flat batch, with phases that are followed along the batch's axis of time."""
    data = Trajectories.of(chart.symmetry.layout, [states], 1.0)
    time = next((i for i, name in enumerate(names) if name.lower() in (TIME, "t")), -1)
    patterns, elements = torch.empty_like(states), torch.empty(len(states), dtype=torch.long)
    phases = states.new_empty(len(states), len(chart.modes))
    for run in torch.arange(len(states)).view(batch).movedim(time, -1).reshape(-1, batch[time]):
        before = None
        for rows in data.chunks(run):
            patterns[rows], elements[rows], before, _ = split_along(chart, data, rows, before)
            phases[rows] = before
    return patterns, elements, phases


def _as_xarray(
    elements: NDArray[Any], phases: NDArray[Any], like: Any, dims: Sequence[str], chart: Chart
) -> tuple[Any, Any]:
    import xarray

    coordinates = {name: c for name, c in like.coords.items() if set(c.dims) <= set(dims)}
    shifts = {"shift": list(chart.symmetry.shifts[: len(chart.modes)])}
    return (
        xarray.DataArray(elements, coordinates, dims, "element"),
        xarray.DataArray(phases, coordinates | shifts, [*dims, "shift"], "phase", {"units": "rad"}),
    )
