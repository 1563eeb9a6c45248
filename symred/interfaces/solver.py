"""The part of a system that moves states forward in time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from symred.numerics.ode import advance, solve


class Solver(ABC):
    """A time stepper. Write `starts`, and either `derivative` for x' = f(x) or your own `march`.

    These work on batches of the solver's inner states. If snapshots show those through some map,
    as a video shows an angle, write `observe` and `infer` too.

    Example:
        >>> import torch
        >>> class Decay(Solver):
        ...     def starts(self, count, rng):
        ...         return torch.from_numpy(rng.standard_normal((count, 1)))
        ...
        ...     def derivative(self, inner):
        ...         return -inner
        >>> next(Decay().march(torch.ones(1, 1), dt=1.0))
        tensor([[0.3679]])
    """

    restartable: ClassVar[bool] = True
    """Whether a snapshot determines the inner state. Only then is `infer` called, for the check of
    the symmetry, for Lyapunov exponents and for exact orbits."""
    has_derivative: ClassVar[bool] = False
    """Whether the snapshots come with exact derivatives. Writing `derivative` sets it."""
    has_stepper: ClassVar[bool] = False
    """Whether the solver has a time stepper of its own. Writing `march` sets it."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "has_derivative" not in vars(cls):
            cls.has_derivative = cls.derivative is not Solver.derivative
        cls.has_stepper = cls.march is not Solver.march

    @abstractmethod
    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """`count` random inner states to start trajectories from."""

    def derivative(self, inner: Tensor) -> Tensor:
        """The time derivative of a batch of inner states."""
        raise NotImplementedError(f"{type(self).__name__} needs `derivative` or `march`.")

    def march(self, inner: Tensor, dt: float) -> Iterator[Tensor]:
        """The batch at dt, 2 dt, and so on without end, in its own precision."""
        exact = inner.double()
        while True:
            exact = solve(self.derivative, exact, dt)
            yield exact.to(inner)

    def march_evenly(self, inner: Tensor, step: float) -> Iterator[Tensor]:
        """`march` in single steps that do not adapt to the batch, as Newton's method needs."""
        if self.has_stepper:
            yield from self.march(inner, step)
        while True:
            yield (inner := advance(self.derivative, inner, step, "rk4"))

    def observe(self, inner: Tensor) -> Tensor:
        """The snapshots of a batch of inner states."""
        return inner

    def infer(self, states: Tensor) -> Tensor:
        """Undo `observe`."""
        return states
