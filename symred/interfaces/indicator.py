"""Which copy of the fundamental domain a pattern lies in."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

from torch import Tensor

from symred.data.basis import Basis
from symred.data.layout import Layout
from symred.fitted import Fitted
from symred.interfaces.component import Component
from symred.interfaces.reducer import Decoding, Reducer
from symred.job import Job
from symred.symmetry.finite_group import FiniteGroup


class Indicator(Fitted, Component):
    """Cuts the slice into copies of a fundamental domain, one for each element of a group.

    Write `fit` and `depths`. They must be equivariant: the depth of g · x in the copy gh is the
    depth of x in the copy h. `LinearIndicator` is the quicker base for most indicators.

    Example:
        The depth in the copy g may be how well a pattern matches g · template.

        >>> class Match(Indicator):
        ...     images: Tensor
        ...
        ...     @classmethod
        ...     def fit(cls, settings, patterns, group, layout, job):
        ...         return cls(images=group.images(patterns[:1])[0].flatten(1))
        ...
        ...     def depths(self, patterns):
        ...         scores = patterns.flatten(1) @ self.images.T
        ...         best = scores.topk(2).values
        ...         return scores - best.mean(1, keepdim=True)
    """

    component_kind: ClassVar[str] = "indicator"

    @classmethod
    @abstractmethod
    def fit(
        cls, settings: Any, patterns: Tensor, group: FiniteGroup, layout: Layout, job: Job
    ) -> Self:
        """Fit to a sample of phase-aligned states."""

    @abstractmethod
    def depths(self, patterns: Tensor) -> Tensor:
        """Signed distances (batch, element) to the boundary of each element's domain.

        The largest names the pattern's element, and is positive. The deepest data lies at about 1.
        """

    def in_basis(self, basis: Basis) -> Callable[[Tensor], Tensor]:
        """`depths` as a function of basis coordinates."""
        return lambda coordinates: self.depths(basis.expand(coordinates))

    def in_latents(self, basis: Basis, reducer: Reducer) -> Decoding:
        """`depths` as a function of latents and their controls."""
        depths, order = self.in_basis(basis), basis.layout.order
        return lambda latents, controls: depths(reducer.decode_state(latents, order, controls))


class LinearIndicator(Indicator):
    """An indicator of a few affine features, which a forecast gets without building the field.

    Example:
        For a group of two elements, the sign of one odd feature is enough.

        >>> class Sign(LinearIndicator):
        ...     def depths_of(self, features):
        ...         return features * features.new_tensor([1, -1])
    """

    weights: Tensor
    """features = pattern @ weights.T + offsets. The shape is (feature, entries of a state)."""
    offsets: Tensor

    @abstractmethod
    def depths_of(self, features: Tensor) -> Tensor:
        """`depths`, from the features (batch, feature)."""

    def features(self, patterns: Tensor) -> Tensor:
        """The features (batch, feature) of a batch of patterns."""
        return patterns.flatten(1) @ self.weights.T + self.offsets

    def depths(self, patterns: Tensor) -> Tensor:
        return self.depths_of(self.features(patterns))

    def in_basis(self, basis: Basis) -> Callable[[Tensor], Tensor]:
        weights, offsets = self._restricted(basis)
        return lambda coordinates: self.depths_of(offsets.addmm(coordinates, weights))

    def in_latents(self, basis: Basis, reducer: Reducer) -> Decoding:
        features = reducer.decoding_into(*self._restricted(basis), basis.layout.order)
        return lambda latents, controls: self.depths_of(features(latents, controls))

    def _restricted(self, basis: Basis) -> tuple[Tensor, Tensor]:
        """The matrix and the offset that give the features of basis coordinates."""
        weights = basis.restrict(self.weights).T.contiguous()
        return weights, self.features(basis.expand(weights.new_zeros(1, basis.size)))[0]
