"""How sure each term is: bagging, after Fasel et al. (2022)."""

import numpy as np
import torch
from torch import Tensor

from symred_plugins.sindy.regression import sizes_of

MEMBERS, BLOCKS = 100, 40
RIDGE = 1e-10


def inclusion(theta: Tensor, targets: Tensor, counts: Tensor, rng: np.random.Generator) -> Tensor:
    """(term, equation): the share of an ensemble that keeps the term among its `counts` best.

    Each member sees stretches of the rows, drawn with replacement: neighbours in time are too
    alike to draw singly. A term that only fits noise gives way to another in many members.
    """
    size, both = theta.shape[1], torch.cat([theta, targets], 1)
    blocks = (both / sizes_of(both) / len(both) ** 0.5).tensor_split(min(BLOCKS, len(both)))
    grams = torch.stack([block.T @ block for block in blocks])
    draws = rng.multinomial(len(blocks), np.full(len(blocks), 1 / len(blocks)), MEMBERS)
    members = torch.tensordot(torch.from_numpy(draws).to(grams), grams, 1)
    inverses = (members[:, :size, :size] + RIDGE * torch.eye(size)).inverse()
    fits = (inverses @ members[:, :size, size:]).unbind(2)
    kept = [_survivors(inverses, fit, int(n)) for fit, n in zip(fits, counts, strict=True)]
    return torch.stack(kept, 2).double().mean(0)


def _survivors(inverses: Tensor, fits: Tensor, count: int) -> Tensor:
    """Drop each member's least useful term until `count` are left, updating its fit in place of
    solving again."""
    kept, members = torch.ones_like(fits, dtype=torch.bool), torch.arange(len(fits))
    for _ in range(fits.shape[1] - count):
        losses = fits.square() / inverses.diagonal(0, 1, 2)
        least = torch.where(kept, losses, torch.inf).argmin(1)
        column = inverses[members, least]
        shares = column / column[members, least, None]
        fits = fits - shares * fits[members, least, None]
        inverses = inverses - shares[:, :, None] * column[:, None]
        kept[members, least] = False
    return kept
