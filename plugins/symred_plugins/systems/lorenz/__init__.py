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
"""The variables are divided by this before they are embedded, as published."""
CENTRE = np.array([0.0, 0.0, 25.0])
TRAINING_BOX, WIDE_BOX = np.array([36.0, 48.0, 41.0]), np.array([54.0, 72.0, 61.0])
"""The half-widths of two boxes around CENTRE. Training starts fill the first, as published. The
out-of-range test starts lie between it and the second, which is half as wide again."""


class Lorenz(symred.SimulatedSystem):
    """The Lorenz equations, whose inner state (x, y, z) is shown as a curve of many points.

    Example:
        >>> lorenz = Lorenz(Lorenz.Settings())
        >>> snapshot = lorenz.observe(torch.tensor([[1.0, 2.0, 3.0]]).double())
        >>> snapshot.shape, lorenz.infer(snapshot).round().tolist()
        (torch.Size([1, 128]), [[1.0, 2.0, 3.0]])
    """

    class Settings(symred.Settings):
        """The parameters of the equations, and the embedding."""

        sigma: PositiveFloat = 10.0
        """The Prandtl number σ."""
        rho: float = 28.0
        """The reduced Rayleigh number ρ."""
        beta: PositiveFloat = 8 / 3
        """The geometric factor β."""
        points: int = Field(default=128, ge=6, le=1024)
        """The number of entries in a snapshot."""
        amplitude: PositiveFloat = 1.0
        """A factor on the snapshots."""

    settings: Settings

    @cached_property
    def layout(self) -> Layout:
        """One real field on an axis that is not periodic."""
        return Layout(axes=(Axis(name="x", size=self.settings.points),), name="embedding")

    def symmetry(self) -> dict[str, Any]:
        """(x, y) → -(x, y) flips four of the polynomials, which no reflection of the grid does."""
        flipped = [0, 1, 3, 4]
        matrix = (
            torch.eye(self.settings.points)
            - 2 * (self._dual_modes[:, flipped] @ self._modes[flipped]).T
        )
        return {"generators": [{"name": "R", "matrix": matrix.tolist()}]}

    def defaults(self) -> dict[str, Any]:
        """The published data: 2,048 runs of five time units."""
        data = {"snapshots": 512_000, "dt": 0.02, "length": 250}
        return {
            "data": data | {"test_trajectories": 100, "test_length": 250},
            "evaluation": {"times": [0.2, 1, 2], "long_forecasts": 100},
        }

    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """Inner states (count, 3), uniform in the training box."""
        return torch.from_numpy(CENTRE + TRAINING_BOX * rng.uniform(-1, 1, (count, 3)))

    def extra_starts(self) -> dict[str, Callable[[int, np.random.Generator], Tensor]]:
        """A second held-out set, which starts outside the training box."""

        def outside(count: int, rng: np.random.Generator) -> Tensor:
            offsets = WIDE_BOX * rng.uniform(-1, 1, (4 * count + 20, 3))
            return torch.from_numpy(CENTRE + offsets[(abs(offsets) > TRAINING_BOX).any(1)][:count])

        return {"out-of-range": outside}

    def derivative(self, inner: Tensor) -> Tensor:
        """(σ(y - x), x(ρ - z) - y, xy - βz) at the inner states (batch, 3)."""
        (x, y, z), p = inner.unbind(1), self.settings
        return torch.stack([p.sigma * (y - x), x * (p.rho - z) - y, x * y - p.beta * z], 1)

    def observe(self, inner: Tensor) -> Tensor:
        """The snapshots (batch, points) of the inner states."""
        scaled = inner / UNIT
        return torch.cat([scaled, scaled**3], 1) @ self._modes.to(inner)

    def infer(self, states: Tensor) -> Tensor:
        """The inner states, from the amplitudes of the first three polynomials."""
        return UNIT * states @ self._dual_modes[:, :3].to(states)

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """x, y and z."""
        return dict(zip("xyz", self.infer(states).T, strict=True))

    def true_coordinates(self, states: Tensor) -> dict[str, Tensor]:
        """x, y and z, for a report to compare the latents with."""
        return self.observables(states)

    def joint_pdfs(self) -> list[symred.JointPdf]:
        """The plane that shows both wings of the attractor."""
        return [symred.JointPdf("x", "z")]

    def portrait(self) -> list[str]:
        """All three variables."""
        return ["y", "x", "z"]

    @cached_property
    def _modes(self) -> Tensor:
        legendre = np.polynomial.legendre.legvander(np.linspace(-1, 1, self.settings.points), 5)
        return self.settings.amplitude * torch.from_numpy(legendre.T.copy())

    @cached_property
    def _dual_modes(self) -> Tensor:
        return self._modes.pinverse()
