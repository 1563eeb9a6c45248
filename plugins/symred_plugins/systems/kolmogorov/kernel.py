"""A faster form of `vorticity_equation` for small grids, which the tests hold to the plain one.

Transforms are products with small real matrices, and whole steps are compiled.
tests/benchmarks/test_fast_forms.py measures what that gains.
"""

from functools import partial
from typing import Any

import numpy as np
import torch

from symred.numerics.compiled import Array, Compiled, as_arrays, kernel, steps
from symred.numerics.fourier import Waves
from symred.numerics.loops import aligned, analyse, synthesise
from symred.numerics.semilinear import blend


def compiled_equation(
    x: Waves, y: Waves, *, reynolds: float, wavenumber: int, precision: torch.dtype
) -> Compiled:
    """`vorticity_equation` in the waves along x and y, for states of one precision.

    Modes are laid out (x, batch, y), so that a transform along either axis is one product.
    """
    arrays = partial(as_arrays, precision)
    kx, ky = x.wavenumbers[:, None, None], y.wavenumbers
    laplacian, forcing = -(kx**2) - ky**2, 0 * kx * ky
    forcing[0, 0, wavenumber] = -wavenumber
    stream = (-1 / laplacian).nan_to_num(posinf=0, neginf=0)
    from_x, to_x, from_y, to_y = arrays(x.synthesis.T, x.analysis.T, y.synthesis, y.analysis)
    # Each matrix along x comes as two halves: the cosines', and the sines'.
    synthesis, analysis = x.on_half_grid()
    along_x = (
        *(half.T for half in x.halves(synthesis)),
        *(-half.T for half in x.halves(x.derivative @ synthesis)),
        *x.halves(analysis.T),
        *x.halves(-(analysis @ x.derivative).T),
    )
    along_y = (y.synthesis, y.derivative @ y.synthesis, y.analysis, y.analysis @ y.derivative)
    return Compiled(
        symbol=laplacian / reynolds,
        factors=arrays(stream, kx**2 - ky**2, forcing),
        matrices=arrays(*along_x, *along_y),
        nonlinear=_nonlinear,
        steps=_steps,
        to_modes=lambda fields: (to_x @ fields @ to_y).swapaxes(0, 1),
        to_grid=lambda modes: np.matmul(from_x, (modes @ from_y).swapaxes(0, 1)),
    )


@kernel
def _nonlinear(terms: Any, vorticity: Array) -> Any:
    """u·∇ω = ∂xy(v² - u²) + (∂xx - ∂yy)(uv) takes four transforms (Basdevant 1983).

    Each field is held as its even and its odd part in x, on half the grid, which halves their cost.
    """
    (stream, difference, forcing), matrices = terms
    cos, sin, cos_dx, sin_dx, to_cos, to_sin, to_cos_dx, to_sin_dx = matrices[:8]
    from_y, from_dy, to_y, to_dy = matrices[8:]
    (half, evens), (columns, points) = cos.shape, from_y.shape
    psi = blend((stream,), (vorticity,)).reshape(-1, columns)
    waves, length = 2 * evens - 1, len(psi) // (2 * evens - 1) * points
    room = aligned((2 * waves + 4 * half) * length, vorticity).reshape(-1, length)
    u, v, parts = room[:waves], room[waves : 2 * waves], room[2 * waves :].reshape(4, half, -1)
    u_even, u_odd, v_even, v_odd = parts[0], parts[1], parts[2], parts[3]
    np.dot(psi, from_dy, u.reshape(-1, points))
    synthesise(cos, u[:evens], u_even)
    synthesise(sin, u[evens:], u_odd)
    np.dot(psi, from_y, v.reshape(-1, points))
    synthesise(sin_dx, v[evens:], v_even)
    synthesise(cos_dx, v[:evens], v_odd)
    # From here on, the arrays of u hold the normal stress, and those of v the shear stress.
    _multiply(u_even.ravel(), u_odd.ravel(), v_even.ravel(), v_odd.ravel())
    analyse(to_cos_dx, u_odd, u[:evens])
    analyse(to_sin_dx, u_even, u[evens:])
    analyse(to_cos, v_even, v[:evens])
    analyse(to_sin, v_odd, v[evens:])
    normal, shear = (u.reshape(-1, points) @ to_dy).ravel(), (v.reshape(-1, points) @ to_y).ravel()
    for i in range(len(normal)):
        normal[i] += difference[i] * shear[i] + forcing[i]
    return normal


@kernel
def _multiply(u_even: Array, u_odd: Array, v_even: Array, v_odd: Array) -> None:
    """In place: u becomes v² - u², and v becomes uv."""
    for i in range(len(u_even)):
        a, b, c, d = u_even[i], u_odd[i], v_even[i], v_odd[i]
        odd = c * d - a * b
        u_even[i], u_odd[i] = c * c + d * d - a * a - b * b, odd + odd
        v_even[i], v_odd[i] = a * c + b * d, a * d + b * c


@kernel
def _steps(terms: Any, v: Array, at_v: Array, weights: Any, count: int, judged: bool) -> Any:
    return steps(_nonlinear, terms, v, at_v, weights, count, judged)
