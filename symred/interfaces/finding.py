"""The outcome of a check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """Whether a statement about a symmetry or a component holds, and the evidence for that."""

    law: str
    """The statement, such as "The stepper commutes with R"."""
    holds: bool | None
    """None if it cannot be decided."""
    detail: str
    """What was measured."""
