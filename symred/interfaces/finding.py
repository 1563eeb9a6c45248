"""The outcome of a check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """Whether a statement about a symmetry or a component holds, and the evidence for that.

    Example:
        >>> Finding("The mirror commutes with the solver", True, "to 1e-15").holds
        True
    """

    law: str
    """The statement, such as "The stepper commutes with R"."""
    holds: bool | None
    """None if it cannot be decided."""
    detail: str
    """What was measured."""
