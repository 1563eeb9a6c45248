"""What the entries of a state mean."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from symred.arrays import as_numbers
from symred.data.points import Points
from symred.errors import UserError, unknown
from symred.numerics.fourier import wave
from symred.settings import Settings

FIELD_AXIS, DELAY_AXIS = "field", "delay"
EVEN_WITHIN = 0.01
"""Spacings that differ by less than this share are those of an even grid, rounded when saved."""


class Axis(Settings):
    """One axis of a state. The axis named "field" counts fields or variables.

    Example:
        >>> Axis(name="x", size=64, period=22.0).period
        22.0
    """

    name: str
    size: PositiveInt
    period: PositiveFloat | None = None
    """The length of a periodic axis, whose grid leaves out the end point."""
    repeats_end: bool = False
    """Whether the user's arrays have one more point on this axis, a copy of the first."""
    labels: tuple[str, ...] = ()
    """A name for each entry, on the field axis."""
    lag: PositiveFloat | None = None
    """On an axis of delays: how much earlier each entry is than the one before it."""
    sampled_every: PositiveFloat | None = None
    """On an axis of delays: the time between the snapshots that they were taken from."""
    coordinates: tuple[float, ...] = ()
    """The position of each point, a repeated end point included."""
    unit: str = ""
    """Of the coordinates."""
    alias: str = ""
    """What the user's data calls this axis, if not `name`."""
    points: Points | None = None
    """Where its entries lie, if it counts the points of a mesh or a cloud."""

    @property
    def user_size(self) -> int:
        """The entries along it in the user's arrays."""
        return len(self.points.own) if self.points else self.size + self.repeats_end

    def as_given(self) -> Axis:
        """The axis of the user's arrays: with a repeated end point, and without mirror images."""
        points = self.points and self.points.own
        return self.model_copy(
            update={"size": self.user_size, "repeats_end": False, "points": points}
        )

    @property
    def spacing(self) -> float | None:
        """From one point to the next, with its sign; 1 without coordinates, and None if uneven."""
        if len(steps := np.diff(self.coordinates)):
            return float(steps.mean()) if np.ptp(steps) <= EVEN_WITHIN * abs(steps).max() else None
        return None if self.points else (self.period or self.size) / self.size

    @property
    def positions(self) -> NDArray[Any]:
        """Of the points: their coordinates, or else even steps from zero."""
        return np.array(self.coordinates[: self.size] or np.arange(self.size) * (self.spacing or 1))

    @property
    def middle(self) -> float:
        """The position that a mirror keeps: on a periodic axis, half a period from the start."""
        first, last = self.positions[[0, -1]]
        return float(first + last + (self.spacing or 0) * bool(self.period)) / 2

    @property
    def weights(self) -> NDArray[Any] | None:
        """The trapezoidal rule's, times the cosine of a latitude; None if all are equal."""
        if self.points:
            return self.points.weights.numpy()
        positions = np.array(self.coordinates)
        steps = np.diff(positions)
        if self.period or len(steps) < 2 or not ((steps > 0).all() or (steps < 0).all()):
            return None
        even = self.spacing is not None
        widths = np.ones_like(positions) if even else np.convolve(abs(steps), [0.5, 0.5])
        if re.fullmatch(r"degrees?[ _]?n(orth)?", self.unit, re.IGNORECASE):
            return np.asarray(widths * np.cos(np.radians(positions)).clip(0))
        return None if even else widths


class Layout(Settings):
    """The axes of a state. At `order` 2 a leading axis of two holds value, then rate.

    Example:
        >>> fields = Axis(name="field", size=2, labels=("u", "v"))
        >>> Layout(axes=[fields, Axis(name="x", size=64, period=22.0)]).shape
        (2, 64)
    """

    axes: tuple[Axis, ...]
    order: Literal[1, 2] = 1
    name: str = "state"
    complex: bool = False
    """Inside symred, a complex state has a last axis of two: its real and imaginary part."""
    units: tuple[str, ...] = ()
    """Of each field, with "" where it is not known."""
    time_unit: str = ""
    """Of the time step, if it is known."""
    parameters: tuple[str, ...] = ()
    """The names of the constants that differ from run to run."""
    inputs: tuple[str, ...] = ()
    """The names of the forcings that vary in time."""
    past: int = 0
    """If not 0, the fields are one output and then each input: now, and so many samples back."""

    @property
    def controls(self) -> tuple[str, ...]:
        """The names of the parameters, then of the inputs. They are no part of a state."""
        return self.parameters + self.inputs

    @property
    def field_shape(self) -> tuple[int, ...]:
        """The shape of a state without its rate."""
        return tuple(axis.size for axis in self.axes) + (2,) * self.complex

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a state inside symred."""
        return self.field_shape if self.order == 1 else (self.order, *self.field_shape)

    @property
    def user_shape(self) -> tuple[int, ...]:
        """The shape of a state in the user's arrays."""
        return (2,) * (self.order - 1) + tuple(axis.user_size for axis in self.axes)

    @property
    def size(self) -> int:
        """The real numbers in a state."""
        return math.prod(self.shape)

    @property
    def names(self) -> list[str]:
        """The name of each axis of `user_shape`."""
        return ["order"] * (self.order - 1) + [axis.name for axis in self.axes]

    def dim(self, name: str) -> int:
        """The position of an axis, counted from the end so that it holds for any batch."""
        names = [axis.name for axis in self.axes]
        if name not in names:
            raise unknown("axis", name, names)
        return names.index(name) - len(names) - self.complex

    def axis(self, name: str) -> Axis:
        """The axis of this name."""
        return self.axes[self.dim(name) + self.complex]

    @property
    def field_count(self) -> int:
        """How many fields or variables there are. A state without a field axis is one field."""
        return self.axis(FIELD_AXIS).size if FIELD_AXIS in self.names else 1

    @property
    def field_labels(self) -> tuple[str, ...]:
        """The names that the user gave to the entries of the field axis, if any."""
        return self.axis(FIELD_AXIS).labels if FIELD_AXIS in self.names else ()

    @property
    def field_symbols(self) -> list[str]:
        """For formulas: the user's names; or else u, v, w for fields, and z1, z2 for variables."""
        count, own = self.field_count, self.field_labels
        if FIELD_AXIS not in self.names and self.name != "state":
            own = (self.name,)
        if own:
            return [name.rpartition("/")[2] for name in own]
        if self.spatial and count <= 3:
            return list("uvw"[:count])
        return [f"{'u' if self.spatial else 'z'}{index + 1}" for index in range(count)]

    @property
    def spatial(self) -> list[Axis]:
        """The axes that count points, and not fields or delays."""
        return [a for a in self.axes if a.name != FIELD_AXIS and a.size > 1 and not a.lag]

    @property
    def points(self) -> Points | None:
        """The points of a mesh or a cloud, if an axis counts such."""
        return next((axis.points for axis in self.axes if axis.points), None)

    @property
    def weights(self) -> Tensor:
        """The quadrature weight of each entry of a field, from the coordinates of its axes."""
        weights = torch.ones(self.field_shape, dtype=torch.float64)
        for axis in self.axes:
            if (own := axis.weights) is not None:
                weights = weights * torch.from_numpy(own).view(
                    -1, *[1] * (-1 - self.dim(axis.name))
                )
        return weights

    def on(self, points: Points) -> Layout:
        """The layout with other points in place of its own."""
        changes = {"size": len(points), "points": points}
        axes = tuple(axis.model_copy(update=changes) if axis.points else axis for axis in self.axes)
        return self.model_copy(update={"axes": axes})

    def as_measured(self) -> Layout:
        """Of the output alone, if the state holds `past` samples too; and else the same."""
        if not self.past:
            return self
        field = Axis(name=FIELD_AXIS, size=1, labels=self.axes[0].labels[:1])
        units = self.units[:1] if any(self.units) else ()
        return self.model_copy(update={"axes": (field,), "units": units, "past": 0})

    def resized(self, points: Mapping[str, int], periods: Mapping[str, float]) -> Layout:
        """The layout of another grid: other numbers of points, or lengths, along periodic axes."""
        for name in (*points, *periods):
            if not self.axis(name).period:
                raise UserError(f"'{name}' is not periodic, so its grid cannot be changed.")

        def changed(axis: Axis) -> Axis:
            size, period = points.get(axis.name, axis.size), periods.get(axis.name, axis.period)
            own = Axis.parse(dict(axis) | {"size": size, "period": period})
            if own == axis or not axis.coordinates:
                return own
            first, second = axis.coordinates[:2]
            spacing = math.copysign((period or 0) / size, second - first)
            positions = tuple(first + spacing * j for j in range(size + axis.repeats_end))
            return own.model_copy(update={"coordinates": positions})

        return self.model_copy(update={"axes": tuple(map(changed, self.axes))})

    def wave(self, mode: Mapping[str, int]) -> Tensor:
        """Weights over a field that give the Fourier coefficient with these indices by axis."""
        indices = [mode.get(axis.name, 0) for axis in self.axes] + [0] * self.complex
        return wave(self.field_shape, indices)

    def values(self, states: Tensor) -> Tensor:
        """A batch of states without their rates."""
        return states if self.order == 1 else states[:, 0]

    def by_field(self, entries: Tensor) -> Tensor:
        """The mean over each field, in a shape that broadcasts."""
        dims = [self.dim(axis.name) for axis in self.axes if axis.name != FIELD_AXIS]
        dims += [-1] * self.complex
        return entries.mean(dims, keepdim=True) if dims else entries

    def entries_by_field(self) -> Tensor:
        """(field, entry): places in a flat state. At order 2, each field's rate is one more."""
        places = torch.arange(self.size).view(self.order, *self.field_shape)
        if FIELD_AXIS not in self.names:
            return places.flatten(1)
        return places.movedim(self.dim(FIELD_AXIS), 1).reshape(self.order * self.field_count, -1)

    def read(self, states: Any, present: Tensor | None = None) -> tuple[Tensor, tuple[int, ...]]:
        """A user's states, checked, as one flat batch; and the batch axes that they had.

        Where `present` is false, any value or none will do.
        """
        array = as_numbers(states)
        shape = self.user_shape
        array = array[None] if not array.ndim and shape == (1,) else array
        batch = array.shape[: max(0, array.ndim - len(shape))]
        if array.shape[len(batch) :] != shape:
            raise UserError(
                f"Expected a state of shape {shape}, indexed [{', '.join(self.names)}], "
                f"or a batch of them, but got shape {array.shape}."
            )
        if array.size == 0:
            raise UserError(f"The batch of shape {array.shape} holds no state.")
        if present is not None:
            needed = self.write(present.expand(self.shape).double(), ()) != 0
            array = np.where(needed, array, 0)
        require_values(array, "The states")
        if array.dtype.kind == "c" and not self.complex:
            if not is_real(array):
                raise UserError("The states are complex, and this system's are real.")
            array = array.real
        single = array.dtype.kind in "fc" and array.real.dtype.itemsize <= 4
        return self.tensor(array.copy(), np.float32 if single else np.float64), batch

    def tensor(self, states: NDArray[Any], precision: DTypeLike | None = None) -> Tensor:
        """States known to be well formed, as one flat batch."""
        index: Any = (..., *(slice(axis.size) for axis in self.axes))
        inside = states[index]
        parts = np.stack([inside.real, inside.imag], -1) if self.complex else inside.real
        values = torch.from_numpy(np.ascontiguousarray(parts, precision))
        return self._with_images(values).reshape(-1, *self.shape)

    def write(self, states: Tensor, batch: tuple[int, ...]) -> NDArray[Any]:
        """Undo `read`."""
        states = self.with_ends(states.reshape(*batch, *self.shape).cpu())
        return (torch.view_as_complex(states.contiguous()) if self.complex else states).numpy()

    def with_ends(self, states: Tensor) -> Tensor:
        """The states with each end point that the user's grid repeats, and no mirror images."""
        if points := self.points:
            states = states.narrow(self.dim(points.axis), 0, len(points.own))
        for dim in (self.dim(axis.name) for axis in self.axes if axis.repeats_end):
            states = torch.cat([states, states.narrow(dim, 0, 1)], dim)
        return states

    def without_ends(self, states: Tensor) -> Tensor:
        """Undo `with_ends`."""
        for axis in self.axes:
            states = states.narrow(self.dim(axis.name), 0, axis.user_size - axis.repeats_end)
        return self._with_images(states)

    def _with_images(self, states: Tensor) -> Tensor:
        points = self.points
        return points.with_images(states, self.dim(points.axis)) if points else states


def delayed(series: NDArray[Any], delays: int, lag: int) -> NDArray[Any]:
    """(time, ...) → (time, delay, ...): each snapshot with enough of a past, then that past."""
    span = (delays - 1) * lag
    return np.stack(
        [series[span - back : len(series) - back] for back in range(0, span + 1, lag)], 1
    )


def is_real(array: NDArray[Any]) -> bool:
    """Whether the imaginary part is only numerical noise, as an inverse FFT leaves it."""
    values = array[np.isfinite(array)]
    if not values.size:
        return True
    noise = 1e-5 if values.real.itemsize <= 4 else 1e-8
    rounding = 100 * np.spacing(abs(values.real).max())
    return bool(abs(values.imag).max() <= noise * np.ptp(values.real) + rounding)


def require_values(
    array: NDArray[Any], what: str, present: NDArray[Any] | None = None, first: int = 0
) -> None:
    """Refuse an array unless it is finite exactly where it is `present`: by default everywhere.

    `first` is the index of the array's first row in the whole of which it is a part.
    """
    bad = np.isfinite(array) != (True if present is None else present)
    if not bad.any():
        return
    index = tuple(int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
    value, place = array[index], (index[0] + first, *index[1:]) if index else index
    if np.isinf(value):
        raise UserError(f"{what} hold an infinite value at index {place}.")
    found = "a missing value or NaN" if np.isnan(value) else "a value that others lack"
    raise UserError(
        f"{what} hold {found} at index {place}. Only points that are missing in every snapshot "
        "can be left out: fill the gap, or split the data there."
    )


def require_count(value: Any, name: str) -> int:
    """The argument `name` as an int, unless it is negative or no whole number."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
        raise UserError(f"`{name}` must be a whole number, zero or more, not {value!r}.")
    return int(value)
