"""The vorticity equation of Kolmogorov flow, pseudo-spectral and dealiased."""

import torch
from torch import Tensor

from symred.numerics.fourier import FourierGrid
from symred.numerics.semilinear import Semilinear


def vorticity_equation(grid: FourierGrid, *, reynolds: float, wavenumber: int) -> Semilinear:
    """ω_t = ∇²ω / Re - u ω_x - v ω_y - n cos(ny), where u = ψ_y, v = -ψ_x and ∇²ψ = -ω.

    States are the vorticity ω, of shape (batch, x, y).

    Example:
        The laminar flow ω = -(Re / n) cos(ny) is steady.

        >>> grid = FourierGrid(sizes=[8, 8], periods=[2 * torch.pi, 2 * torch.pi])
        >>> laminar = -7.2 * torch.cos(2 * grid.points[1])
        >>> rate = vorticity_equation(grid, reynolds=14.4, wavenumber=2).derivative(laminar[None])
        >>> bool(rate.abs().max() < 1e-12)
        True
    """
    forcing = -wavenumber * torch.cos(wavenumber * grid.points[1])

    def gradient(modes: Tensor) -> list[Tensor]:
        return [grid.to_grid(grid.derivative(modes, axis)) for axis in (0, 1)]

    def nonlinear(omega: Tensor) -> Tensor:
        psi_x, psi_y = gradient(-grid.inverse_laplacian(omega))
        omega_x, omega_y = gradient(omega)
        u, v = psi_y, -psi_x
        return grid.to_modes(forcing.to(u) - u * omega_x - v * omega_y)

    return Semilinear(grid.laplacian / reynolds, nonlinear, grid.to_modes, grid.to_grid)
