"""What the pseudo-spectral systems share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cache, cached_property

import torch
from torch import Tensor

import symred
from symred.numerics.compiled import Compiled
from symred.numerics.semilinear import Semilinear

MOST_COMPILED_POINTS = 256
"""The longest axis that a kernel is used for. A kernel transforms by matrices, whose cost grows
with the square of the points, and at about this many the FFTs of the plain equation catch up."""


class Spectral(symred.SimulatedSystem):
    """A PDE v' = Lv + N(v) in Fourier modes, which is stepped by the exponential integrator."""

    @property
    @abstractmethod
    def longest_step(self) -> float | None:
        """The solver's longest step, or None to let it follow an estimate of its error."""

    @abstractmethod
    def equation(self) -> Semilinear:
        """The PDE in its plain form."""

    @abstractmethod
    def compiled(self, precision: torch.dtype) -> Compiled | None:
        """A faster form of `equation` for states of this precision, or None to use that one."""

    def march(self, inner: Tensor, dt: float) -> Iterator[Tensor]:
        """The states (batch, *state) at dt, 2 dt, and so on."""
        return self._equations(inner.dtype).march(inner, dt, self.longest_step)

    def march_evenly(self, inner: Tensor, step: float) -> Iterator[Tensor]:
        """The states after each single step of this length."""
        return self._equations(inner.dtype).march(inner, step, step)

    def derivative(self, inner: Tensor) -> Tensor:
        """The time derivative of the states (batch, *state)."""
        return self._equations(inner.dtype).derivative(inner)

    @cached_property
    def _equations(self) -> Callable[[torch.dtype], Compiled | Semilinear]:
        return cache(lambda precision: self.compiled(precision) or self.equation())
