"""The exponential integrator for semilinear equations v' = Lv + N(v), with L diagonal."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from symred.errors import UserError

TOLERANCE = 2e-5
MOST_STEPS = 1_000_000
PATIENCE = 16
"""Intervals to wait after a rejected one before trying longer steps again."""


@dataclass(frozen=True)
class Semilinear:
    """An equation in coordinates, usually Fourier modes, in which its linear part is diagonal."""

    symbol: Tensor
    """The diagonal of L, in double precision."""
    nonlinear: Callable[[Tensor], Tensor]

    def derivative(self, modes: Tensor) -> Tensor:
        return self.symbol.to(modes) * modes + self.nonlinear(modes)

    def march(self, modes: Tensor, dt: float, step: float | None = None) -> Iterator[Tensor]:
        """The solution at dt, 2 dt, ..., each reached in a whole number of equal steps.

        They are at most `step` long. Without one, they are as long as keeps each step's error
        estimate under `TOLERANCE` of the batch's largest mode, which also keeps them stable.
        """
        like, slope = modes.new_empty(0), self.nonlinear(modes)
        weights = lru_cache(16)(lambda count: _weights(self.symbol, dt / count, like))
        count, wait = math.ceil(dt / step - 1e-9) if step else 1, 0
        while True:
            if count > MOST_STEPS:
                raise UserError(
                    f"The solver would need over {MOST_STEPS:,} steps for one dt: the solution "
                    "blew up, or the start is far too large. Check the start and dt."
                )
            ahead, ahead_slope, worst = modes, slope, 0.0
            for _ in range(count):
                ahead, ahead_slope, error = self._etdrk4(ahead, ahead_slope, weights(count))
                worst = 0.0 if step else max(_share(error, ahead) / TOLERANCE, worst)
                if not worst <= 1:
                    break
            # The estimate falls as h⁴.
            change = min(max(1.05 * worst**0.25, 0.5), 4) if math.isfinite(worst) else 4
            if worst <= 1:
                modes, slope, wait = ahead, ahead_slope, wait - 1
                yield modes
            else:
                wait = PATIENCE
            if not step and (change > 1 or wait <= 0):
                count = math.ceil(count * change)

    def _etdrk4(self, v: Tensor, at_v: Tensor, weights: list[Tensor]) -> tuple[Tensor, ...]:
        """A step of Cox and Matthews (2002), N at its end, and its error estimate.

        Using that N for the last stage gives a third-order result, to which the estimate is the
        difference; and the next step starts from the same N, so it costs nothing.
        """
        whole, half, midway, first, middle, last = weights
        drifted = half * v
        a = torch.addcmul(drifted, midway, at_v)
        at_a = self.nonlinear(a)
        at_b = self.nonlinear(torch.addcmul(drifted, midway, at_a))
        at_c = self.nonlinear(torch.addcmul(half * a, midway, at_v.lerp(at_b, 2)))
        end = (whole * v).addcmul_(first, at_v).addcmul_(middle, at_a + at_b).addcmul_(last, at_c)
        at_end = self.nonlinear(end)
        return end, at_end, last * (at_c - at_end)


def _weights(symbol: Tensor, h: float, like: Tensor) -> list[Tensor]:
    # Means over a circle avoid the cancellation near z = 0 (Kassam and Trefethen 2005).
    circle = torch.exp(2j * math.pi * (torch.arange(32, dtype=torch.float64) + 0.5) / 32)
    z = h * symbol[..., None] + circle
    grown = z.exp()
    means = [
        (h * weight).mean(-1)
        for weight in (
            ((z / 2).exp() - 1) / z,
            (-4 - z + grown * (4 - 3 * z + z**2)) / z**3,
            2 * (2 + z + grown * (z - 2)) / z**3,
            (-4 - 3 * z - z**2 + grown * (4 - z)) / z**3,
        )
    ]
    weights = [(h * symbol).exp(), (h * symbol / 2).exp(), *means]
    return [(weight if like.is_complex() else weight.real).to(like) for weight in weights]


def _share(error: Tensor, modes: Tensor) -> float:
    size, scale = (float(values.detach().abs().max()) for values in (error, modes))
    return size / scale if size else 0.0
