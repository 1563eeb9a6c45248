"""What the entries of a state mean."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from symred.errors import UserError, unknown
from symred.numerics.fourier import wave
from symred.settings import Settings

FIELD_AXIS, DELAY_AXIS = "field", "delay"


class Axis(Settings):
    """One axis of a state. The axis named "field" counts fields or variables."""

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


class Layout(Settings):
    """The axes of a state. At `order` 2 a leading axis of two holds value, then rate."""

    axes: tuple[Axis, ...]
    order: Literal[1, 2] = 1
    name: str = "state"
    complex: bool = False
    """Inside symred, a complex state has a last axis of two: its real and imaginary part."""

    @property
    def field_shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes) + (2,) * self.complex

    @property
    def shape(self) -> tuple[int, ...]:
        return self.field_shape if self.order == 1 else (self.order, *self.field_shape)

    @property
    def user_shape(self) -> tuple[int, ...]:
        return (2,) * (self.order - 1) + tuple(axis.size + axis.repeats_end for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def names(self) -> list[str]:
        return ["order"] * (self.order - 1) + [axis.name for axis in self.axes]

    def dim(self, name: str) -> int:
        """The position of an axis, counted from the end so that it holds for any batch."""
        names = [axis.name for axis in self.axes]
        if name not in names:
            raise unknown("axis", name, names)
        return names.index(name) - len(names) - self.complex

    def axis(self, name: str) -> Axis:
        return self.axes[self.dim(name) + self.complex]

    @property
    def spatial(self) -> list[Axis]:
        return [a for a in self.axes if a.name != FIELD_AXIS and a.size > 1 and not a.lag]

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
        return places.movedim(self.dim(FIELD_AXIS), 1).reshape(
            self.order * self.axis(FIELD_AXIS).size, -1
        )

    def read(self, states: Any) -> tuple[Tensor, tuple[int, ...]]:
        """A user's states, checked, as one flat batch; and the batch axes that they had."""
        array = as_numbers(states)
        shape = self.user_shape
        batch = array.shape[: max(0, array.ndim - len(shape))]
        if array.shape[len(batch) :] != shape:
            raise UserError(
                f"Expected a state of shape {shape}, indexed [{', '.join(self.names)}], "
                f"or a batch of them, but got shape {array.shape}."
            )
        if array.size == 0:
            raise UserError(f"The batch of shape {array.shape} holds no state.")
        require_finite(array, "The states")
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
        return torch.from_numpy(np.ascontiguousarray(parts, precision)).reshape(-1, *self.shape)

    def write(self, states: Tensor, batch: tuple[int, ...]) -> NDArray[Any]:
        """Undo `read`."""
        states = states.reshape(*batch, *self.shape).cpu()
        for dim in (self.dim(axis.name) for axis in self.axes if axis.repeats_end):
            states = torch.cat([states, states.narrow(dim, 0, 1)], dim)
        return (torch.view_as_complex(states.contiguous()) if self.complex else states).numpy()


def delayed(series: NDArray[Any], delays: int, lag: int) -> NDArray[Any]:
    """(time, ...) → (time, delay, ...): each snapshot with enough of a past, then that past."""
    span = (delays - 1) * lag
    return np.stack(
        [series[span - back : len(series) - back] for back in range(0, span + 1, lag)], 1
    )


def is_real(array: NDArray[Any]) -> bool:
    """Whether the imaginary part is only numerical noise, as an inverse FFT leaves it."""
    noise = 1e-5 if array.real.dtype.itemsize <= 4 else 1e-8
    return bool(abs(array.imag).max() <= noise * abs(array.real).max())


def require_finite(array: NDArray[Any], what: str, first: int = 0) -> None:
    """`first` is the index of the array's first row in the whole of which it is a part."""
    bad = ~np.isfinite(array)
    if bad.any():
        index = tuple(int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        kind = "NaN" if np.isnan(array[index]) else "an infinite value"
        index = (index[0] + first, *index[1:]) if index else index
        raise UserError(f"{what} hold {kind} at index {index}.")


def require_count(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
        raise UserError(f"`{name}` must be a whole number, zero or more, not {value!r}.")
    return int(value)


def as_numbers(states: Any) -> NDArray[Any]:
    try:
        array = np.asarray(states)
    except ValueError:
        raise UserError("The states differ in shape: give one rectangular array.") from None
    if array.dtype.kind not in "iufc":
        raise UserError(f"The states must be numbers, not {array.dtype}.")
    return array
