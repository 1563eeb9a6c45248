"""The mean of a matrix of moments over the group that some linear maps generate."""

from collections.abc import Sequence

from torch import Tensor

DOUBLINGS = 12
"""One sweep averages over 2¹² powers of a map. More would pile up the rounding of the powers."""
MOST_SWEEPS = 8
"""Each sweep shrinks what is not invariant at least fiftyfold, for modes up to the hundredth."""
INVARIANT = 1e-13
"""A change of this relative size is rounding."""


def group_mean(moments: Tensor, pairs: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """The mean of xᵀy over all images of the data, from its mean `moments` over the data alone.

    Each pair (P, Q) is one symmetry, which sends the rows x and y to xP and yQ. It may have any
    order, as a rotation by one radian has: the mean over its powers tends to that over all angles.

    Example:
        >>> import torch
        >>> mirror = torch.tensor([[1.0, 0.0], [0.0, -1.0]])
        >>> group_mean(torch.tensor([[2.0, 1.0], [1.0, 3.0]]), [(mirror, mirror)]).tolist()
        [[2.0, 0.0], [0.0, 3.0]]
    """
    for _ in range(MOST_SWEEPS):
        before = moments
        for left, right in pairs:
            for _ in range(DOUBLINGS):
                image = left.T @ moments @ right
                if (image - moments).norm() <= INVARIANT * moments.norm():
                    break
                moments, left, right = (moments + image) / 2, left @ left, right @ right
        if moments is before:
            break
    return moments
