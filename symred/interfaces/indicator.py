"""Which copy of the fundamental domain a pattern lies in."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

from torch import Tensor

from symred.data.basis import Basis
from symred.data.layout import Layout
from symred.fitted import Fitted
from symred.interfaces.component import Component
from symred.job import Job
from symred.symmetry.finite_group import FiniteGroup

ON_THE_EDGE = 1e-5


def deepest(depths: Tensor, margin: float = 0.0) -> Tensor:
    """Each row's element. A pattern on the edge stays, or rounding would toss it to and fro."""
    return depths.argmax(1).mul_(depths.select(1, 0) < -max(margin, ON_THE_EDGE))


def just_outside(depths: Tensor, reach: float) -> Tensor:
    """Rows (pattern, element): the pattern lies within `reach` outside that element's domain."""
    return ((depths <= 0) & (depths > -reach)).nonzero()


class Indicator(Fitted, Component):
    """Cuts the phase-aligned states into one domain for each element of a group."""

    @classmethod
    @abstractmethod
    def fit(
        cls, settings: Any, patterns: Tensor, group: FiniteGroup, layout: Layout, job: Job
    ) -> Self:
        """Fit to a sample of phase-aligned states."""

    @abstractmethod
    def depths(self, patterns: Tensor) -> Tensor:
        """Signed distances (batch, element) to the edge of each element's domain.

        The largest names the pattern's element, and is positive. The deepest data lies at about 1.
        """

    def in_basis(self, basis: Basis) -> Callable[[Tensor], Tensor]:
        """`depths` as a function of basis coordinates."""
        return lambda coordinates: self.depths(basis.expand(coordinates))


class LinearIndicator(Indicator):
    """An indicator of a few affine features, which a forecast gets without building the field."""

    weights: Tensor
    """(feature, size)"""
    offsets: Tensor

    @abstractmethod
    def depths_of(self, features: Tensor) -> Tensor: ...

    def features(self, patterns: Tensor) -> Tensor:
        return patterns.flatten(1) @ self.weights.T + self.offsets

    def depths(self, patterns: Tensor) -> Tensor:
        return self.depths_of(self.features(patterns))

    def in_basis(self, basis: Basis) -> Callable[[Tensor], Tensor]:
        weights = basis.restrict(self.weights).T.contiguous()
        offsets = self.features(basis.expand(weights.new_zeros(1, basis.size)))
        return lambda coordinates: self.depths_of(offsets.addmm(coordinates, weights))
