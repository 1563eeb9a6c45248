"""The parameters and inputs that a user gives for a forecast, checked against the model's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.data.controls import ControlSpace
from symred.errors import UserError, warn
from symred.io.controls import all_of, real_values
from symred.io.description import by_name

BEYOND = 0.25
"""An input may pass its trained range by this share of that range without a word, since another
stretch of the same random forcing has other extremes."""
MOST_PLACED = 256
"""Distinct values of the parameters that are tested against the hull of the trained ones."""


@dataclass(frozen=True)
class Drive:
    """The controls of a batch of forecasts, at some times since their start."""

    space: ControlSpace
    times: NDArray[Any]
    """Rising, and counted in steps."""
    values: Tensor
    """Of shape (start, time, control)."""

    @classmethod
    def of(
        cls,
        space: ControlSpace,
        constants: Tensor,
        batch: tuple[int, ...],
        inputs: Mapping[str, Any] | None,
        times: NDArray[Any],
    ) -> Self:
        """From `parameter_rows`, and inputs with a value for each of the `times` or one for all."""
        if not space.inputs:
            named(inputs, space, "input")
            return cls(space, np.zeros(1), constants[:, None])
        values = constants[:, None].repeat(1, len(times), 1)
        for name, given in named(inputs, space, "input").items():
            array = real_values(given, f"The input {name}")
            if array.shape[-1:] not in ((), (len(times),)):
                raise UserError(
                    f"The input {name} needs {len(times)} values, one for each state that is "
                    f"returned with the start included, but it has the shape {array.shape}."
                )
            column = _for_each(array, (*batch, len(times)), f"The input {name}")
            values[..., space.names.index(name)] = column.view(-1, len(times))
            _warn_of_input(space, name, array)
        times, firsts = np.unique(times, return_index=True)
        return cls(space, times, values[:, firsts])

    def courses(self, steps: int, first: int = 0) -> Tensor | None:
        """Of so many steps from the step `first` on; None if there are no inputs."""
        if not self.space.inputs:
            return None
        return self.space.courses(self.times, self.values, first + np.arange(steps))


def parameter_rows(
    space: ControlSpace, batch: tuple[int, ...], parameters: Mapping[str, Any] | None
) -> Tensor:
    """The controls (start, control) with these parameters, and with inputs of zero."""
    rows = torch.zeros(int(np.prod(batch)), len(space.names), dtype=torch.float64)
    for name, given in named(parameters, space, "parameter").items():
        array = real_values(given, f"The parameter {name}")
        rows[:, space.names.index(name)] = _for_each(array, batch, f"The parameter {name}")
    if space.parameters:
        _warn_of_parameters(space, rows[:, : len(space.parameters)].unique(dim=0))
    return rows


def named(given: Mapping[str, Any] | None, space: ControlSpace, kind: str) -> dict[str, Any]:
    """All the model's parameters, or all its inputs. One that never varied may be left out."""
    known = space.parameters if kind == "parameter" else space.inputs
    return all_of(kind, known, by_name(given), space.constant)


def _for_each(array: NDArray[Any], shape: tuple[int, ...], what: str) -> Tensor:
    try:
        return torch.from_numpy(np.broadcast_to(array, shape).flatten())
    except ValueError:
        raise UserError(
            f"{what} has the shape {array.shape}, and the starts need {shape or 'one number'}."
        ) from None


def _warn_of_parameters(space: ControlSpace, rows: Tensor) -> None:
    extremes = torch.cat([rows[rows.argmin(0)], rows[rows.argmax(0)], rows[:MOST_PLACED]])
    for row in extremes.tolist():
        if space.place(row) == "extrapolation":
            warn(
                f"{space.describe(row)} lies outside the trained range ({space.describe_range()}), "
                "so the model extrapolates, and is untested there."
            )
            return


def _warn_of_input(space: ControlSpace, name: str, values: NDArray[Any]) -> None:
    low, high = space.inputs[name]
    farthest = values.flat[abs(values - (low + high) / 2).argmax()]
    if abs(farthest - (low + high) / 2) > (0.5 + BEYOND) * (high - low) + 1e-6 * abs(high):
        warn(
            f"The input {name} reaches {farthest:.3g}, outside the trained range of {low:.3g} to "
            f"{high:.3g}, so the model extrapolates, and is untested there."
        )
