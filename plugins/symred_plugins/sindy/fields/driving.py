"""Stepping found equations under parameters and inputs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from symred.data.controls import ControlSpace, along
from symred.data.grid import Grid
from symred.numerics.field_equations import PLAIN, FieldEquations, Scale
from symred.numerics.semilinear import Semilinear
from symred_plugins.sindy.fields.controls import gains_of
from symred_plugins.sindy.fields.stepping import Integrator

Push = Callable[[Tensor, Tensor], Tensor]
"""From modes and controls (batch, control) to rates that are added to an integrator's own."""


@dataclass(frozen=True)
class Driven:
    """The equations at any controls: v' = F(v, c̄) + Σ (s(c) - s(c̄)) Fₛ(v), over the scales s.

    The steady controls c̄ are a run's parameters and the middle of each input's trained range. So
    the exponential integrator takes the stiff part of a term that an input modulates.
    """

    equations: FieldEquations
    grid: Grid
    space: ControlSpace

    def advance(self, modes: Tensor, course: Tensor, dt: float, substeps: int) -> Tensor:
        """The modes after `dt`, in which the controls take the `course` (batch, node, control)."""

        def later(integrator: Integrator, push: Push | None, rows: Tensor | slice) -> Tensor:
            if not push:
                return integrator.advance(modes[rows], dt, substeps)
            own = course[rows].double()
            at = lru_cache(2)(lambda share: along(own, share))
            return integrator.advance(modes[rows], dt, substeps, lambda v, s: push(v, at(s)))

        return self._by_parameters(later, course[:, 0])

    def rates(self, modes: Tensor, controls: Tensor) -> Tensor:
        """The time derivative of the modes under the controls (batch, control)."""

        def own(integrator: Integrator, push: Push | None, rows: Tensor | slice) -> Tensor:
            steady = _rates(integrator.semilinear, modes[rows])
            return steady + push(modes[rows], controls[rows]) if push else steady

        return self._by_parameters(own, controls)

    def growth(self, controls: Tensor) -> Tensor:
        """The rate (batch, field, mode) at which each mode grows by itself under the steady part
        of the controls (batch, control). The batch is 1 if they all share it."""
        symbols = [
            (self.at(values).semilinear.symbol.real, g) for values, g in self._groups(controls)
        ]
        if len(symbols) == 1:
            return symbols[0][0][None]
        rates = symbols[0][0].repeat(len(controls), 1, 1)
        for symbol, rows in symbols[1:]:
            rates[rows] = symbol
        return rates

    @cached_property
    def at(self) -> Callable[[tuple[float, ...]], Integrator]:
        """The integrator at some steady values of the controls."""
        return lru_cache(64)(lambda values: Integrator(self.equations.at(values), self.grid))

    def _by_parameters(
        self, compute: Callable[[Integrator, Push | None, Tensor | slice], Tensor], controls: Tensor
    ) -> Tensor:
        # A parameter adds nothing to its own integrator, except the gradient.
        first = 0 if controls.requires_grad else len(self.space.parameters)
        scales = [scale for scale in self._parts if scale[0] >= first]
        found = [
            (compute(self.at(values), self._push(scales, values) if scales else None, rows), rows)
            for values, rows in self._groups(controls)
        ]
        if len(found) == 1:
            return found[0][0]
        whole = found[0][0].new_empty(len(controls), *found[0][0].shape[1:])
        for part, rows in found:
            whole[rows] = part
        return whole

    def _groups(self, controls: Tensor) -> Iterator[tuple[tuple[float, ...], Tensor | slice]]:
        """Each distinct value of the steady controls, with the rows that have it."""
        middles = tuple((low + high) / 2 for low, high in self.space.inputs.values())
        if not (count := len(self.space.parameters)):
            yield middles, slice(None)
            return
        rows, groups = controls[:, :count].detach().unique(dim=0, return_inverse=True)
        for group, row in enumerate(rows.tolist()):
            yield (*row, *middles), groups == group

    def _push(self, scales: list[Scale], values: tuple[float, ...]) -> Push:
        steady = gains_of(torch.tensor(values, dtype=torch.float64), scales)

        def push(modes: Tensor, controls: Tensor) -> Tensor:
            gains = (gains_of(controls, scales) - steady).T[..., None, None]
            first, *rest = (
                gain * _rates(self._parts[scale], modes)
                for gain, scale in zip(gains, scales, strict=True)
            )
            total: Tensor = sum(rest, first)
            return total

        return push

    @cached_property
    def _parts(self) -> dict[Scale, Semilinear]:
        """Fₛ for each scale that the equations hold."""
        equations = self.equations.without_unused()
        scales = sorted({*equations.scales, *equations.wave_scales} - {PLAIN})
        return {own: Integrator(equations.part(own), self.grid).semilinear for own in scales}


def _rates(equation: Semilinear, modes: Tensor) -> Tensor:
    return torch.addcmul(equation.nonlinear(modes), equation.symbol, modes)
