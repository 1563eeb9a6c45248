"""The vorticity equation, pseudo-spectral and dealiased."""

import torch
from torch import Tensor

from symred.numerics.fourier import Waves
from symred.numerics.semilinear import Semilinear


class VorticityEquation:
    """Modes are laid out (x, batch, y), so that a transform along either axis is one product."""

    def __init__(self, x: Waves, y: Waves, reynolds: float, wavenumber: int) -> None:
        self.x, self.y, self.reynolds, self.wavenumber = x, y, reynolds, wavenumber
        self.kx, self.ky = x.wavenumbers[:, None, None], y.wavenumbers
        self.laplacian = -(self.kx**2) - self.ky**2
        self.stream = (-1 / self.laplacian).nan_to_num(posinf=0, neginf=0)
        """ψ = stream · ω, with u = ψ_y and v = -ψ_x."""

    def to_modes(self, fields: Tensor) -> Tensor:
        modes = self.x.analysis.T.to(fields) @ fields @ self.y.analysis.to(fields)
        return modes.transpose(0, 1).contiguous()

    def to_grid(self, modes: Tensor) -> Tensor:
        return self.x.synthesis.T.to(modes) @ (modes @ self.y.synthesis.to(modes)).transpose(0, 1)

    def semilinear(self, like: Tensor) -> Semilinear:
        """u·∇ω = ∂xy(v² - u²) + (∂xx - ∂yy)(uv) takes four transforms (Basdevant 1983)."""
        x, y = self.x, self.y
        # Each pair of matrices transforms two fields at once, with their derivatives folded in.
        velocity_x, velocity_y, product_x, product_y = (
            torch.stack(pair).to(like)
            for pair in (
                (x.synthesis.T, -(x.derivative @ x.synthesis).T),
                (y.derivative @ y.synthesis, y.synthesis),
                (-(x.analysis @ x.derivative).T, x.analysis.T),
                (y.analysis @ y.derivative, y.analysis),
            )
        )
        stream, difference = self.stream.to(like), (self.kx**2 - self.ky**2).to(like)
        forcing = torch.zeros_like(stream)
        forcing[0, 0, self.wavenumber] = -self.wavenumber
        (rows, _), (columns, points) = x.synthesis.shape, y.synthesis.shape

        def nonlinear(vorticity: Tensor) -> Tensor:
            psi = (vorticity * stream).view(1, -1, columns).expand(2, -1, -1)
            u, v = velocity_x.bmm(psi.bmm(velocity_y).view(2, rows, -1))
            products = torch.stack([(v * v).addcmul_(u, u, value=-1), u * v])
            modes = product_x.bmm(products).view(2, -1, points).bmm(product_y)
            mixed, shear = modes.view(2, *vorticity.shape)
            return torch.add(mixed, forcing).addcmul_(difference, shear)

        return Semilinear(self.laplacian / self.reynolds, nonlinear)
