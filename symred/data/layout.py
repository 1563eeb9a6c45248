"""What the entries of a state mean."""

import math
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from symred.errors import UserError, unknown
from symred.settings import Settings

FIELD_AXIS = "field"


class Axis(Settings):
    """One axis of a state. The axis named "field" counts fields or variables."""

    name: str
    size: PositiveInt
    period: PositiveFloat | None = None
    """The length of a periodic axis, whose grid leaves out the end point."""
    labels: tuple[str, ...] = ()
    """A name for each entry, on the field axis."""


class Layout(Settings):
    """The axes of a state. At `order` 2 a leading axis of two holds value, then rate."""

    axes: tuple[Axis, ...]
    order: Literal[1, 2] = 1
    name: str = "state"

    @property
    def field_shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.field_shape if self.order == 1 else (self.order, *self.field_shape)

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
        return names.index(name) - len(names)

    def axis(self, name: str) -> Axis:
        return self.axes[self.dim(name)]

    def values(self, states: Tensor) -> Tensor:
        """A batch of states without their rates."""
        return states if self.order == 1 else states[:, 0]

    def read(self, states: Any) -> tuple[Tensor, tuple[int, ...]]:
        """A user's states, checked, as one flat batch; and the batch axes that they had."""
        array = _numbers(states)
        batch = array.shape[: max(0, array.ndim - len(self.shape))]
        if array.shape[len(batch) :] != self.shape:
            raise UserError(
                f"Expected a state of shape {self.shape}, indexed [{', '.join(self.names)}], "
                f"or a batch of them, but got shape {array.shape}."
            )
        if array.size == 0:
            raise UserError(f"The batch of shape {array.shape} holds no state.")
        if array.dtype.kind == "c":
            raise UserError("The states are complex, and this system's are real.")
        require_finite(array, "The states")
        single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
        return self.tensor(np.array(array, np.float32 if single else np.float64, order="C")), batch

    def tensor(self, states: NDArray[Any]) -> Tensor:
        """States known to be well formed, as one flat batch."""
        return torch.from_numpy(states).reshape(-1, *self.shape)

    def write(self, states: Tensor, batch: tuple[int, ...]) -> NDArray[Any]:
        """Undo `read`."""
        return states.reshape(*batch, *self.shape).cpu().numpy()


def require_finite(array: NDArray[Any], what: str) -> None:
    bad = ~np.isfinite(array)
    if bad.any():
        index = tuple(int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        kind = "NaN" if np.isnan(array[index]) else "an infinite value"
        raise UserError(f"{what} hold {kind} at index {index} ({bad.sum()} not finite in all).")


def require_count(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
        raise UserError(f"`{name}` must be a whole number, zero or more, not {value!r}.")
    return int(value)


def _numbers(states: Any) -> NDArray[Any]:
    try:
        array = np.asarray(states)
    except ValueError:
        raise UserError("The states differ in shape: give one rectangular array.") from None
    if array.dtype.kind not in "iufc":
        raise UserError(f"The states must be numbers, not {array.dtype}.")
    return array
