"""The near-lossless linear compression that everything after the chart works in."""

from functools import cached_property

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from symred.data.layout import Layout
from symred.fitted import Fitted
from symred.settings import Settings


class BasisSettings(Settings):
    """The POD basis of the patterns, fitted before the reducer."""

    compress: bool = True
    """False keeps the patterns' own entries as coordinates."""
    tolerance: float = Field(default=1e-5, ge=0, lt=1)
    """The share of the variance that the basis may lose."""
    most_modes: PositiveInt = 256
    """A cap on the modes, whatever is lost. A few more stay if a symmetry ties them."""


class Basis(Fitted):
    """pattern = mean + coordinates @ modes / gains. At order 2, the rate's coordinates follow."""

    layout: Layout
    mean: Tensor
    modes: Tensor | None
    """Orthonormal rows; None stands for the identity."""
    gains: Tensor
    """Without modes, these and `mean` lead back from normalised patterns to the user's numbers."""
    origin: Tensor | None = None
    unit: Tensor | None = None
    """Without modes, the user's numbers are origin + unit · coordinates. These are None unless
    some variable is far from zero, or very large or small."""
    lost: float = 0.0
    """The share of the variance that `tolerance` let it leave out. Noise does not count."""

    @property
    def lengths(self) -> Tensor:
        """The norm of the change in a pattern that each coordinate of its values stands for."""
        if self._synthesis is None:
            return self.gains.reciprocal()
        return self._synthesis.square().sum(1).sqrt()

    @property
    def size(self) -> int:
        """Coordinates of one pattern, the rate's included."""
        return self.layout.order * len(self.mean if self.modes is None else self.modes)

    def project(self, patterns: Tensor) -> Tensor:
        """The coordinates (batch, size) of a batch of patterns."""
        return self.project_linearly(patterns.flatten(1) - self._origin).to(patterns)

    def project_linearly(self, directions: Tensor) -> Tensor:
        """The projection without the mean, for derivatives."""
        return self._reduce(directions, self.gains).to(directions)

    def restrict(self, functionals: Tensor) -> Tensor:
        """Linear functionals of patterns, as functionals of coordinates."""
        return self._reduce(functionals, 1 / self.gains).to(functionals)

    def expand(self, coordinates: Tensor) -> Tensor:
        """The patterns (batch, *state) that have these coordinates."""
        slots = coordinates.unflatten(1, (self.layout.order, -1))
        flat = slots / self.gains if self._synthesis is None else slots @ self._synthesis
        patterns: Tensor = flat.flatten(1) + self._origin
        return patterns.to(coordinates).view(-1, *self.layout.shape)

    def _reduce(self, rows: Tensor, factors: Tensor) -> Tensor:
        slots = rows.reshape(len(rows), self.layout.order, len(self.mean)) * factors
        return (slots if self.modes is None else slots @ self.modes.T).flatten(1)

    @cached_property
    def _synthesis(self) -> Tensor | None:
        return (
            self.modes if self.modes is None or (self.gains == 1).all() else self.modes / self.gains
        )

    @cached_property
    def _origin(self) -> Tensor:
        return torch.nn.functional.pad(self.mean, (0, self.layout.size - len(self.mean)))


class Action(Fitted):
    """Element g sends the coordinates c to c @ matrices[g] + offsets[g]."""

    matrices: Tensor
    offsets: Tensor

    @property
    def homogeneous(self) -> Tensor:
        """The matrices (element, 1 + size, 1 + size) that act on the rows (1, c)."""
        rows = torch.cat([self.offsets[:, None], self.matrices], 1)
        first = torch.eye(rows.shape[1], 1, dtype=rows.dtype).expand(len(rows), -1, -1)
        return torch.cat([first, rows], 2)

    def __call__(self, elements: Tensor, coordinates: Tensor, linearly: bool = False) -> Tensor:
        """Each row moved by its own element; `linearly` leaves out the offset, for derivatives."""
        moved = coordinates.clone()
        for g in set(elements.tolist()) - {0}:
            rows = (elements == g).nonzero().view(-1).to(moved.device)
            images = coordinates.index_select(0, rows) @ self.matrices[g]
            moved.index_copy_(0, rows, images if linearly else images.add_(self.offsets[g]))
        return moved
