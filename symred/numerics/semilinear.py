"""The exponential integrator for semilinear equations v' = Lv + N(v), with L diagonal."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from symred.errors import UserError

Step = Callable[[Tensor], Tensor]

MOST_SUBSTEPS = 100_000


@dataclass(frozen=True)
class Semilinear:
    """An equation in the coordinates (usually Fourier modes) where its linear part is diagonal."""

    symbol: Tensor
    """The diagonal of L, in double precision."""
    nonlinear: Step
    longest_step: Callable[[Tensor], float]
    """A step that is stable and accurate for the next `span` of time from these states."""
    span: float

    def derivative(self, modes: Tensor) -> Tensor:
        return self.symbol.to(modes) * modes + self.nonlinear(modes)

    def march(self, modes: Tensor, dt: float) -> Iterator[Tensor]:
        """The solution at dt, 2 dt, ..., each reached in a whole number of steps."""
        spans = math.ceil(dt / self.span)
        like = modes.new_empty(0)
        stepper = cache(lambda count: etdrk4(self.symbol, self.nonlinear, dt / spans / count, like))
        while True:
            for _ in range(spans):
                needed = dt / spans / max(self.longest_step(modes), math.ulp(1.0))
                if not needed <= MOST_SUBSTEPS:
                    raise UserError(
                        "The state is too large to integrate: the solution blew up, or the "
                        "start is in other units. Check the start, or refine the grid."
                    )
                count = max(1, math.ceil(needed - 1e-9))
                for _ in range(count):
                    modes = stepper(count)(modes)
            yield modes


def etdrk4(symbol: Tensor, nonlinear: Step, h: float, like: Tensor) -> Step:
    """One step h of Cox and Matthews (2002), for states with the type and device of `like`."""
    # Means over a circle avoid the cancellation near z = 0 (Kassam and Trefethen 2005).
    circle = torch.exp(2j * math.pi * (torch.arange(32, dtype=torch.float64) + 0.5) / 32)
    z = h * symbol[..., None] + circle
    grown = z.exp()
    whole, half, midway, first, middle, last = (
        weight.mean(-1).to(like)
        for weight in (
            (h * symbol[..., None]).exp(),
            (h * symbol[..., None] / 2).exp(),
            h * ((z / 2).exp() - 1) / z,
            h * (-4 - z + grown * (4 - 3 * z + z**2)) / z**3,
            2 * h * (2 + z + grown * (z - 2)) / z**3,
            h * (-4 - 3 * z - z**2 + grown * (4 - z)) / z**3,
        )
    )

    def step(v: Tensor) -> Tensor:
        drifted, at_v = half * v, nonlinear(v)
        a = torch.addcmul(drifted, midway, at_v)
        at_a = nonlinear(a)
        at_b = nonlinear(torch.addcmul(drifted, midway, at_a))
        at_c = nonlinear(torch.addcmul(half * a, midway, 2 * at_b - at_v))
        return (whole * v).addcmul_(first, at_v).addcmul_(middle, at_a + at_b).addcmul_(last, at_c)

    return step
