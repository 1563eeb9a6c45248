"""The parameters and inputs in the windows of a record, and the factors that they put on terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from symred.data.controls import Between, ControlSpace
from symred.numerics.field_equations import PLAIN, Scale
from symred_plugins.sindy.inputs import felt

POWERS = (1, -1, 2, -2, -4)
"""Of a parameter: a rate or its inverse, and the length that derivatives scale with."""


@dataclass(frozen=True)
class Controls:
    """The controls of some runs, as their windows see them. There may be none."""

    space: ControlSpace
    values: Tensor
    """(snapshot, control)"""
    lengths: Sequence[int]
    """Of the runs."""
    windows: Tensor
    """(window, time): the snapshots in each window."""

    def taking(self, name: str, kind: Between) -> Self:
        """With one input doing something else between its samples."""
        return replace(self, space=self.space.taking(name, kind))

    @cached_property
    def courses(self) -> Tensor:
        """(window, time, node, control): across the step after each snapshot."""
        return self.space.courses_along(self.lengths, self.values)[self.windows]

    @cached_property
    def felt(self) -> Tensor:
        """(window, time, control): the values for a sum that stands for an integral in time."""
        return felt(self.space, self.courses)

    @cached_property
    def scales(self) -> list[Scale]:
        """The factors on a term: 1, each input, and the powers of a parameter that its values tell
        apart. Values that are known by symmetry count too."""
        found = [PLAIN, *((index, 1) for index in self.inputs)]
        for index in self.space.varying[: self.space.varying_parameters]:
            values = sorted({row[index] for row in self.space.trained})
            powers = POWERS[: {2: 1, 3: 3}.get(len(values), len(POWERS))]
            found += [(index, n) for n in powers if n > 0 or values[0] * values[-1] > 0]
        return found

    @property
    def inputs(self) -> list[int]:
        """The columns of the inputs that vary."""
        return self.space.varying[self.space.varying_parameters :]

    @cached_property
    def gains(self) -> Tensor:
        """(window, time, scale): the value of each of the `scales`."""
        ones = torch.ones(*self.windows.shape, 1, dtype=torch.float64)
        return torch.cat([ones, gains_of(self.felt, self.scales[1:])], 2)

    def on_scales(self, matrix: Tensor | None) -> Tensor:
        """S (scale, scale), such that the gains become gains @ S where the controls become
        controls @ `matrix`. A symmetry only exchanges controls and changes their signs."""
        action = torch.eye(len(self.scales), dtype=torch.float64)
        for column, (index, power) in enumerate(self.scales):
            if power and matrix is not None:
                source = int(matrix[:, index].abs().argmax())
                action[column, column] = 0
                action[self.scales.index((source, power)), column] = matrix[source, index] ** power
        return action


def gains_of(controls: Tensor, scales: Sequence[Scale]) -> Tensor:
    """The value (..., scale) of each scale at the controls (..., control)."""
    powers = controls.new_tensor([power for _, power in scales])
    return controls[..., [index for index, _ in scales]] ** powers
