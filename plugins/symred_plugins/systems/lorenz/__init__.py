"""The Lorenz system, seen through the embedding of Champion et al. (2019).

x' = σ(y - x), y' = x(ρ - z) - y, z' = xy - βz. With s = (x, y, z) / 40, a snapshot is
P₀s₁ + P₁s₂ + P₂s₃ + P₃s₁³ + P₄s₂³ + P₅s₃³, in Legendre polynomials on [-1, 1].
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

import symred
from symred.data.layout import Axis, Layout

UNIT = 40.0
CENTRE = np.array([0.0, 0.0, 25.0])
TRAINING_BOX, WIDE_BOX = np.array([36.0, 48.0, 41.0]), np.array([54.0, 72.0, 61.0])


class Lorenz(symred.SimulatedSystem):
    class Settings(symred.Settings):
        sigma: PositiveFloat = 10.0
        """σ."""
        rho: float = 28.0
        """ρ."""
        beta: PositiveFloat = 8 / 3
        """β."""
        points: int = Field(default=128, ge=6, le=1024)
        """Entries of a snapshot."""
        amplitude: PositiveFloat = 1.0
        """A factor on the snapshots."""

    settings: Settings

    @cached_property
    def layout(self) -> Layout:
        return Layout(axes=(Axis(name="x", size=self.settings.points),), name="embedding")

    def symmetry(self) -> dict[str, Any]:
        """(x, y) → -(x, y) flips four of the polynomials, which no reflection of the grid does."""
        flipped = [0, 1, 3, 4]
        matrix = (
            torch.eye(self.settings.points)
            - 2 * (self._readers[:, flipped] @ self._modes[flipped]).T
        )
        return {"generators": [{"name": "R", "matrix": matrix.tolist()}]}

    def defaults(self) -> dict[str, Any]:
        data = {"snapshots": 512_000, "dt": 0.02, "length": 250}
        return {
            "data": data | {"test_trajectories": 100, "test_length": 250},
            "evaluation": {"times": [0.2, 1, 2], "long_forecasts": 100},
        }

    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        return torch.from_numpy(CENTRE + TRAINING_BOX * rng.uniform(-1, 1, (count, 3)))

    def extra_starts(self) -> dict[str, Callable[[int, np.random.Generator], Tensor]]:
        def outside(count: int, rng: np.random.Generator) -> Tensor:
            offsets = WIDE_BOX * rng.uniform(-1, 1, (4 * count + 20, 3))
            return torch.from_numpy(CENTRE + offsets[(abs(offsets) > TRAINING_BOX).any(1)][:count])

        return {"out-of-range": outside}

    def derivative(self, inner: Tensor) -> Tensor:
        (x, y, z), p = inner.unbind(1), self.settings
        return torch.stack([p.sigma * (y - x), x * (p.rho - z) - y, x * y - p.beta * z], 1)

    def observe(self, inner: Tensor) -> Tensor:
        scaled = inner / UNIT
        return torch.cat([scaled, scaled**3], 1) @ self._modes.to(inner)

    def infer(self, states: Tensor) -> Tensor:
        return UNIT * states @ self._readers[:, :3].to(states)

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        return dict(zip("xyz", self.infer(states).T, strict=True))

    def true_coordinates(self, states: Tensor) -> dict[str, Tensor]:
        return self.observables(states)

    def joint_pdfs(self) -> list[symred.JointPdf]:
        return [symred.JointPdf("x", "z")]

    def portrait(self) -> list[str]:
        return ["y", "x", "z"]

    @cached_property
    def _modes(self) -> Tensor:
        legendre = np.polynomial.legendre.legvander(np.linspace(-1, 1, self.settings.points), 5)
        return self.settings.amplitude * torch.from_numpy(legendre.T.copy())

    @cached_property
    def _readers(self) -> Tensor:
        return self._modes.pinverse()
