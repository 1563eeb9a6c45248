"""Lyapunov exponents by repeated orthogonalisation (Benettin et al. 1980)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from symred.fitted import Fitted

SETTLING = 0.2
"""The share of each run in which the perturbations find their directions."""


class Spectrum(Fitted):
    """Exponents in falling order, and their errors: of sampling, and of a finite time."""

    exponents: list[float]
    errors: list[float]


def lyapunov(
    advance: Callable[[Tensor], Tensor],
    starts: Tensor,
    directions: Tensor,
    duration: float,
    rounds: int,
) -> Spectrum:
    """`advance` moves a batch on by `duration`; `directions` is (start, exponent, *state).

    Each start and its neighbours move in one batch, so that an adaptive solver steps them alike.
    Runs that are lost are left out.
    """
    nudge = torch.finfo(starts.dtype).eps ** 0.45 * float(starts.flatten(1).norm(dim=1).mean())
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
