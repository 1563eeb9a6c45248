"""The λ-ω reaction-diffusion equation, pseudo-spectral on a periodic square."""

import torch
from torch import Tensor
from torch.fft import fft2, ifft2

from symred.numerics.fourier import wavenumbers
from symred.numerics.semilinear import Semilinear


def lambda_omega_equation(*, size: int, side: float, diffusion: float, beta: float) -> Semilinear:
    """w_t = w + D∇²w - (1 + iβ)|w|²w for w = u + iv. The cubic term is not dealiased.

    States have the shape (batch, size, size, 2), with u and v along the last axis.

    Example:
        A uniform state of modulus 1 turns clockwise at the rate β.

        >>> equation = lambda_omega_equation(size=4, side=20.0, diffusion=0.1, beta=3.0)
        >>> uniform = torch.tensor([1.0, 0.0]).repeat(1, 4, 4, 1)
        >>> equation.derivative(uniform)[0, 0, 0]
        tensor([ 0., -3.])
    """
    k = wavenumbers(size, side)
    laplacian = -(k[:, None] ** 2 + k**2)

    def nonlinear(modes: Tensor) -> Tensor:
        w = ifft2(modes)
        return torch.as_tensor(fft2(w * w.conj() * w * -(1 + 1j * beta)))

    return Semilinear(
        1 + diffusion * laplacian,
        nonlinear,
        to_modes=lambda states: fft2(torch.view_as_complex(states)),
        to_grid=lambda modes: torch.view_as_real(ifft2(modes)),
    )
