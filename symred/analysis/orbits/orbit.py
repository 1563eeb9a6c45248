"""What the search gives."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

MULTIPLIERS = 6
"""How many Floquet multipliers are reported. Later ones are poorly resolved in a Krylov space."""


@dataclass(frozen=True)
class Orbit:
    """An equilibrium, a travelling wave or a relative periodic orbit.

    After `period`, `state` is its own image: Φ(state, period) = shift(element · state), where Φ is
    the flow.

    Example:
        >>> import numpy as np
        >>> origin = np.zeros(3)
        >>> Orbit(origin, 0.0, (), (), 0, 0.0, (0.5 + 0j,), step=None, path=origin[None]).exact
        False
    """

    state: NDArray[Any]
    """One state on the orbit, in the data's own shape and units."""
    period: float
    """The least time after which it is its own image; 0 for an equilibrium or a travelling wave."""
    shift: tuple[float, ...]
    """The shift along each axis that translates, in its own length; for a rotation, in radians."""
    speed: tuple[float, ...]
    """The shift over the period, or a travelling wave's speed."""
    element: int
    """An index into `model.chart.symmetry.finite.names`."""
    residual: float
    """How far the orbit is from closing, as a share of the size of a state."""
    multipliers: tuple[complex, ...]
    """The leading Floquet multipliers, with the neutral ones. At period 0, they are over one unit
    of time."""
    step: float | None
    """The solver's step at which the residual holds; None for an orbit of the model alone."""
    path: NDArray[Any] = field(repr=False)
    """The states (time, *state) at even times through one period."""

    @property
    def exact(self) -> bool:
        """Whether it is an orbit of the system's own solver, and not only of the model."""
        return self.step is not None
