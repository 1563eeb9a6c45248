"""The Kuramoto-Sivashinsky equation, pseudo-spectral and dealiased."""

from torch import Tensor

from symred.numerics.fourier import FourierGrid
from symred.numerics.semilinear import Semilinear


def kuramoto_sivashinsky_equation(grid: FourierGrid) -> Semilinear:
    """u_t = -u_xx - u_xxxx - (u²)_x / 2, for states of shape (batch, x).

    Example:
        The wave sin(x) neither grows nor decays, so at first it only steepens.

        >>> import torch
        >>> grid = FourierGrid(sizes=[16], periods=[2 * torch.pi])
        >>> (x,) = grid.points
        >>> rate = kuramoto_sivashinsky_equation(grid).derivative(x.sin()[None])
        >>> torch.allclose(rate, -x.sin() * x.cos())
        True
    """

    def nonlinear(modes: Tensor) -> Tensor:
        u = grid.to_grid(modes)
        return -0.5 * grid.derivative(grid.to_modes(u**2), axis=0)

    return Semilinear(-grid.laplacian - grid.laplacian**2, nonlinear, grid.to_modes, grid.to_grid)
