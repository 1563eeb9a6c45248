"""A spiral wave of the λ-ω system, after Champion et al. (2019).

With w = u + iv: w_t = (1 - (1 + iβ)|w|²) w + D∇²w, periodic on [-10, 10)². A snapshot is
u exp(-0.01 r²).
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

import symred
from symred.data.layout import Axis, Layout
from symred.numerics.semilinear import Semilinear
from symred_plugins.systems.reaction_diffusion.equation import lambda_omega_equation

SIDE = 20.0
"""The side of the square, as published."""
WINDOW = 0.01
"""Snapshots are multiplied by exp(-WINDOW · r²), as published, which fades the spiral's edge."""


class ReactionDiffusion(symred.SimulatedSystem):
    """One rigidly turning spiral. `lambda_omega_equation` is the PDE.

    An inner state holds u and v, in the shape (x, y, 2). A snapshot shows only u, in the shape
    (x, y), so no simulation can start from one.

    Example:
        >>> spiral = ReactionDiffusion(ReactionDiffusion.Settings(grid=16))
        >>> later = next(spiral.march(spiral.starts(1, np.random.default_rng(0)), dt=0.05))
        >>> spiral.observe(later).shape
        torch.Size([1, 16, 16])
    """

    class Settings(symred.Settings):
        """The physical parameters, the resolution and the start."""

        diffusion: PositiveFloat = 0.1
        """The diffusion coefficient D."""
        beta: float = 1.0
        """The coefficient β, which sets how fast the spiral turns."""
        grid: int = Field(default=100, ge=8)
        """The number of points along each side."""
        symmetric_start: bool = True
        """The spiral's formula jumps where the grid wraps round. Take the mean of both sides there,
        which keeps its symmetry. False takes the lower side, and the pattern then drifts slowly."""
        amplitude: PositiveFloat = 1.0
        """A factor on the snapshots."""

    restartable = False

    settings: Settings

    @cached_property
    def layout(self) -> Layout:
        """One real field on the periodic axes x and y."""
        axes = tuple(Axis(name=name, size=self.settings.grid, period=SIDE) for name in "xy")
        return Layout(axes=axes, name="u")

    def symmetry(self) -> dict[str, Any]:
        """Quarter turns. The sign flip is left out: on the spiral it equals a half turn."""
        return {"generators": [{"name": "Q", "swap": ["x", "y"], "reflect": ["x"]}]}

    def defaults(self) -> dict[str, Any]:
        """One run to t = 500, of which the last tenth is held out."""
        held_out = {"test_trajectories": 1, "test_length": 1000, "test_transient": 450.0}
        return {
            "data": {"snapshots": 9000, "dt": 0.05, "length": 9000} | held_out,
            "evaluation": {"times": [2, 10, 20], "starts": 100, "long_forecasts": 4},
        }

    @classmethod
    def check(cls, settings: Settings, plan: symred.Plan) -> None:
        """Refuse training data that runs on into the held-out part of the spiral."""
        super().check(settings, plan)
        data = plan.data
        end = data.transient + (min(data.snapshots or data.length, data.length) - 1) * (
            data.dt or 0
        )
        if end >= (data.transient if data.test_transient is None else data.test_transient):
            raise symred.UserError(
                "The held-out data is a later part of the one spiral, and the training data "
                f"reaches it at t = {end:g}. Raise data.test_transient above that."
            )

    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """tanh(r) exp(i(θ - r)), and for further trajectories, evenly turned copies of it."""
        images = [self._plane]
        for seam in (SIDE, 1j * SIDE) if self.settings.symmetric_start else ():
            images += [torch.where((z / seam).real == -0.5, z + seam, z) for z in images]
        spiral = torch.stack(
            [torch.polar(z.abs().tanh(), z.angle() - z.abs()) for z in images]
        ).mean(0)
        turns = torch.exp(2j * torch.pi * torch.arange(count)[:, None, None] / count)
        return torch.view_as_real(spiral * turns).float()

    def march(self, inner: Tensor, dt: float) -> Iterator[Tensor]:
        """The inner states (batch, x, y, 2) at dt, 2 dt, and so on."""
        return self._equation.march(inner, dt)

    def derivative(self, inner: Tensor) -> Tensor:
        """The time derivative of the inner states."""
        return self._equation.derivative(inner)

    def observe(self, inner: Tensor) -> Tensor:
        """The snapshots (batch, x, y): u times the Gaussian window."""
        return inner[..., 0] * (
            self.settings.amplitude * (-WINDOW * self._plane.abs() ** 2).exp()
        ).to(inner)

    def infer(self, states: Tensor) -> Tensor:
        """Refuse, since a snapshot is only half of an inner state."""
        raise symred.UserError("A snapshot shows u but not v, so no simulation can start from it.")

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """The field at two points a quarter turn apart, and its root mean square."""
        middle, out = self.settings.grid // 2, 5 * self.settings.grid // 8
        probes = {"u east": states[:, out, middle], "u north": states[:, middle, out]}
        return probes | {"rms": super().observables(states)["rms"]}

    def portrait(self) -> list[str]:
        """The two probes, in which the turning spiral draws a circle."""
        return ["u east", "u north"]

    @cached_property
    def _plane(self) -> Tensor:
        """x + iy at each point."""
        x = SIDE * (
            torch.arange(self.settings.grid, dtype=torch.float64) / self.settings.grid - 0.5
        )
        return x[:, None] + 1j * x

    @cached_property
    def _equation(self) -> Semilinear:
        settings = self.settings
        return lambda_omega_equation(
            size=settings.grid, side=SIDE, diffusion=settings.diffusion, beta=settings.beta
        )
