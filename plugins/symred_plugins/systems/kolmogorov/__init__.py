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

BURSTING_REGIME = (14.4, 2, 1.0)
"""Re, n and α of Pérez De Jesús, Linot and Graham (2023). The next two values hold only there."""
ENERGETICS_RANGE = (0.12, 0.48)
"""A fixed range of power input and dissipation that covers the attractor, so that the histograms of
different runs can be compared."""
BURSTS = symred.Bursts("dissipation", threshold=0.25, window=10)
"""The threshold lies a little above the mean dissipation of 0.237, and the window is about half a
period of the quiescent oscillation. Both are conventions, and only scores use them."""


class Kolmogorov(Spectral):
    """Incompressible flow on a doubly periodic plane, driven by the force sin(ny) along x.

    The state is the vorticity ω = v_x - u_y, of shape (x, y), on a grid without its end points.
    `vorticity_equation` is the PDE. With the default settings, the flow is chaotic, and alternates
    between quiescent intervals and bursts.

    Example:
        >>> flow = Kolmogorov(Kolmogorov.Settings(reynolds=20, grid=16))
        >>> start = flow.starts(1, np.random.default_rng(0))[0]
        >>> flow.simulate(start, steps=3, dt=0.5).shape
        (4, 16, 16)
    """

    class Settings(symred.Settings):
        """The physical parameters and the resolution."""

        reynolds: PositiveFloat = 14.4
        """The Reynolds number."""
        wavenumber: PositiveInt = 2
        """The wavenumber n of the force sin(ny), which acts along x."""
        grid: PositiveInt | tuple[PositiveInt, PositiveInt] = 32
        """The number of points along both axes, or a pair of numbers for x and y."""
        aspect: PositiveFloat = 1.0
        """The aspect ratio α. The domain is 2π/α long in x, and 2π in y."""
        step: PositiveFloat | None = None
        """The solver's longest step. By default, the step follows an estimate of its error."""

        @property
        def sizes(self) -> tuple[int, int]:
            """The numbers of points along x and y."""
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
        """One real field on the periodic axes x and y."""
        x, y = self.settings.sizes
        axes = (
            Axis(name="x", size=x, period=2 * math.pi / self.settings.aspect),
            Axis(name="y", size=y, period=2 * math.pi),
        )
        return Layout(axes=axes, name="vorticity")

    def symmetry(self) -> dict[str, Any]:
        """Translations in x, and the 4n elements that two maps generate.

        The shift-reflection S takes ω(x, y) to -ω(-x, y) moved by π/n in y. The rotation R takes it
        to ω(-x, -y).
        """
        half_wave = 1 / (2 * self.settings.wavenumber)
        shift_reflect = {"name": "S", "reflect": ["x"], "shift": {"y": half_wave}, "sign": -1}
        rotation = {"name": "R", "reflect": ["x", "y"]}
        return {"translate": ["x"], "generators": [shift_reflect, rotation]}

    def defaults(self) -> dict[str, Any]:
        """As many snapshots as in the paper, and times that reach past a few bursts."""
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
        """Noise (count, x, y) of unit variance and no mean, filtered to peak at |k| = 2."""
        noise = torch.from_numpy(rng.standard_normal((count, *self.layout.shape)))
        fields = self._filtered(noise, lambda laplacian: laplacian * (laplacian / 4).exp())
        return (fields / fields.std((1, 2), keepdim=True)).float()

    @property
    def longest_step(self) -> float | None:
        """The setting `step`."""
        return self.settings.step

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
        """The energetics of the states (batch, x, y), and three Fourier coefficients of ω.

        With ⟨·⟩ the mean over the domain, the power input is ⟨u sin ny⟩, the dissipation is
        ⟨ω²⟩ / Re, and the energy is ⟨u² + v²⟩ / 2.
        """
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
        """The energy balance, and the mode whose signs tell the symmetric copies apart."""
        limits = ENERGETICS_RANGE if self._in_bursting_regime else None
        return [
            symred.JointPdf("power input", "dissipation", limits),
            symred.JointPdf("Re ω(0,1)", "Im ω(0,1)"),
        ]

    def portrait(self) -> list[str]:
        """The three coefficients that the indicator `fourier-sign` reads."""
        return ["Re ω(0,1)", "Im ω(0,1)", "Im ω(0,n)"]

    def bursts(self) -> symred.Bursts | None:
        """Peaks of the dissipation, at the parameters where their threshold is known."""
        return BURSTS if self._in_bursting_regime else None

    @property
    def _in_bursting_regime(self) -> bool:
        settings = self.settings
        return (settings.reynolds, settings.wavenumber, settings.aspect) == BURSTING_REGIME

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
