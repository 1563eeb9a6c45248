"""What a witness says of one map."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["confirmed", "refuted", "undecided"]


@dataclass(frozen=True)
class Judgement:
    """Whether a map is a symmetry, and how far it is broken."""

    status: Status
    broken: float
    """How much the motion of the images differs from the image of the motion, over the size of
    that motion. It is 0 for a symmetry, and 1 or more for a map that has nothing to do with it."""
    witness: Literal["equations", "recurrences"]
    detail: str
    """What was measured, in words."""


def percent(share: float) -> str:
    """A share to two digits, such as "0.35%" or "180%"."""
    return f"{float(f'{100 * share:.2g}'):g}%" if share >= 1e-5 else "0%"
