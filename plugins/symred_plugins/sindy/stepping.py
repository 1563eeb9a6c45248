"""One time step of found equations, by Kutta's 3/8 rule.

`in_torch` is the plain form, which can be differentiated. A forecast of a few states spends nearly
all its time on the cost of torch's calls, so `in_numpy` takes the same steps with fewer, cheaper
ones. `tests/benchmarks/test_fast_forms.py` measures the gain.
"""

from functools import lru_cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.functional import pad

from symred.data.controls import NODES, along
from symred.numerics.equations import Equations
from symred.numerics.ode import advance, advance_driven

Array = NDArray[np.float64]

TABLEAU = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [-1, 3, 0, 0], [3, -3, 3, 0]]) / 3
WEIGHTS = np.array([1, 3, 3, 1]) / 8
"""Of the rates at the four stages: in each stage, and in the result. The stages lie a third of a
step apart."""


def stepped(
    equations: Equations, latents: Tensor, course: Tensor | None, dt: float, substeps: int
) -> Tensor:
    """The latents after `dt`, followed by the change of each phase.

    Any parameters and inputs take the `course` (batch, node, control).
    """
    given = [latents, equations.coefficients, *([] if course is None else [course])]
    is_traced = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    is_plain = not is_traced and all(map(_is_only_numbers, given))
    return (in_numpy if is_plain else in_torch)(equations, latents, course, dt, substeps)


def in_torch(
    equations: Equations, latents: Tensor, course: Tensor | None, dt: float, substeps: int
) -> Tensor:
    """`stepped`, on any device and with derivatives."""
    state = pad(latents, (0, len(equations.phase_names)))
    if course is None or not equations.inputs:
        field = partial(equations.of_latents, controls=None if course is None else course[:, 0])
        return advance(field, state, dt, "rk4", substeps)

    def driven(rows: Tensor, share: Tensor) -> Tensor:
        return equations.of_latents(rows, along(course, share))

    return advance_driven(driven, state, dt, "rk4", substeps)


def in_numpy(
    equations: Equations, latents: Tensor, course: Tensor | None, dt: float, substeps: int
) -> Tensor:
    """`stepped`, with one row for each variable and one column for each state."""
    library, size, batch = equations.library, equations.size, len(latents)
    count, first = library.variables, size - len(equations.names)
    factors, coefficients = library.factors.numpy().T, equations.coefficients.numpy().T
    centre = None if library.centre is None else library.centre.numpy()[:, None]
    origin, unit = _scaling(equations, first + len(coefficients))
    controls = None if course is None else _at_stages(course.numpy(), substeps)

    # The state, and then its rates at the four stages.
    parts = np.zeros((5, first + len(coefficients), batch))
    parts[0, :size] = latents.numpy().T
    start = parts[0].copy()
    parts[0] = at_start = origin + unit * start
    flat, blends = parts.reshape(5, -1), _blends(dt / substeps)
    table = np.ones((1 + (3 * count + len(library.formulas) if library.periodic else count), batch))
    variables = table[1 : 1 + count]
    own, others = variables[:size], variables[size:]
    stages = [
        (blends[i, : i + 1], flat[: i + 1, : size * batch], rates[:first], rates[first:])
        for i, rates in enumerate(parts[1:])
    ]
    with np.errstate(all="ignore"):
        for step in range(substeps):
            for stage, (blend, earlier, lower, highest) in enumerate(stages):
                np.matmul(blend, earlier, own.reshape(-1))
                if controls is not None:
                    others[:] = controls[3 * step + stage]
                if first:
                    lower[:] = own[first:]
                if library.periodic:
                    found = (f(torch.from_numpy(variables)).numpy()[None] for f in library.formulas)
                    np.concatenate(
                        [np.sin(variables), np.cos(variables), *found], out=table[1 + count :]
                    )
                if centre is not None:
                    variables -= centre
                np.matmul(coefficients, np.multiply.reduce(table.take(factors, 0)), highest)
            flat[0] = blends[-1] @ flat
        later = start + (parts[0] - at_start) / unit
    return torch.from_numpy(later.T.copy()).to(latents)


def _is_only_numbers(values: Tensor) -> bool:
    """Whether they are in double precision on the CPU, and torch follows no derivative of them."""
    return (
        type(values) is Tensor
        and not torch.compiler.is_compiling()
        and (values.is_cpu and values.dtype == torch.float64 and not values.requires_grad)
        and torch.func.debug_unwrap(values) is values
        and forward_ad.unpack_dual(values).tangent is None
    )


def _scaling(equations: Equations, rows: int) -> tuple[Array, Array]:
    """Columns by which origin + unit · latent gives the variables, their rates and the phases."""
    origin, unit = np.zeros((rows, 1)), np.ones((rows, 1))
    if equations.origin is not None and equations.unit is not None:
        origin[: len(equations.names), 0] = equations.origin.numpy()
        unit[: equations.size].reshape(equations.order, -1)[:] = equations.unit.numpy()
    return origin, unit


def _at_stages(course: Array, substeps: int) -> Array:
    """The controls (time, control, batch) at every third of a substep."""
    first = course[:, :1]
    return np.asarray(first + _interpolation(substeps) @ (course - first)).transpose(1, 2, 0)


@lru_cache(32)
def _interpolation(substeps: int) -> Array:
    shares = torch.linspace(0, 1, 3 * substeps + 1, dtype=torch.float64)[:, None]
    return along(torch.eye(NODES, dtype=torch.float64).expand(len(shares), -1, -1), shares).numpy()


@lru_cache(32)
def _blends(step: float) -> Array:
    """The weights of the state and of the four rates: in each stage, and in the result."""
    return np.column_stack([np.ones(5), step * np.vstack([TABLEAU, WEIGHTS])])
