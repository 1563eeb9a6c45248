"""Steps of an autonomous ODE y' = f(y) for a batch of states, and time derivatives of maps."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Literal

import torch
from torch import Tensor

from symred.errors import UserError

Field = Callable[[Tensor], Tensor]
"""A vector field: from a batch of states to their time derivatives, in the same shape."""
Solver = Literal[
    "euler", "midpoint", "rk4", "heun3", "bosh3", "fehlberg2", "adaptive_heun", "dopri5", "dopri8"
]
"""The integrators of torchdiffeq that `advance` takes."""
FIXED_STEP = ("euler", "midpoint", "rk4", "heun3")
"""Those among them that do not choose their own steps."""

MODEL_RTOL, MODEL_ATOL = 1e-6, 1e-8
"""The tolerances of an adaptive solver in a model. They are about the tightest that states of
order one can meet in single precision."""
SYSTEM_RTOL, SYSTEM_ATOL = 1e-9, 1e-10
"""The tolerances in simulating a system, the second as a share of each variable's size. They keep
the solver's error well below the rounding of data in single precision."""
MOST_STEPS = 5000
"""A simulation that needs more steps between two snapshots is taken to have blown up, or to be too
stiff. The value is a convention, which makes that refusal come in seconds."""


def advance(field: Field, states: Tensor, dt: float, solver: Solver, substeps: int = 1) -> Tensor:
    """Integrate y' = field(y) over `dt` from the states (batch, size).

    A fixed-step solver takes `substeps` equal steps, and an adaptive one chooses its own. Torch
    can differentiate the result.

    Example:
        >>> advance(torch.neg, torch.ones(1, 1), 1.0, "rk4", substeps=10)  # exp(-1)
        tensor([[0.3679]])
    """
    if dt == 0:
        return states
    if solver not in _FAST_FORMS:
        return torchdiffeq_advance(field, states, dt, solver, substeps)
    for _ in range(substeps):
        states = _FAST_FORMS[solver](field, states, dt / substeps)
    return states


def advance_driven(
    field: Callable[[Tensor, Tensor], Tensor],
    states: Tensor,
    dt: float,
    solver: Solver,
    substeps: int = 1,
) -> Tensor:
    """`advance` for y' = field(y, s), where the column s is the share of `dt` that has passed.

    Example:
        >>> advance_driven(lambda y, s: s, torch.zeros(1, 1), 4.0, "midpoint")  # ∫ t/4 dt
        tensor([[2.]])
    """

    def with_clock(rows: Tensor) -> Tensor:
        return torch.nn.functional.pad(field(rows[:, :-1], rows[:, -1:]), (0, 1), value=1 / dt)

    return advance(with_clock, torch.nn.functional.pad(states, (0, 1)), dt, solver, substeps)[
        :, :-1
    ]


def solve(field: Field, states: Tensor, dt: float) -> Tensor:
    """Integrate over `dt` as a system's own solver does, to a relative error of about 1e-9.

    The states (batch, *state) are in double precision. The method is Dormand and Prince's.

    Example:
        >>> round(solve(torch.neg, torch.ones(1, 1).double(), 1.0).item(), 8)
        0.36787944
    """
    from torchdiffeq import odeint

    times = torch.tensor([0, dt], dtype=torch.float64, device=states.device)
    # A variable that is zero in the whole batch still needs a size to measure its error by.
    sizes = states.abs().amax(0, keepdim=True).clamp(min=1e-6 * float(states.abs().max()) or 1e-30)
    tolerances = {"rtol": SYSTEM_RTOL, "atol": SYSTEM_ATOL * sizes}
    options = {"max_num_steps": MOST_STEPS, "first_step": dt, "norm": lambda y: y.abs().max()}
    try:
        path = odeint(lambda _, y: field(y), states, times, **tolerances, options=options)
    except AssertionError:
        raise UserError(
            "The solver cannot go on: the solution blows up or leaves the equations' domain, or "
            "they are too stiff. Check the equations, the starts and dt."
        ) from None
    return torch.as_tensor(path[-1])


def jvp[Image](
    function: Callable[[Tensor], Image], values: Tensor, rates: Tensor
) -> tuple[Image, Image]:
    """f(y) and the Jacobian-vector product f'(y) ẏ, for y = `values` and ẏ = `rates`.

    Example:
        >>> jvp(torch.square, torch.tensor([3.0]), torch.tensor([0.5]))
        (tensor([9.]), tensor([3.]))
    """
    _load_forward_mode()
    image, rate, *_ = torch.func.jvp(function, (values.contiguous(),), (rates.contiguous(),))
    return image, rate


def on_states(function: Field, rows: Tensor, order: int) -> Tensor:
    """Apply a map f of values to rows of states. At `order` 2, (y, ẏ) becomes (f(y), f'(y) ẏ)."""
    return function(rows) if order == 1 else torch.cat(jvp(function, *rows.chunk(2, 1)), 1)


def torchdiffeq_advance(
    field: Field, states: Tensor, dt: float, solver: Solver, substeps: int = 1
) -> Tensor:
    """`advance`, always through torchdiffeq. It is what the fast forms are tested against."""
    from torchdiffeq import odeint

    steps = substeps if solver in FIXED_STEP else 1
    times = torch.linspace(0, dt, steps + 1, dtype=torch.float64, device=states.device)
    # Adaptive steps are shared, so one state that is not finite would abort the whole batch.
    finite = states.isfinite().all(-1, keepdim=True)
    starts = torch.where(finite, states, 0)
    path = odeint(
        lambda _, y: field(y), starts, times, method=solver, rtol=MODEL_RTOL, atol=MODEL_ATOL
    )
    return torch.where(finite, path[-1], torch.nan)


@cache
def _load_forward_mode() -> None:
    """At its first product, PyTorch warns of its own use of TorchScript, which no user can help."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        torch.func.jvp(torch.neg, (torch.ones(1),), (torch.ones(1),))


def _euler(field: Field, y: Tensor, h: float) -> Tensor:
    return y.add(field(y), alpha=h)


def _midpoint(field: Field, y: Tensor, h: float) -> Tensor:
    return y.add(field(y.add(field(y), alpha=h / 2)), alpha=h)


def _three_eighths(field: Field, y: Tensor, h: float) -> Tensor:
    """Kutta's 3/8 rule, which is the fourth-order method that torchdiffeq calls rk4."""
    k1 = field(y)
    k2 = field(y.add(k1, alpha=h / 3))
    k3 = field(y.add(k2.sub(k1, alpha=1 / 3), alpha=h))
    k4 = field(y.add(k1 - k2 + k3, alpha=h))
    return y.add((k1 + k4).add(k2 + k3, alpha=3), alpha=h / 8)


# These are torchdiffeq's own rules. Its set-up for each call makes a step of a single forecast
# three to six times as long, as tests/benchmarks/test_fast_forms.py measures.
_FAST_FORMS = {"euler": _euler, "midpoint": _midpoint, "rk4": _three_eighths}
