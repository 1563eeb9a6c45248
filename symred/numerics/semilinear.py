"""The exponential integrator for semilinear equations v' = Lv + N(v), with L diagonal."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symred.errors import UserError

TOLERANCE = 2e-5
"""The largest estimated error of a step, as a share of the largest mode. The estimate is of lower
order than the step, so the true error is smaller. The tests hold the outcome to an independent
solver: Kolmogorov flow must agree with it to 1e-4 after ten time units."""
MOST_STEPS = 1_000_000
"""A solution that needs more steps between two snapshots is taken to have blown up."""
PATIENCE = 16
"""Intervals to wait after a rejected one before trying longer steps again. It is a convention that
keeps the step from swinging about its limit of stability, and does not loosen the tolerance."""
SAFETY, LEAST_CHANGE, MOST_CHANGE = 1.05, 0.5, 4
"""The usual guards of step control: a few more steps are taken than the estimate asks for, and
their number is at most halved or quadrupled at once."""
CONTOUR_POINTS = 32
"""Points on the circle that the weights are averaged over. With as many, the mean is exact to
double precision (Kassam and Trefethen 2005)."""


@dataclass(frozen=True)
class Semilinear:
    """The equation v' = Lv + N(v) in coordinates, usually Fourier modes, in which L is diagonal.

    Example:
        The logistic equation v' = v - v² settles at 1.

        >>> logistic = Semilinear(torch.ones(1).double(), lambda v: -(v**2))
        >>> next(logistic.march(torch.tensor([[0.1]]), dt=20.0))
        tensor([[1.0000]])
    """

    symbol: Tensor
    """The diagonal of L, in double precision."""
    nonlinear: Callable[[Tensor], Tensor]
    """N, from a batch of modes to a batch of modes."""
    to_modes: Callable[[Tensor], Tensor] = torch.as_tensor
    """From states to modes. By default, states are given as modes."""
    to_grid: Callable[[Tensor], Tensor] = torch.as_tensor
    """From modes back to states."""

    def derivative(self, states: Tensor) -> Tensor:
        """The time derivative of the states (batch, *state)."""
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

        def nonlinear(_: None, v: Tensor) -> Tensor:
            return self.nonlinear(v)

        def attempt(before: Any, count: int) -> tuple[Any, float]:
            v, at_v = before
            *after, worst = etdrk4(nonlinear, None, v, at_v, weights(count), count, not step)
            return after, worst

        start = (modes, self.nonlinear(modes))
        return (self.to_grid(later[0]) for later in controlled(attempt, start, dt, step))


def etdrk4(
    nonlinear: Any, terms: Any, v: Any, at_v: Any, weights: Any, count: int, judged: bool
) -> tuple[Any, Any, float]:
    """Take `count` steps of the fourth-order exponential method of Cox and Matthews (2002).

    Using N at a step's end in place of its last stage gives a third-order result. The difference
    estimates the error, and costs nothing, since the next step starts from that same N. This
    function runs on tensors as it stands, and on arrays once it is compiled.

    Args:
        nonlinear: Gives N as `nonlinear(terms, modes)`.
        terms: Whatever `nonlinear` needs besides the modes.
        v: The modes to start from.
        at_v: N(v).
        weights: Those of `etdrk4_weights` for this length of step.
        count: The number of steps.
        judged: Whether to estimate the error, and to stop once it is too large.

    Returns:
        The last modes, N there, and the worst estimated error over `TOLERANCE`.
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
    """The largest modulus among the values."""
    return float(abs(values).max())


def controlled[State](
    attempt: Callable[[State, int], tuple[State, float]],
    state: State,
    dt: float,
    step: float | None,
) -> Iterator[State]:
    """The state after one `dt` after another, with the number of steps under control.

    `attempt(state, count)` crosses `dt` in `count` steps, and gives the result with its error over
    the tolerance. An attempt whose error is over 1 is repeated with more steps. If the longest
    `step` is given, the count is fixed.
    """
    # The small term keeps rounding from adding a step where `step` divides `dt`.
    count, wait = math.ceil(dt / step - 1e-9) if step else 1, 0
    while count <= MOST_STEPS:
        ahead, worst = attempt(state, count)
        if worst <= 1:
            state, wait = ahead, wait - 1
            yield state
        else:
            wait = PATIENCE
        # The estimate falls as the fourth power of the step.
        change = min(max(SAFETY * worst**0.25, LEAST_CHANGE), MOST_CHANGE)
        if not step and (change > 1 or wait <= 0):
            count = math.ceil(count * change)
    raise UserError(
        f"The solver would need over {MOST_STEPS:,} steps for one dt: the solution blew up, or "
        "the start is far too large. Check the start and dt."
    )


def etdrk4_weights(symbol: Tensor, h: float, like: Tensor) -> list[Tensor]:
    """The factors of a step of length `h` on each mode, in the type and on the device of `like`.

    With z = hL, they are eᶻ, exp(z/2), Q = h (exp(z/2) - 1) / z, 2Q and -Q for the stages, and then
    the weights of N at the first, at the two middle and at the last stage.
    """
    # Means over a circle avoid the cancellation near z = 0 (Kassam and Trefethen 2005).
    places = torch.arange(CONTOUR_POINTS, dtype=torch.float64) + 0.5
    circle = torch.exp(2j * math.pi * places / CONTOUR_POINTS)
    # A symbol takes few values, most of them many times.
    values, inverse = np.unique(symbol.numpy(), return_inverse=True)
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
    return [(w if like.is_complex() else w.real)[inverse].to(like) for w in weights]
