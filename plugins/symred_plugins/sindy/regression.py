"""Sparse regression: from a library and derivatives to a path of ever sparser models."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

Optimizer = Literal["stlsq", "frols", "sr3", "ssr"]

RIDGE = 1e-13
INDEPENDENT = 1e-6
THRESHOLDS = np.geomspace(1e-4, 1, 13)
PRICES = np.geomspace(1e-9, 0.3, 40)
"""What a term must explain to stay, as shares of its equation's derivative."""
MOST_GREEDY_TERMS = 20


def least_squares(theta: Tensor, targets: Tensor, mask: Tensor | None = None) -> Tensor:
    """Ξ with theta @ Ξ ≈ targets, zero outside `mask`. Batched, differentiable, free of units."""
    sizes = sizes_of(theta)
    scaled = theta / sizes
    gram, moments = (scaled.mT @ other / theta.shape[-2] for other in (scaled, targets))
    ridge = RIDGE * torch.eye(theta.shape[-1], dtype=theta.dtype)
    if mask is None:
        return torch.linalg.solve_ex(gram + ridge, moments)[0] / sizes.mT  # type: ignore[no-any-return]
    kept = mask.T.to(theta)
    grams = gram * kept[:, None] * kept[:, :, None] + torch.diag_embed(1 - kept) + ridge
    return torch.linalg.solve_ex(grams, moments.T * kept)[0].T / sizes.mT  # type: ignore[no-any-return]


def sizes_of(columns: Tensor) -> Tensor:
    """The root mean square of each column, never zero."""
    return (columns.square().mean(-2, keepdim=True) + 1e-200).sqrt()


def sparse_path(theta: Tensor, targets: Tensor, optimizers: Sequence[Optimizer]) -> list[Tensor]:
    """Masks (term, equation) that trade error for terms best, among those the optimisers propose.

    Terms and targets are scaled to one first, so that no threshold depends on units.
    """
    scaled = (
        torch.cat([theta / sizes_of(theta), targets / sizes_of(targets)], 1) / len(theta) ** 0.5
    )
    # The triangle of a QR factorisation poses the same problem in as few rows as columns.
    x, y = torch.linalg.qr(scaled, "r")[1].tensor_split([theta.shape[1]], 1)
    # A term that earlier, simpler ones already span would only trouble the optimisers.
    free = torch.zeros(x.shape[1], dtype=torch.bool)
    free[: len(x)] = x.diagonal().abs() > INDEPENDENT
    picks = []
    for column in y.T:
        problem = (x[:, free].numpy(), column.numpy())
        proposed = [s for name in optimizers if column.any() for s in _supports(name, *problem)]
        distinct = np.unique([np.zeros(int(free.sum()), bool), *proposed], axis=0)
        supports = torch.zeros(len(free), len(distinct), dtype=torch.bool)
        supports[free] = torch.from_numpy(distinct).T
        repeated = column[:, None].expand(-1, supports.shape[1])
        errors = (x @ least_squares(x, repeated, supports) - repeated).square().sum(0)
        costs = errors + torch.from_numpy(PRICES)[:, None] * supports.sum(0)
        picks.append(supports.T[costs.argmin(1)])
    return list(torch.stack(picks, 2).unique(dim=0))


def _supports(name: Optimizer, x: Any, y: Any) -> Iterator[Any]:
    import pysindy

    def fitted(optimizer: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The end of a sweep is meant to drop every term.
            return optimizer.fit(x, y[:, None])

    if name in ("stlsq", "sr3"):
        for cut in THRESHOLDS:
            if name == "stlsq":
                optimizer = pysindy.STLSQ(threshold=cut, alpha=1e-11, unbias=False)
            else:
                optimizer = pysindy.SR3(
                    reg_weight_lam=cut**2 / 2 * 1e-2, relax_coeff_nu=1e2, unbias=False
                )
            yield fitted(optimizer).coef_[0] != 0
    else:
        most = min(x.shape[1], MOST_GREEDY_TERMS)
        greedy = (
            pysindy.FROLS(max_iter=most, alpha=0)
            if name == "frols"
            else pysindy.SSR(alpha=1e-11, max_iter=x.shape[1])
        )
        yield from (np.ravel(step) != 0 for step in fitted(greedy).history_)
