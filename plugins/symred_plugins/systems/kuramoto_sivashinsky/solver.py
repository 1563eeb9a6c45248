"""u_t = -(u²)_x / 2 - u_xx - u_xxxx, pseudo-spectral and dealiased."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from symred.numerics.compiled import Array, Compiled, as_arrays, kernel, steps
from symred.numerics.fourier import Waves, dealiased_limit, wavenumbers
from symred.numerics.semilinear import Semilinear

MOST_DENSE_POINTS = 256
"""Above this, FFTs are quicker than matrices, whose size grows with the square."""


def front_equation(size: int, length: float, precision: torch.dtype) -> Compiled | Semilinear:
    if size <= MOST_DENSE_POINTS:
        return _by_matrices(Waves(size, length), precision)
    k = wavenumbers(size, length)[: dealiased_limit(size) + 1]
    half_slope = -0.5j * k.to(precision)

    def to_modes(fields: Tensor) -> Tensor:
        return torch.as_tensor(torch.fft.rfft(fields)[..., : len(k)])

    to_grid = partial(torch.fft.irfft, n=size)
    return Semilinear(
        k**2 - k**4, lambda v: half_slope.to(v) * to_modes(to_grid(v).square()), to_modes, to_grid
    )


def _by_matrices(x: Waves, precision: torch.dtype) -> Compiled:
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
