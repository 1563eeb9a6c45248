"""A faster form of `kuramoto_sivashinsky_equation`, which the tests hold to the plain one.

Transforms are products with small real matrices, and whole steps are compiled.
tests/benchmarks/test_fast_forms.py measures what that gains.
"""

from typing import Any

import torch

from symred.numerics.compiled import Array, Compiled, as_arrays, kernel, steps
from symred.numerics.fourier import Waves


def compiled_equation(*, size: int, length: float, precision: torch.dtype) -> Compiled:
    """The equation on `size` points of a periodic line, for states of one precision."""
    x = Waves(size, length)
    synthesis, analysis, half_slope = as_arrays(
        precision, x.synthesis, x.analysis, -x.analysis @ x.derivative / 2
    )
    return Compiled(
        symbol=x.wavenumbers**2 - x.wavenumbers**4,
        factors=(),
        matrices=(synthesis, half_slope),
        nonlinear=_nonlinear,
        steps=_steps,
        to_modes=lambda fields: fields @ analysis,
        to_grid=lambda modes: modes @ synthesis,
    )


@kernel
def _nonlinear(terms: Any, modes: Array) -> Any:
    synthesis, half_slope = terms[1]
    u = (modes.reshape(-1, len(synthesis)) @ synthesis).ravel()
    for i in range(len(u)):
        u[i] *= u[i]
    return (u.reshape(-1, len(half_slope)) @ half_slope).ravel()


@kernel
def _steps(terms: Any, v: Array, at_v: Array, weights: Any, count: int, judged: bool) -> Any:
    return steps(_nonlinear, terms, v, at_v, weights, count, judged)
