"""The part of a system that says what scores and reports show."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class JointPdf:
    """Two observables whose joint distribution a model should get right.

    Example:
        >>> JointPdf("power input", "dissipation").y
        'dissipation'
    """

    x: str
    y: str
    limits: tuple[float, float] | None = None
    """The histogram's range on both axes; by default, that of the true data."""


@dataclass(frozen=True)
class Bursts:
    """A state is bursting if `observable` passes `threshold` within `window` of time of it.

    Example:
        >>> Bursts("dissipation", threshold=0.3, window=5.0).observable
        'dissipation'
    """

    observable: str
    threshold: float
    window: float


class Presentation:
    """The quantities in which a system is usually looked at. Every member is optional.

    An observable is a number that is computed from one state, such as its energy.

    Example:
        >>> class WithEnergy(Presentation):
        ...     def observables(self, states):
        ...         return {"energy": states.flatten(1).square().mean(1) / 2}
    """

    def title(self) -> str | None:
        """What a report calls the system; by default, its registered name."""
        return None

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """Named observables (batch,) of a batch of states, in the user's own numbers.

        Without any, reports show the size and the roughness of a state.
        """
        return {}

    def joint_pdfs(self) -> Sequence[JointPdf]:
        """The distributions to compare; by default, that of the first two observables."""
        return ()

    def portrait(self) -> Sequence[str]:
        """Up to three observables that show the attractor; by default, POD coordinates."""
        return ()

    def bursts(self) -> Bursts | None:
        """How to tell bursts from quiet spells, so that each gets its own tracking error."""
        return None

    def true_coordinates(self, states: Tensor) -> dict[str, Tensor]:
        """The coordinates behind the snapshots, if they are known. No fit ever sees them."""
        return {}
