"""One step of an autonomous ODE, for a batch of states."""

from collections.abc import Callable
from typing import Literal, TypeVar

import torch
from torch import Tensor

from symred.errors import UserError

MOST_STEPS = 5000

Field = Callable[[Tensor], Tensor]
Image = TypeVar("Image")
Solver = Literal[
    "euler", "midpoint", "rk4", "heun3", "bosh3", "fehlberg2", "adaptive_heun", "dopri5", "dopri8"
]
FIXED_STEP = ("euler", "midpoint", "rk4", "heun3")


def advance(field: Field, states: Tensor, dt: float, solver: Solver, substeps: int = 1) -> Tensor:
    """Integrate y' = field(y) over `dt`. Adaptive solvers choose their own steps."""
    if dt == 0:
        return states
    if solver not in _BY_HAND:
        return torchdiffeq_advance(field, states, dt, solver, substeps)
    for _ in range(substeps):
        states = _BY_HAND[solver](field, states, dt / substeps)
    return states


def solve(field: Field, states: Tensor, dt: float) -> Tensor:
    """Integrate over `dt` to nearly double precision, as a system's own solver."""
    from torchdiffeq import odeint

    times = torch.tensor([0, dt], dtype=torch.float64, device=states.device)
    sizes = states.abs().amax(0, keepdim=True).clamp(min=1e-6 * float(states.abs().max()) or 1e-30)
    options = {"max_num_steps": MOST_STEPS, "first_step": dt, "norm": lambda y: y.abs().max()}
    try:
        path = odeint(
            lambda _, y: field(y), states, times, rtol=1e-9, atol=1e-10 * sizes, options=options
        )
    except AssertionError:
        raise UserError(
            "The solver cannot go on: the solution blows up or leaves the equations' domain, or "
            "they are too stiff. Check the equations, the starts and dt."
        ) from None
    return torch.as_tensor(path[-1])


def jvp(function: Callable[[Tensor], Image], values: Tensor, rates: Tensor) -> tuple[Image, Image]:
    """f(y), and its time derivative when y changes at `rates`."""
    image, rate, *_ = torch.func.jvp(function, (values.contiguous(),), (rates.contiguous(),))
    return image, rate


def on_states(function: Field, rows: Tensor, order: int) -> Tensor:
    """Apply a map of values to states, whose rows at order 2 are a value and then its rate."""
    return function(rows) if order == 1 else torch.cat(jvp(function, *rows.chunk(2, 1)), 1)


def torchdiffeq_advance(
    field: Field, states: Tensor, dt: float, solver: Solver, substeps: int = 1
) -> Tensor:
    from torchdiffeq import odeint

    steps = substeps if solver in FIXED_STEP else 1
    times = torch.linspace(0, dt, steps + 1, dtype=torch.float64, device=states.device)
    # Adaptive steps are shared, so one state that is not finite would abort the whole batch.
    finite = states.isfinite().all(-1, keepdim=True)
    starts = torch.where(finite, states, 0)
    path = odeint(lambda _, y: field(y), starts, times, method=solver, rtol=1e-6, atol=1e-8)
    return torch.where(finite, path[-1], torch.nan)


def _euler(field: Field, y: Tensor, h: float) -> Tensor:
    return y.add(field(y), alpha=h)


def _midpoint(field: Field, y: Tensor, h: float) -> Tensor:
    return y.add(field(y.add(field(y), alpha=h / 2)), alpha=h)


def _three_eighths(field: Field, y: Tensor, h: float) -> Tensor:
    k1 = field(y)
    k2 = field(y.add(k1, alpha=h / 3))
    k3 = field(y.add(k2.sub(k1, alpha=1 / 3), alpha=h))
    k4 = field(y.add(k1 - k2 + k3, alpha=h))
    return y.add((k1 + k4).add(k2 + k3, alpha=3), alpha=h / 8)


# The same rules as torchdiffeq's, without its overhead of some fifty operations a step.
_BY_HAND = {"euler": _euler, "midpoint": _midpoint, "rk4": _three_eighths}
