"""Sparse partial differential equations (Rudy et al. 2017), found in the weak form."""

import cmath
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Self

import torch
from pydantic import Field
from torch import Tensor

import symred
from symred.data.grid import Aliasing, Grid
from symred.numerics.field_equations import FieldEquations
from symred_plugins.dynamics.on_grid import (
    OnGrid,
    in_own_numbers,
    latents_of,
    states_of,
    trajectories_of,
)
from symred_plugins.sindy.fields.stepping import Integrator
from symred_plugins.sindy.fields.symmetry import Symmetries
from symred_plugins.sindy.fields.system import FoundSystem

FAINTEST_SEED = 2.0**-26
"""Of the largest mode. It is sixteen times what rounding the latents leaves."""


class Pde(OnGrid):
    """u_t = Σ c Θ(u) + f(x) at every point, where each term Θ is a product of a few derivatives.

    Example:
        >>> import numpy as np
        >>> x, t = np.linspace(0, 2 * np.pi, 32, endpoint=False), 0.02 * np.arange(100)[:, None]
        >>> heat = sum(np.exp(-0.3 * k**2 * t) * np.sin(k * x + k**2) for k in range(1, 6))
        >>> model = symred.fit(heat, 0.02, ["time", "x"], periodic={"x": 2 * np.pi}, dynamics="pde")
        >>> model.dynamics.field_equations.lines()
        ['u_t = 0.3*u_xx']
    """

    class Settings(symred.Settings):
        degree: int = Field(default=3, ge=1, le=5)
        """The highest power of the fields."""
        derivatives: int = Field(default=6, ge=1, le=8)
        """The highest order of a derivative. With several axes, orders above three enter only as
        powers of the Laplacian."""
        lattice: bool | None = None
        """Whether the points are sites that feel their neighbours, and not samples of a smooth
        field. By default the data decides."""

    continuous: ClassVar[bool] = True
    takes_controls: ClassVar[bool] = True
    least_bits: ClassVar[int] = 30  # The equation can be right to 1e-7.

    field_equations: FieldEquations
    aliasing: Aliasing
    dt: float
    substeps: int
    """The steps of the exponential integrator in `dt`."""
    starts: Tensor
    """A few states of the training data, from which `to_system` draws new ones."""

    @classmethod
    def check(cls, settings: Settings, plan: symred.Plan) -> None:
        super().check(settings, plan)
        if plan.system.layout.inputs or plan.symmetry.control_maps():
            raise symred.UserError(
                "The dynamics 'pde' takes parameters that the symmetry leaves alone, and no "
                "inputs. Choose 'local' or 'neural-ode'."
            )

    @classmethod
    def fit(cls, settings: Settings, data: symred.LatentData, job: symred.Job) -> Self:
        from symred_plugins.sindy.fields.discovery import discover

        options = (settings.degree, settings.derivatives, settings.lattice)
        runs = replace(trajectories_of(data), controls=data.charted.controls)
        found = discover(
            runs, job.rng("noise"), _symmetries(data), *options, space=data.control_space
        )
        assert found
        return cls(
            basis=data.charted.basis,
            field_equations=found.equations,
            aliasing=found.grid.aliasing,
            dt=data.dt,
            substeps=found.substeps,
            starts=found.starts,
        )

    def advance(self, latents: Tensor, conditions: symred.Conditions) -> tuple[Tensor, Tensor]:
        if conditions.course is None:
            return self._advanced(latents, (), conditions), latents[:, :0]
        rows, groups = conditions.course[:, 0].detach().unique(dim=0, return_inverse=True)
        later = torch.empty_like(latents)
        for group, row in enumerate(rows.tolist()):
            later[groups == group] = self._advanced(latents[groups == group], (*row,), conditions)
        return later, latents[:, :0]

    def to_system(self, layout: symred.Layout) -> Any:
        if layout.parameters:
            raise symred.UserError(
                "Equations with parameters are no single system: use `forecast`."
            )
        return FoundSystem.of(self._integrators(()), self.starts, self.dt).on(layout)

    def _advanced(
        self, latents: Tensor, values: tuple[float, ...], conditions: symred.Conditions
    ) -> Tensor:
        integrator = self._integrators(values)
        modes = integrator.semilinear.to_modes(states_of(latents, self.basis))
        later = integrator.advance(
            modes, conditions.dt, math.ceil(self.substeps * conditions.fraction)
        )
        later = self._seeded(modes, later, integrator.semilinear.symbol)
        return latents_of(integrator.semilinear.to_grid(later), self.basis).to(latents)

    def _seeded(self, modes: Tensor, later: Tensor, symbol: Tensor) -> Tensor:
        """The `later` modes, of which no unstable one has shrunk into rounding.

        Near a heteroclinic cycle such a mode would be rounded to zero, and the forecast would rest
        for ever at a saddle. In any solver or experiment, noise keeps it alive. So here it keeps
        its size, and turns by a radian in each step until it points where it grows.
        """
        before, after = modes.detach().abs(), later.detach().abs()
        floor = before.minimum(FAINTEST_SEED * before.amax(2, keepdim=True))
        is_held = (after < floor) & (after > 0) & (symbol.real > 0)
        return later * torch.where(is_held, floor / after * cmath.exp(1j), 1)

    @cached_property
    def _integrators(self) -> Callable[[tuple[float, ...]], Integrator]:
        """The integrator at some values of the parameters."""
        grid = Grid(self.basis.layout, self.aliasing)
        return lru_cache(64)(lambda values: Integrator(self.field_equations.at(values), grid))


def _symmetries(data: symred.LatentData) -> Symmetries:
    symmetry, basis = data.chart.symmetry, data.charted.basis
    if not data.chart.commuting():
        return Symmetries()

    def mean(states: Tensor) -> Tensor:
        for action in symmetry.actions:
            states = action.mean(states)
        return symmetry.finite.images(states.contiguous()).mean(1)

    def shifted(action: Any, states: Tensor) -> Tensor:
        return torch.as_tensor(action.act(states, torch.ones(len(states), dtype=torch.float64)))

    # Every term commutes with shifts of the points, so only the other actions can rule one out.
    others = [partial(shifted, action) for action in symmetry.actions if not action.dims]
    maps = [in_own_numbers(move, basis) for move in (*symmetry.finite.generators.values(), *others)]
    averaged = in_own_numbers(mean, basis)
    return Symmetries(maps, lambda rates: averaged(rates) - averaged(0 * rates))
