"""The vorticity equation in dealiased Fourier modes."""

import torch
from torch import Tensor

from symred.numerics.fourier import Spectral
from symred.numerics.semilinear import Semilinear

SPAN = 0.5
COURANT = 2.8
"""Fourth-order Runge-Kutta is stable up to 2√2 along the imaginary axis."""
LONGEST_STEP = 0.125


def vorticity_equation(
    spectral: Spectral, reynolds: float, wavenumber: int, step: float | None, like: Tensor
) -> Semilinear:
    kx, ky = spectral.wavenumbers
    kept = spectral.dealiased
    stream = (-kept.double() / spectral.laplacian).nan_to_num(posinf=0, neginf=0)
    velocity = torch.stack([1j * ky * stream, -1j * kx * stream])[:, None].to(like)
    mixed, difference = (kx * ky * kept).to(like), ((kx**2 - ky**2) * kept).to(like)
    forcing = torch.zeros_like(mixed)
    forcing[0, wavenumber] = -wavenumber / 2
    highest = [float(k[kept].abs().max()) for k in (kx, ky)]

    def nonlinear(vorticity: Tensor) -> Tensor:
        # u·∇ω = ∂xy(v² - u²) + (∂xx - ∂yy)(uv) takes four transforms, not five (Basdevant 1983).
        u, v = spectral.to_grid(velocity * vorticity)
        products = spectral.to_modes(torch.stack([(v - u).mul_(v + u), u * v]))
        return torch.addcmul(forcing, mixed, products[0]).addcmul_(difference, products[1])

    def longest_step(vorticity: Tensor) -> float:
        u, v = spectral.to_grid(velocity * vorticity).abs()
        rate = float((highest[0] * u + highest[1] * v).max())
        # Viscosity damps the finest modes, which buys some margin; forcing adds speed within a span.
        growth = highest[0] * SPAN - min(highest) ** 2 / reynolds
        return min(LONGEST_STEP, COURANT / max(rate + growth, 1.0)) if rate == rate else rate

    return Semilinear(
        spectral.laplacian / reynolds, nonlinear, (lambda _: step) if step else longest_step, SPAN
    )
