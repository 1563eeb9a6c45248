"""What the search gives."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

MULTIPLIERS = 6


@dataclass(frozen=True)
class Orbit:
    """After `period`, `state` is its own image under `element`, moved on by `shift`."""

    state: NDArray[Any]
    period: float
    """Zero for an equilibrium or a travelling wave."""
    shift: tuple[float, ...]
    """Along each axis that translates, in its own length; for a rotation, in radians."""
    speed: tuple[float, ...]
    """The shift over the period, or a travelling wave's speed."""
    element: int
    """An index into `model.chart.symmetry.finite.names`."""
    residual: float
    multipliers: tuple[complex, ...]
    """The leading ones, the neutral ones among them. For period zero: over one unit of time."""
    step: float | None
    """The solver's step at which the residual holds; None for an orbit of the model alone."""
    path: NDArray[Any] = field(repr=False)
    """States at even times through one period."""

    @property
    def exact(self) -> bool:
        return self.step is not None
