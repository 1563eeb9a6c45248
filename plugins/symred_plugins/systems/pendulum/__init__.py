"""A video of the pendulum θ'' = -a sin θ, after Champion et al. (2019).

A frame is exp(-d²/0.05), with d the distance to the bob at (sin θ, -cos θ), on [-1.5, 1.5]².
One frame is not a state, so a state is the frame and its rate of change.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

import symred
from symred.data.layout import Axis, Layout

SPOT = 0.05
"""The square of the bob's radius in a frame, as published."""
HIGHEST_ENERGY = 0.99
"""The largest θ'²/2a - cos θ of a start, as published. At 1 the pendulum would go over the top."""


class Pendulum(symred.SimulatedSystem):
    """A frictionless pendulum, whose inner state (θ, θ') is shown as a video.

    A state has the shape (2, x, y), and holds the frame and then its time derivative.

    Example:
        >>> pendulum = Pendulum(Pendulum.Settings())
        >>> state = pendulum.observe(torch.tensor([[0.5, -1.0]]).double())
        >>> state.shape, pendulum.infer(state).round(decimals=2).tolist()
        (torch.Size([1, 2, 51, 51]), [[0.5, -1.0]])
    """

    class Settings(symred.Settings):
        """The pendulum and its video."""

        a: PositiveFloat = 1.0
        """The acceleration of gravity over the length of the pendulum."""
        pixels: int = Field(default=51, ge=15)
        """The number of pixels along each side of a frame."""
        amplitude: PositiveFloat = 1.0
        """The brightness of the bob."""

    settings: Settings

    @cached_property
    def layout(self) -> Layout:
        """An image with its rate of change."""
        axes = tuple(Axis(name=name, size=self.settings.pixels) for name in "xy")
        return Layout(axes=axes, order=2, name="image")

    def symmetry(self) -> dict[str, Any]:
        """The mirror image θ → -θ."""
        return {"generators": [{"name": "M", "reflect": ["x"]}]}

    def defaults(self) -> dict[str, Any]:
        """The published data: 100 runs of ten time units."""
        data = {"snapshots": 50_000, "dt": 0.02, "length": 500}
        return {
            "data": data | {"test_trajectories": 10, "test_length": 500},
            "evaluation": {"times": [1, 2, 4], "starts": 200, "long_forecasts": 10},
        }

    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """Inner states (count, 2), uniform among the swings that do not go over the top."""
        angle, speed = rng.uniform([-np.pi, -2.1], [np.pi, 2.1], (4 * count + 40, 2)).T
        swings = abs(speed**2 / 2 - np.cos(angle)) <= HIGHEST_ENERGY
        return torch.from_numpy(np.stack([angle, self.settings.a**0.5 * speed], 1)[swings][:count])

    def derivative(self, inner: Tensor) -> Tensor:
        """(θ', -a sin θ) at the inner states (batch, 2)."""
        return torch.stack([inner[:, 1], -self.settings.a * inner[:, 0].sin()], 1)

    def observe(self, inner: Tensor) -> Tensor:
        """The frames and their time derivatives (batch, 2, x, y)."""
        # The spot is a product of profiles along x and y, so a frame takes one multiplication.
        angle, speed = inner[:, :1], inner[:, 1:]
        dx, dy = self._grid.to(inner) - angle.sin(), self._grid.to(inner) + angle.cos()
        x, y = self.settings.amplitude * (-(dx**2) / SPOT).exp(), (-(dy**2) / SPOT).exp()
        x_rate, y_rate = (
            2 / SPOT * speed * dx * angle.cos() * x,
            2 / SPOT * speed * dy * angle.sin() * y,
        )
        along_x = torch.stack([x, 0 * x, x_rate, x], 2).unflatten(2, (2, 2)).transpose(1, 2)
        frames: Tensor = along_x.flatten(1, 2).bmm(torch.stack([y, y_rate], 1))
        return frames.view(-1, *self.layout.shape)

    def infer(self, states: Tensor) -> Tensor:
        """The inner states, from the centre of brightness and its velocity."""
        grid = self._grid.to(states)
        (x, x_rate), (y, y_rate) = (states.sum(3) @ grid).T, (states.sum(2) @ grid).T
        return torch.stack([torch.atan2(x, -y), (x * y_rate - y * x_rate) / (x**2 + y**2)], 1)

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """The angle θ, the speed θ' and the energy θ'²/2 - a cos θ."""
        angle, speed = self.infer(states).T
        return {
            "angle": angle,
            "speed": speed,
            "energy": speed**2 / 2 - self.settings.a * angle.cos(),
        }

    def true_coordinates(self, states: Tensor) -> dict[str, Tensor]:
        """The angle, for a report to compare the latent with."""
        return {"theta": self.infer(states)[:, 0]}

    def portrait(self) -> list[str]:
        """The phase plane."""
        return ["angle", "speed"]

    @cached_property
    def _grid(self) -> Tensor:
        return torch.linspace(-1.5, 1.5, self.settings.pixels, dtype=torch.float64)
