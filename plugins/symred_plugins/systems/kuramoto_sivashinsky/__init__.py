"""The Kuramoto-Sivashinsky equation: u_t = -u u_x - u_xx - u_xxxx, periodic on [0, L)."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

import symred
from symred.data.layout import Axis, Layout
from symred.numerics.compiled import Compiled
from symred.numerics.fourier import FourierGrid, wavenumbers
from symred.numerics.semilinear import Semilinear
from symred_plugins.systems.kuramoto_sivashinsky.equation import kuramoto_sivashinsky_equation
from symred_plugins.systems.kuramoto_sivashinsky.kernel import compiled_equation
from symred_plugins.systems.spectral import MOST_COMPILED_POINTS, Spectral

START_BAND = 1.5
"""Starts hold the wavenumbers below this: the unstable ones, which lie below 1, and a few more."""


class KuramotoSivashinsky(Spectral):
    """The field u of shape (x,), on a periodic grid without its end point.

    At the default length of 22 it is chaotic (Cvitanović, Davidchack and Siminos 2010).

    Example:
        >>> system = KuramotoSivashinsky(KuramotoSivashinsky.Settings(grid=32))
        >>> start = system.starts(1, np.random.default_rng(0))[0]
        >>> system.simulate(start, steps=3, dt=0.25).shape
        (4, 32)
    """

    class Settings(symred.Settings):
        """The size of the domain, and the resolution."""

        length: PositiveFloat = 22.0
        """The length L of the periodic domain."""
        grid: int = Field(default=64, ge=8)
        """The number of points."""
        step: PositiveFloat | None = None
        """The solver's longest step. By default, the step follows an estimate of its error."""

    settings: Settings

    @cached_property
    def layout(self) -> Layout:
        """One real field on the periodic axis x."""
        return Layout(
            axes=(Axis(name="x", size=self.settings.grid, period=self.settings.length),), name="u"
        )

    def symmetry(self) -> dict[str, Any]:
        """Translations, and the reflection u(x) → -u(-x)."""
        return {"translate": ["x"], "generators": [{"name": "R", "reflect": ["x"], "sign": -1}]}

    def defaults(self) -> dict[str, Any]:
        """Scoring times around the Lyapunov time, which is about 20 at L = 22."""
        data = {"snapshots": 80_000, "dt": 0.25, "length": 1000, "transient": 200.0}
        return {
            "data": data | {"test_trajectories": 30, "test_length": 2001},
            "evaluation": {"times": [10, 20, 50], "phase_times": [10, 100]},
        }

    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """Smooth noise (count, x) of zero mean."""
        modes = torch.fft.rfft(torch.from_numpy(rng.standard_normal((count, self.settings.grid))))
        return torch.as_tensor(
            torch.fft.irfft(modes * ((self._k > 0) & (self._k < START_BAND)), self.settings.grid)
        ).float()

    @property
    def longest_step(self) -> float | None:
        """The setting `step`."""
        return self.settings.step

    def equation(self) -> Semilinear:
        """The equation on this grid."""
        grid = FourierGrid([self.settings.grid], [self.settings.length])
        return kuramoto_sivashinsky_equation(grid)

    def compiled(self, precision: torch.dtype) -> Compiled | None:
        """Its faster form, unless the grid is so large that FFTs are quicker."""
        size, length = self.settings.grid, self.settings.length
        if size > MOST_COMPILED_POINTS:
            return None
        return compiled_equation(size=size, length=length, precision=precision)

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """The power input ⟨u_x²⟩, the dissipation ⟨u_xx²⟩ and the energy ⟨u²⟩/2 of each state."""
        power = 2 * torch.fft.rfft(states, norm="forward").abs().square()
        k = self._k.to(states)
        return {
            "power input": power @ k**2,
            "dissipation": power @ k**4,
            "energy": states.square().mean(1) / 2,
        }

    @cached_property
    def _k(self) -> Tensor:
        return wavenumbers(self.settings.grid, self.settings.length)[
            : self.settings.grid // 2 + 1
        ].abs()
