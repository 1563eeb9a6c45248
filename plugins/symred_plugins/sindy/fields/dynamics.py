"""Sparse partial differential equations (Rudy et al. 2017), found in the weak form."""

import cmath
import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import torch
from pydantic import Field
from torch import Tensor

import symred
from symred.data.controls import ControlSpace
from symred.data.grid import Aliasing, Grid
from symred.numerics.field_equations import FieldEquations
from symred_plugins.dynamics.on_grid import (
    OnGrid,
    in_own_numbers,
    latents_of,
    states_of,
    trajectories_of,
)
from symred_plugins.sindy.fields.driving import Driven
from symred_plugins.sindy.fields.stepping import Integrator
from symred_plugins.sindy.fields.symmetry import Generator, Symmetries
from symred_plugins.sindy.fields.system import FoundSystem

FAINTEST_SEED = 2.0**-26
"""Of the largest mode. It is sixteen times what rounding the latents leaves."""


class Pde(OnGrid):
    """u_t = Σ c Θ(u) + f(x) at every point, where each term Θ is a product of a few derivatives.

    A parameter or an input may multiply any term, and any pattern of the forcing f.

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
    control_space: ControlSpace = ControlSpace()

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
            control_space=found.space,
            between=found.space.between,
        )

    def advance(self, latents: Tensor, conditions: symred.Conditions) -> tuple[Tensor, Tensor]:
        driven = self._driven
        course = latents[:, None, :0] if conditions.course is None else conditions.course
        modes = self._integrator.semilinear.to_modes(states_of(latents, self.basis))
        substeps = math.ceil(self.substeps * conditions.fraction)
        later = driven.advance(modes, course, conditions.dt, substeps)
        later = self._seeded(modes, later, driven.growth(course[:, 0]))
        return latents_of(self._integrator.semilinear.to_grid(later), self.basis).to(
            latents
        ), latents[:, :0]

    def to_system(self, layout: symred.Layout) -> Any:
        if layout.controls:
            raise symred.UserError(
                "Equations with parameters or inputs are no single system: use `forecast`."
            )
        return FoundSystem.of(self._integrator, self.starts, self.dt).on(layout)

    def _seeded(self, modes: Tensor, later: Tensor, growth: Tensor) -> Tensor:
        """The `later` modes, of which no unstable one has shrunk into rounding.

        Near a heteroclinic cycle such a mode would be rounded to zero, and the forecast would rest
        for ever at a saddle. In any solver or experiment, noise keeps it alive. So here it keeps
        its size, and turns by a radian in each step until it points where it grows.
        """
        before, after = modes.detach().abs(), later.detach().abs()
        floor = before.minimum(FAINTEST_SEED * before.amax(2, keepdim=True))
        is_held = (after < floor) & (after > 0) & (growth > 0)
        return later * torch.where(is_held, floor / after * cmath.exp(1j), 1)

    @cached_property
    def _driven(self) -> Driven:
        return Driven(self.field_equations, self._integrator.grid, self.control_space)

    @cached_property
    def _integrator(self) -> Integrator:
        return Integrator(self.field_equations, Grid(self.basis.layout, self.aliasing))


def _symmetries(data: symred.LatentData) -> Symmetries:
    symmetry, basis = data.chart.symmetry, data.charted.basis
    if not data.chart.commuting():
        return Symmetries()
    finite, on_controls = symmetry.finite, symmetry.control_maps()

    def images(states: Tensor) -> Tensor:
        for action in symmetry.actions:
            states = action.mean(states)
        return finite.images(states.contiguous()).flatten(0, 1)

    def shifted(action: Any, states: Tensor) -> Tensor:
        return torch.as_tensor(action.act(states, torch.ones(len(states), dtype=torch.float64)))

    # Every term commutes with shifts of the points, so only the other actions can rule one out.
    moves = [(move, on_controls.get(name)) for name, move in finite.generators.items()]
    moves += [(partial(shifted, action), None) for action in symmetry.actions if not action.dims]
    own_images = in_own_numbers(images, basis)
    return Symmetries(
        [Generator(in_own_numbers(move, basis), matrix) for move, matrix in moves],
        lambda rates: (own_images(rates) - own_images(0 * rates)).unflatten(0, (len(rates), -1)),
        list(symmetry.control_action(finite)) if on_controls else [None] * len(finite),
    )
