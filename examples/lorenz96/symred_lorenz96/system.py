"""The Lorenz 96 system: x_i' = (x_{i+1} - x_{i-2}) x_{i-1} - x_i + F, on a ring."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

import symred
from symred.data.layout import Axis, Layout


class Lorenz96(symred.SimulatedSystem):
    class Settings(symred.Settings):
        sites: int = 9
        """Variables round the ring."""
        forcing: float = 2.0
        """F."""

    @property
    def layout(self) -> Layout:
        sites = self.settings.sites
        return Layout(axes=(Axis(name="site", size=sites, period=sites),))

    def symmetry(self) -> dict[str, Any]:
        return {"generators": [{"name": "C", "shift": {"site": 1 / self.settings.sites}}]}

    def defaults(self) -> dict[str, Any]:
        return {"data": {"dt": 0.05, "transient": 40.0}}

    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        return torch.from_numpy(rng.standard_normal((count, self.settings.sites)))

    def derivative(self, inner: Tensor) -> Tensor:
        advection = (inner.roll(-1, 1) - inner.roll(2, 1)) * inner.roll(1, 1)
        return advection - inner + self.settings.forcing
