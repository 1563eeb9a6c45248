"""Samples from which the time derivative of any function of the state can be had."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.data.charted import ChartedData
from symred.data.trajectories import spread
from symred.errors import UserError
from symred.numerics.differences import DIFFERENCES
from symred.numerics.ode import jvp
from symred_plugins.sindy.inputs import felt

WIDEST_WINDOW = 32
SNAPSHOTS_A_WINDOW = 6
"""Wide windows hold more, so fewer are taken: this many snapshots for each one asked for."""
FEWEST_WINDOWS = 400


@dataclass(frozen=True)
class WeakForm:
    """Windows of snapshots, each in one chart, for which Σ weights · f(values) is smooth.

    With exact derivatives a window is one snapshot. Otherwise this is a weak form: central
    differences and the function's values are smoothed by one window, so an equation that holds
    for the snapshots holds for the averages, while noise averages out.
    """

    values: Tensor
    """(window, time, size)"""
    weights: Tensor
    derivatives: Tensor
    """(window, size): Σ weights · d/dt values."""
    drifts: Tensor
    """(window, shift): the same for the phases."""
    stencil: Tensor | None
    """The weights that give the derivative from the values; None if it is exact."""
    controls: Tensor
    """(window, time, control)"""

    @classmethod
    def of(cls, data: ChartedData, most: int, width: int = 1) -> Self:
        """At most `most` windows spread over the data, reaching `width` time scales each way."""
        size = data.basis.size
        if data.derivatives is not None:
            snapshots, charts = data.members[spread(len(data.members), most)].T.contiguous()
            values, relative = data.seen_from(charts, snapshots)
            rates, drifts = data.derivatives[snapshots].tensor_split([size], 1)
            rates = data.action(relative, rates, linearly=True)
            drifts = (data.phase_action[relative] * drifts[:, None]).sum(2).float()
            controls = data.controls_from(charts, snapshots)[:, None]
            return cls(values[:, None], torch.ones(1), rates, drifts, None, controls)

        reach, starts = data.stretches(3 + width * min(data.time_scale, WIDEST_WINDOW), 2)
        if not len(starts):
            raise UserError("Estimating derivatives needs three snapshots in a row in one chart.")
        length = 2 * reach + 1
        count = min(most, max(FEWEST_WINDOWS, SNAPSHOTS_A_WINDOW * most // length))
        starts = starts[spread(len(starts), count)]
        differences = DIFFERENCES[min(reach, 3)]
        window = np.hanning(length - len(differences) + 3)[1:-1]
        window /= window.sum()
        weights = torch.from_numpy(np.pad(window, len(differences) // 2)).float()
        stencil = torch.from_numpy(np.convolve(window, differences) / data.dt)
        values = data.coordinates[starts[:, None] + torch.arange(length)]
        phases = torch.stack([data.phase_change(starts, step) for step in range(length)], 1)
        rates, drifts = (_differenced(stencil, series).float() for series in (values, phases))
        each = [data.courses_from(data.elements[starts], starts + n) for n in range(length)]
        controls = felt(data.control_space, torch.stack(each, 1))
        return cls(values, weights, rates, drifts, stencil, controls)

    def __len__(self) -> int:
        return len(self.values)

    def through(self, function: Callable[[Tensor], Tensor]) -> Self:
        """The same windows for a differentiable function of the state, in double precision."""
        rows = self.values.flatten(0, 1)
        if self.stencil is None:
            values, derivatives = jvp(function, rows, self.derivatives)
            return replace(self, values=values[:, None].double(), derivatives=derivatives.double())
        values = function(rows).unflatten(0, self.values.shape[:2]).double()
        return replace(self, values=values, derivatives=_differenced(self.stencil, values))

    def mean(self, values: Tensor) -> Tensor:
        """Smooth (window, time, size) as the derivatives are smoothed."""
        return values[:, 0] if self.stencil is None else values.mT @ self.weights.to(values)


def _differenced(stencil: Tensor, windows: Tensor) -> Tensor:
    """Taken from each window's first value, so that a constant has a derivative of exactly zero."""
    return stencil @ (windows.double() - windows[:, :1])
