"""The exponential integrator for semilinear equations v' = Lv + N(v), with L diagonal."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from symred.errors import UserError

State = TypeVar("State")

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
    to_modes: Callable[[Tensor], Tensor] = torch.as_tensor
    to_grid: Callable[[Tensor], Tensor] = torch.as_tensor
    """Between states and those coordinates; by default, states are given in them."""

    def derivative(self, states: Tensor) -> Tensor:
        modes = self.to_modes(states)
        return self.to_grid(self.symbol.to(modes) * modes + self.nonlinear(modes))

    def march(self, states: Tensor, dt: float, step: float | None = None) -> Iterator[Tensor]:
        """The solution at dt, 2 dt, ..., each reached in a whole number of equal steps.

        They are at most `step` long. Without one, they are as long as keeps each step's error
        estimate under `TOLERANCE` of the batch's largest mode, which also keeps them stable.
        """
        modes = self.to_modes(states)
        like = modes.new_empty(0)
        weights = lru_cache(16)(lambda count: etdrk4_weights(self.symbol, dt / count, like))

        def attempt(before: Any, count: int) -> tuple[Any, float]:
            *after, worst = etdrk4(
                lambda _, v: self.nonlinear(v),
                None,
                before[0],
                before[1],
                weights(count),
                count,
                not step,
            )
            return after, worst

        start = (modes, self.nonlinear(modes))
        return (self.to_grid(later[0]) for later in controlled(attempt, start, dt, step))


def etdrk4(
    nonlinear: Any, terms: Any, v: Any, at_v: Any, weights: Any, count: int, judged: bool
) -> tuple[Any, Any, float]:
    """Steps of Cox and Matthews (2002): their end, N there, and their worst error over TOLERANCE.

    Using N at a step's end for its last stage gives a third-order result, to which the error
    estimate is the difference; and the next step starts from the same N, so it costs nothing.
    This runs on tensors as it stands, and on arrays once compiled.
    """
    whole, half, midway, twice, less, first, middle, last = weights
    worst = 0.0
    for _ in range(count):
        a = blend((half, midway), (v, at_v))
        at_a = nonlinear(terms, a)
        at_b = nonlinear(terms, blend((half, midway), (v, at_a)))
        at_c = nonlinear(terms, blend((half, twice, less), (a, at_b, at_v)))
        v = blend((whole, first, middle, middle, last), (v, at_v, at_a, at_b, at_c))
        at_v = nonlinear(terms, v)
        if judged:
            error, size = largest(last * (at_c - at_v)), largest(v)
            if not error <= size < math.inf:
                return v, at_v, math.inf
            worst = max(worst, error / size / TOLERANCE if error else 0.0)
            if worst > 1:
                break
    return v, at_v, worst


def blend(weights: Any, values: Any) -> Any:
    """Σ weight · value."""
    total = weights[0] * values[0]
    for weight, value in zip(weights[1:], values[1:], strict=True):
        total.addcmul_(weight, value)
    return total


def largest(values: Any) -> float:
    return float(abs(values).max())


def controlled(
    attempt: Callable[[State, int], tuple[State, float]],
    state: State,
    dt: float,
    step: float | None,
) -> Iterator[State]:
    """Cross one `dt` after another, in as many steps as an `attempt` needs to err by at most 1."""
    count, wait = math.ceil(dt / step - 1e-9) if step else 1, 0
    while count <= MOST_STEPS:
        ahead, worst = attempt(state, count)
        if worst <= 1:
            state, wait = ahead, wait - 1
            yield state
        else:
            wait = PATIENCE
        change = min(max(1.05 * worst**0.25, 0.5), 4)  # The estimate falls as h⁴.
        if not step and (change > 1 or wait <= 0):
            count = math.ceil(count * change)
    raise UserError(
        f"The solver would need over {MOST_STEPS:,} steps for one dt: the solution blew up, or "
        "the start is far too large. Check the start and dt."
    )


def etdrk4_weights(symbol: Tensor, h: float, like: Tensor) -> list[Tensor]:
    # Means over a circle avoid the cancellation near z = 0 (Kassam and Trefethen 2005).
    circle = torch.exp(2j * math.pi * (torch.arange(32, dtype=torch.float64) + 0.5) / 32)
    # A symbol takes few values, most of them many times.
    values, places = np.unique(symbol.cpu().numpy(), return_inverse=True)
    symbol = torch.from_numpy(values)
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
    weights = [
        (h * symbol).exp(),
        (h * symbol / 2).exp(),
        means[0],
        2 * means[0],
        -means[0],
        *means[1:],
    ]
    return [(w if like.is_complex() else w.real)[places].to(like) for w in weights]
