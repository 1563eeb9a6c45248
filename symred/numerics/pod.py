"""Proper orthogonal decomposition, and the least squares that goes with it."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

NUMERICAL_ZERO = 1e-12
"""A variance this far below the largest is rounding. Its amplitude is 1e-6 of the largest, which is
about ten times the resolution of single precision."""
PAIRED = 0.7
"""The two modes of a wave have energies within this ratio, even in a short record."""
EQUAL_WITHIN = 1e-4
"""Energies that differ by less than this share count as equal. It lies well above the rounding that
parts the equal energies of a symmetry, and below the usual gap between distinct ones."""
ROWS_AT_ONCE, COLUMNS_AT_ONCE = 16_384, 4096
"""These bound the memory of a copy in double precision."""


def pod(blocks: Iterable[Tensor], most: int) -> tuple[Tensor, Tensor]:
    """The leading `most` energies and orthonormal modes (rows) of the rows of all `blocks`.

    An energy is a sum of squares along a mode. Blocks are folded in one at a time, so memory
    is that of one block. Modes past the numerical rank are left out. No mean is taken off.

    Each block has the shape (row, size), and the modes have the shape (mode, size).

    Example:
        >>> energies, modes = pod([torch.tensor([[3.0, 0.0], [0.0, 2.0]])], most=1)
        >>> energies.tolist(), modes.abs().tolist()
        ([9.0], [[1.0, 0.0]])
    """
    factor: Tensor | None = None
    for block in blocks:
        rows = block.double() if factor is None else torch.cat([factor, block.double()])
        energies, modes = _decompose(rows, most)
        factor = energies.sqrt()[:, None] * modes
    return energies, modes


def snapshot_pod(blocks: Iterable[Tensor], count: Callable[[Tensor], int]) -> tuple[Tensor, Tensor]:
    """`pod` for a few rows too long to copy, by the method of snapshots (Sirovich, 1987).

    Only the modes that are kept are ever formed, in the precision of the blocks. `count` says from
    the energies how many those are.
    """
    factor: list[Tensor] = []
    for block in blocks:
        strips = list(
            zip(*(rows.split(COLUMNS_AT_ONCE, 1) for rows in (*factor, block)), strict=True)
        )
        exact = (torch.cat(strip).double() for strip in strips)
        energies, vectors = (
            part.flip(-1) for part in torch.linalg.eigh(sum(x @ x.T for x in exact))
        )
        kept = min(count(energies.clamp(min=0)), rank(energies.clamp(min=0).sqrt()))
        factor = [block.new_empty(kept, block.shape[1])]
        for strip, out in zip(strips, factor[0].split(COLUMNS_AT_ONCE, 1), strict=True):
            out[:] = vectors[:, :kept].T @ torch.cat(strip).double()
    return energies[:kept], factor[0].div_(energies[:kept, None].sqrt().to(block))


def principal_axes(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the principal standard deviations in falling order, and their axes as columns.

    For points (row, size), their shapes are (size,), (size,) and (size, size).

    Example:
        >>> principal_axes(torch.tensor([[1.0, 3.0], [1.0, -3.0]]))[:2]
        (tensor([1., 0.]), tensor([3., 0.]))
    """
    mean = points.mean(0)
    centred = ((rows - mean).double() for rows in points.split(ROWS_AT_ONCE))
    variances, axes = torch.linalg.eigh(sum(rows.T @ rows for rows in centred) / len(points))
    return mean, variances.flip(0).clamp(min=0).sqrt().to(points), axes.flip(1).to(points)


def rank(deviations: Tensor) -> int:
    """How many of the standard deviations, in falling order, are more than rounding."""
    return int((deviations.square() > NUMERICAL_ZERO * deviations[0].square()).sum())


def modes_needed(energies: Tensor, tolerance: float) -> int:
    """The fewest modes that lose at most the share `tolerance` of the energy."""
    lost = energies.flip(0).cumsum(0).flip(0) / energies.sum()
    return max(1, int((lost > tolerance).sum()))


def past_ties(energies: Tensor, count: int) -> int:
    """The least number of modes, from `count` up, that does not part two equal energies.

    A symmetry mixes the modes of equal energy, so they are kept or dropped together.
    """
    while count < len(energies) and energies[count] > (1 - EQUAL_WITHIN) * energies[count - 1]:
        count += 1
    return count


def whole_pairs(energies: Tensor, count: int) -> int:
    """`count`, or one more if the wider gap between the energies follows the next mode.

    A wave gives two modes of nearly equal energy. With only one of them, the wave's projection
    would swell and shrink as it moves, and a dynamics would have to learn that.

    Example:
        >>> [whole_pairs(torch.tensor([9.0, 8.0, 1.0, 0.9, 0.1]), count) for count in (2, 3)]
        [2, 4]
    """
    if count + 2 > len(energies):
        return count
    last, following, later = energies[count - 1 : count + 2]
    return count + bool(following > PAIRED * last and following**2 > last * later)


def affine_fit(
    inputs: Tensor, outputs: Tensor, cutoff: float = NUMERICAL_ZERO
) -> tuple[Tensor, Tensor]:
    """W (input, output) and b (output,) of the least-squares fit outputs ≈ inputs @ W + b.

    The inputs are standardised first, so their units have no effect. Directions that then hold
    less than the share `cutoff` of the largest variance are left out.

    Example:
        >>> x = torch.tensor([[0.0], [1.0], [2.0]])
        >>> affine_fit(x, 2 * x + 1)
        (tensor([[2.]]), tensor([1.]))
    """
    x, y = inputs.double(), outputs.double()
    centre, spread = x.mean(0), x.std(0).clamp(min=torch.finfo(torch.float32).tiny)
    scaled = (x - centre) / spread
    inverse = torch.linalg.pinv(scaled.T @ scaled, rtol=cutoff, hermitian=True)
    weight = inverse @ (scaled.T @ (y - y.mean(0))) / spread[:, None]
    return weight.to(inputs), (y.mean(0) - centre @ weight).to(inputs)


def _decompose(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    # The smaller of the two Gram matrices keeps the cost linear in the longer side.
    tall = len(rows) >= rows.shape[1]
    energies, vectors = torch.linalg.eigh(rows.T @ rows if tall else rows @ rows.T)
    count = min(most, rank(energies.flip(0).clamp(min=0).sqrt()))
    energies, vectors = energies.flip(0)[:count], vectors.flip(1)[:, :count].T
    return energies, vectors if tall else vectors @ rows / energies.sqrt()[:, None]


def farthest_points(points: Tensor, most: int) -> list[int]:
    """The indices of up to `most` points (row, size), each the farthest from those before it.

    Such a sample covers rare regions as well as common ones.
    """
    chosen, gaps = [0], (points - points[0]).norm(dim=1)
    while len(chosen) < most and gaps.max() > 0:
        chosen.append(int(gaps.argmax()))
        gaps = gaps.minimum((points - points[chosen[-1]]).norm(dim=1))
    return chosen
