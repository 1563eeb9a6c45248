"""Kolmogorov flow: ω_t + u·∇ω = ∇²ω / Re - n cos(ny), periodic on [0, 2π/α) × [0, 2π)."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor

import symred
from symred.data.layout import Axis, Layout
from symred.numerics.compiled import Compiled
from symred.numerics.fourier import FourierGrid, Waves, dealiased_limit, wave
from symred.numerics.semilinear import Semilinear
from symred_plugins.systems.kolmogorov.equation import vorticity_equation
from symred_plugins.systems.kolmogorov.kernel import compiled_equation
from symred_plugins.systems.spectral import MOST_COMPILED_POINTS, Spectral


class Kolmogorov(Spectral):
    """The state is the vorticity ω = v_x - u_y, indexed [x, y] on a grid without end points."""

    class Settings(symred.Settings):
        reynolds: PositiveFloat = 14.4
        """The Reynolds number."""
        wavenumber: PositiveInt = 2
        """n, in the force sin(ny) along x."""
        grid: PositiveInt | tuple[PositiveInt, PositiveInt] = 32
        """Points along both axes, or along x and y."""
        aspect: PositiveFloat = 1.0
        """α: the domain is 2π/α long in x."""
        step: PositiveFloat | None = None
        """The solver's longest step; by default, it follows an estimate of its error."""

        @property
        def sizes(self) -> tuple[int, int]:
            return (self.grid, self.grid) if isinstance(self.grid, int) else self.grid

        @model_validator(mode="after")
        def _resolves_the_forcing(self) -> Self:
            x, y = map(dealiased_limit, self.sizes)
            if x < 1 or y < self.wavenumber:
                raise symred.UserError(
                    f"The grid needs at least 4 points in x, and {3 * self.wavenumber + 1} in y "
                    f"to hold the wavenumber {self.wavenumber}."
                )
            return self

    settings: Settings

    @cached_property
    def layout(self) -> Layout:
        x, y = self.settings.sizes
        axes = (
            Axis(name="x", size=x, period=2 * math.pi / self.settings.aspect),
            Axis(name="y", size=y, period=2 * math.pi),
        )
        return Layout(axes=axes, name="vorticity")

    def symmetry(self) -> dict[str, Any]:
        half_wave = 1 / (2 * self.settings.wavenumber)
        shift_reflect = {"name": "S", "reflect": ["x"], "shift": {"y": half_wave}, "sign": -1}
        rotation = {"name": "R", "reflect": ["x", "y"]}
        return {"translate": ["x"], "generators": [shift_reflect, rotation]}

    def defaults(self) -> dict[str, Any]:
        return {
            "data": {
                "snapshots": 80_000,
                "dt": 0.5,
                "length": 1000,
                "transient": 200.0,
                "test_trajectories": 30,
                "test_length": 6001,
            },
            "evaluation": {"times": [20, 60, 100], "phase_times": [10, 100, 500]},
        }

    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """Large-scale noise of unit variance, with no mean vorticity."""
        noise = torch.from_numpy(rng.standard_normal((count, *self.layout.shape)))
        fields = self._filtered(noise, lambda laplacian: laplacian * (laplacian / 4).exp())
        return (fields / fields.std((1, 2), keepdim=True)).float()

    def equation(self) -> Semilinear:
        """The vorticity equation on this grid."""
        settings = self.settings
        grid = FourierGrid(settings.sizes, [axis.period or 0 for axis in self.layout.axes])
        return vorticity_equation(grid, reynolds=settings.reynolds, wavenumber=settings.wavenumber)

    def compiled(self, precision: torch.dtype) -> Compiled | None:
        """Its faster form, unless the grid is so large that FFTs are quicker."""
        if max(self.settings.sizes) > MOST_COMPILED_POINTS:
            return None
        reynolds, wavenumber = self.settings.reynolds, self.settings.wavenumber
        return compiled_equation(
            *self._waves, reynolds=reynolds, wavenumber=wavenumber, precision=precision
        )

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """KE = ⟨u²⟩/2, D = ⟨|∇u|²⟩/Re = ⟨ω²⟩/Re, I = ⟨u sin ny⟩, and the symmetry's indicators."""
        n = self.settings.wavenumber
        stream = self._filtered(states, lambda laplacian: (-1 / laplacian).nan_to_num(0, 0, 0))
        modes = states.flatten(1) @ self._watched_modes.to(states)
        return {
            "power input": -modes[:, 0] / n,
            "dissipation": states.square().mean((1, 2)) / self.settings.reynolds,
            "energy": (states * stream).mean((1, 2)) / 2,
            "Re ω(0,1)": modes[:, 2],
            "Im ω(0,1)": modes[:, 3],
            "Im ω(0,n)": modes[:, 1],
        }

    def joint_pdfs(self) -> list[symred.JointPdf]:
        limits = (0.12, 0.48) if self._in_bursting_regime else None
        return [
            symred.JointPdf("power input", "dissipation", limits),
            symred.JointPdf("Re ω(0,1)", "Im ω(0,1)"),
        ]

    def portrait(self) -> list[str]:
        return ["Re ω(0,1)", "Im ω(0,1)", "Im ω(0,n)"]

    def bursts(self) -> symred.Bursts | None:
        return symred.Bursts("dissipation", 0.25, window=10) if self._in_bursting_regime else None

    @property
    def _in_bursting_regime(self) -> bool:
        """The conventional ranges and thresholds hold at these parameters only."""
        settings = self.settings
        return (settings.reynolds, settings.wavenumber, settings.aspect) == (14.4, 2, 1.0)

    def _filtered(self, fields: Tensor, gain: Callable[[Tensor], Tensor]) -> Tensor:
        """The dealiased modes, each times a function of the Laplacian's value on it."""
        x, y = self._waves
        modes = x.analysis.T.to(fields) @ fields @ y.analysis.to(fields)
        modes = modes * gain(-(x.wavenumbers[:, None] ** 2) - y.wavenumbers**2).to(fields)
        return x.synthesis.T.to(fields) @ (modes @ y.synthesis.to(fields))

    @cached_property
    def _waves(self) -> list[Waves]:
        return [Waves(axis.size, axis.period or 0) for axis in self.layout.axes]

    @cached_property
    def _watched_modes(self) -> Tensor:
        """Columns that give Re and Im of ω(0, n), then of ω(0, 1)."""
        waves = [wave(self.layout.shape, (0, k)).flatten() for k in (self.settings.wavenumber, 1)]
        return torch.view_as_real(torch.stack(waves, 1)).flatten(1)
