"""A faster form of `kuramoto_sivashinsky_equation`, which the tests hold to the plain one.

Transforms are products with small real matrices, and whole steps are compiled.
tests/benchmarks/test_fast_forms.py measures what that gains.
"""

from typing import Any

import torch

from symred.numerics.compiled import Array, Compiled, as_arrays, kernel, steps
from symred.numerics.fourier import Waves
from symred.numerics.loops import aligned, analyse, synthesise


def compiled_equation(*, size: int, length: float, precision: torch.dtype) -> Compiled:
    """The equation on `size` points of a periodic line, for states of one precision.

    Modes are laid out (wave, batch), so that loops run along the batch.
    """
    x = Waves(size, length)
    from_waves, to_waves = as_arrays(precision, x.synthesis, x.analysis.T)
    synthesis, analysis = x.on_half_grid()
    halves = (
        *(half.T for half in x.halves(synthesis)),
        *x.halves(-(analysis @ x.derivative).T / 2),
    )
    return Compiled(
        symbol=(x.wavenumbers**2 - x.wavenumbers**4)[:, None],
        factors=(),
        matrices=as_arrays(precision, *halves),
        nonlinear=_nonlinear,
        steps=_steps,
        to_modes=lambda fields: to_waves @ fields.T,
        to_grid=lambda modes: modes.T @ from_waves,
    )


@kernel
def _nonlinear(terms: Any, modes: Array) -> Any:
    """The field is held as its even and its odd part on half the grid, which halves the cost."""
    cos, sin, to_cos, to_sin = terms[1]
    (points, evens), waves = cos.shape, len(to_cos) + len(to_sin)
    v = modes.reshape(waves, -1)
    room = aligned((waves + 2 * points) * v.shape[1], modes).reshape(-1, v.shape[1])
    result, even, odd = room[:waves], room[waves : waves + points], room[waves + points :]
    synthesise(cos, v[:evens], even)
    synthesise(sin, v[evens:], odd)
    _square(even.ravel(), odd.ravel())
    analyse(to_cos, odd, result[:evens])
    analyse(to_sin, even, result[evens:])
    return result.ravel()


@kernel
def _square(even: Array, odd: Array) -> None:
    """In place: the two parts of u become those of u²."""
    for i in range(len(even)):
        a, b = even[i], odd[i]
        even[i], odd[i] = a * a + b * b, (a + a) * b


@kernel
def _steps(terms: Any, v: Array, at_v: Array, weights: Any, count: int, judged: bool) -> Any:
    return steps(_nonlinear, terms, v, at_v, weights, count, judged)
