"""Does a symmetry fit the data? The witness of a polynomial equation, for a few variables.

An equation that holds to many digits and is not linear is the system's own, and not an
approximation near the data. Under a true symmetry, the data's images obey it too.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.data.trajectories import Trajectories, spread
from symred.interfaces import Finding
from symred.numerics.differences import DIFFERENCES
from symred.numerics.library import Candidates, Library
from symred.numerics.pod import affine_fit
from symred.symmetry.finite_group import Map

SNAPSHOTS, MOST_VARIABLES, HIGHEST_DEGREE = 2000, 8, 3
"""A dozen snapshots for each of the 165 terms of the largest library."""
EXACT, CLEARLY_BETTER = 1e-5, 1e3
"""A degree gives the equation if it misses at most the share EXACT of the rates, and the degree
below misses CLEARLY_BETTER times as much: a mere approximation improves by degrees."""
OBEYED, BROKEN = 1e-4, 1e-2
"""Shares of the images' rates that confirm and that refute: ten and a thousand times EXACT."""


@dataclass(frozen=True)
class PolynomialEquation:
    """A least-squares fit of the rates by the polynomial of the lowest degree that is exact."""

    data: Trajectories

    def of_generator(self, law: str, act: Map) -> Finding | None:
        """None if no polynomial explains the data, or its images leave the question open."""
        if not (library := self._library):
            return None
        own, moved = self._windows, act(self._windows.flatten(0, 1)).view_as(self._windows)
        both = torch.cat([own, moved])
        if (missed := _missed(library, own, moved)) < OBEYED:
            return Finding(
                law, True, f"the data's own equation misses {missed:.1e} of its images' rates"
            )
        # Terms that the data does not excite may differ on its images, so fit to both.
        if (missed := _missed(library, both, both)) > BROKEN:
            detail = f"the data's polynomial equation misses {missed:.1e} of its images' rates"
            return Finding(law, False, detail)
        return None

    @cached_property
    def _windows(self) -> Tensor:
        """(sample, time, *state)"""
        starts = self.data.runs.starts(len(DIFFERENCES[3]) - 1)
        indices = starts[spread(len(starts), SNAPSHOTS), None] + torch.arange(len(DIFFERENCES[3]))
        return (
            self.data.read(indices.flatten()).double().view(*indices.shape, *self.data.layout.shape)
        )

    @cached_property
    def _library(self) -> Library | None:
        size, before = self.data.layout.size, 0.0
        for degree in range(1, HIGHEST_DEGREE + 1) if size <= MOST_VARIABLES else ():
            library = Library.of(Candidates(degree=degree), size)
            if len(self.data.runs.starts(len(DIFFERENCES[3]))) < 4 * len(library):
                return None
            missed = _missed(library, self._windows, self._windows)
            if missed < EXACT:
                return library if before > CLEARLY_BETTER * missed else None
            before = missed
        return None


def _missed(library: Library, fitted: Tensor, tried: Tensor) -> float:
    """The largest share of a variable's rate on `tried` that an equation from `fitted` misses."""
    sizes = fitted.flatten(2).std((0, 1))
    sizes = sizes.where(sizes > 0, 1)

    def terms_and_rates(windows: Tensor) -> tuple[Tensor, Tensor]:
        flat = (windows - fitted.mean((0, 1))).flatten(2) / sizes
        stencil = torch.tensor(DIFFERENCES[3], dtype=torch.float64)
        return library(flat[:, len(stencil) // 2]), stencil @ (flat - flat[:, :1])

    weight, bias = affine_fit(*terms_and_rates(fitted))
    terms, rates = terms_and_rates(tried)
    shares = (terms @ weight + bias - rates).square().sum(0) / rates.square().sum(0)
    return float(shares.nan_to_num(0, 0).max())
