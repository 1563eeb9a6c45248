"""Fundamental domains: regions that hold exactly one image of each state under a finite group.

A pattern's depths are its signed distances to the boundary of each copy of the domain. They are
positive in the one copy that holds it, and scaled so that the deepest data lies at about 1.
"""

from torch import Tensor

ON_THE_BOUNDARY = 1e-5
"""A depth that single precision cannot tell from zero."""


def deepest(depths: Tensor, margin: float = 0.0) -> Tensor:
    """For each row of `depths` (batch, element), the element whose copy holds the pattern.

    That is the identity, 0, up to `margin` outside the fundamental domain. A pattern on the
    boundary counts as inside too, or rounding would toss it to and fro.
    """
    return depths.argmax(1).mul_(depths.select(1, 0) < -max(margin, ON_THE_BOUNDARY))


def just_outside(depths: Tensor, reach: float) -> Tensor:
    """The pairs (row, element) for which a pattern lies within `reach` outside that copy."""
    return ((depths <= 0) & (depths > -reach)).nonzero()
