"""Lyapunov exponents by repeated orthogonalisation (Benettin et al. 1980)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from symred.fitted import Fitted

SETTLING = 0.2
"""The share of each run that is left out while the perturbations turn into their lasting
directions. It is a convention; the reported error allows for a transient that outlasts it."""
NUDGE_POWER = 0.45
"""A perturbation's relative size is the machine precision to this power. The square root balances
rounding against nonlinearity, and a little more leaves room for directions that shrink."""


class Spectrum(Fitted):
    """Lyapunov exponents in falling order, with errors from the sampling and the finite time."""

    exponents: list[float]
    errors: list[float]


def lyapunov(
    advance: Callable[[Tensor], Tensor],
    starts: Tensor,
    directions: Tensor,
    duration: float,
    rounds: int,
) -> Spectrum:
    """The exponents λᵢ = ⟨log |Rᵢᵢ|⟩ / duration, with R from the QR factors of the perturbations.

    Each start and its neighbours move in one batch, so that an adaptive solver steps them alike.
    Runs that do not stay finite are left out, and the spectrum is empty unless two remain.

    Args:
        advance: Moves a batch of states on by `duration`.
        starts: The states (start, *state) to begin from.
        directions: The first perturbations (start, exponent, *state).
        duration: The time between two orthogonalisations.
        rounds: How many of those to make.

    Example:
        >>> starts, directions = torch.ones(2, 1).double(), torch.ones(2, 1, 1).double()
        >>> spectrum = lyapunov(lambda y: y * math.exp(-0.5), starts, directions, 1.0, 10)
        >>> round(spectrum.exponents[0], 4)
        -0.5
    """
    size = float(starts.flatten(1).norm(dim=1).mean())
    nudge = torch.finfo(starts.dtype).eps ** NUDGE_POWER * size
    base, axes = starts.flatten(1)[:, None], torch.linalg.qr(directions.flatten(2).mT)[0].mT
    growths = []
    for _ in range(rounds):
        bundle = torch.cat([base, base + nudge * axes], 1)
        moved = advance(bundle.reshape(-1, *starts.shape[1:])).reshape(bundle.shape)
        base = moved[:, :1]
        turned, stretches = torch.linalg.qr((moved[:, 1:] - base).mT / nudge)
        axes = turned.mT
        growths.append(stretches.diagonal(0, 1, 2).abs().log())
    settled = growths[math.ceil(SETTLING * rounds) :]
    rates = torch.stack(settled).double().mean(0) / duration
    rates = rates[rates.isfinite().all(1)]
    if len(rates) < 2:
        return Spectrum(exponents=[], errors=[])
    means, order = rates.mean(0).sort(descending=True)
    # A passing growth by a factor e looks like an exponent of one over the time, in every run.
    errors = (rates.var(0)[order] / len(rates) + (len(settled) * duration) ** -2).sqrt()
    return Spectrum(exponents=means.tolist(), errors=errors.tolist())
