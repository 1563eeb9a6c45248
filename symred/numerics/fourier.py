"""Fourier conventions.

A periodic axis of N points and period L holds x_j = jL/N, without the end point. Modes are
normalised so that u(x) = Σ û_k exp(2πikx/L). A phase φ is a shift by φL/2π.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def wrap(angles: Tensor, period: float | Tensor = 2 * math.pi) -> Tensor:
    """The equivalent angles that are nearest to zero: from -period/2 to period/2."""
    return angles - period * torch.round(angles / period)


def unwrap(angles: Tensor, dim: int = 0, period: float | Tensor = 2 * math.pi) -> Tensor:
    """Add whole periods so that neighbours along `dim` are as close as they can be."""
    steps = angles.diff(dim=dim, prepend=angles.narrow(dim, 0, 1))
    return angles - period * torch.round(steps / period).cumsum(dim)


def turns(phases: Tensor, count: int, precision: torch.dtype) -> Tensor:
    """The factors exp(-ikφ) by which shifts turn the modes k < `count`: (phase, mode)."""
    angles = -wrap(phases.double())[:, None] * torch.arange(count, device=phases.device)
    return torch.complex(angles.cos().to(precision), angles.sin().to(precision))


def translate(fields: Tensor, phases: Tensor, dim: int) -> Tensor:
    """u(x) → u(x - φL/2π) along `dim`, with one phase for each entry of the first axis."""
    size = fields.shape[dim]
    shape = [1] * fields.ndim
    shape[0], shape[dim] = len(phases), size // 2 + 1
    turn = turns(phases, size // 2 + 1, fields.dtype)
    shifted: Tensor = torch.fft.irfft(torch.fft.rfft(fields, dim=dim) * turn.view(shape), size, dim)
    return shifted


def wave(sizes: Sequence[int], mode: Sequence[int]) -> Tensor:
    """The complex weights w for which (w * u).sum() is the coefficient û of `mode`."""
    turns = [torch.arange(n, dtype=torch.float64) * k / n for n, k in zip(sizes, mode, strict=True)]
    angles = torch.stack(torch.meshgrid(*turns, indexing="ij")).sum(0)
    return torch.exp(-2j * math.pi * angles) / math.prod(sizes)


def wavenumbers(size: int, period: float) -> Tensor:
    """2πk/L in the order of `torch.fft.fft`; the first size // 2 + 1 serve `rfft` up to sign."""
    return torch.as_tensor(
        2 * math.pi * torch.fft.fftfreq(size, period / size, dtype=torch.float64)
    )


class FourierGrid:
    """A periodic grid with its dealiased Fourier modes: what a pseudo-spectral PDE is written in.

    Fields are real, with the shape (batch, *sizes). Their modes are those of `torch.fft.rfftn`, and
    so are not normalised. Modes past `dealiased_limit` are cut off along the last axis, and are
    zero along the others.

    Attributes:
        points: For each axis, the coordinate of every point, in the shape `sizes`.
        laplacian: The value -|k|² of ∇² on each mode, in double precision.

    Example:
        >>> grid = FourierGrid(sizes=[16], periods=[2 * math.pi])
        >>> (x,) = grid.points
        >>> slope = grid.to_grid(grid.derivative(grid.to_modes(x.sin()), axis=0))
        >>> torch.allclose(slope, x.cos())
        True
    """

    def __init__(self, sizes: Sequence[int], periods: Sequence[float]) -> None:
        self._sizes, self._axes = tuple(sizes), tuple(range(-len(sizes), 0))
        axes = list(zip(sizes, periods, strict=True))
        lines = [torch.arange(n, dtype=torch.float64) * period / n for n, period in axes]
        self.points = torch.meshgrid(*lines, indexing="ij")
        lines = [wavenumbers(n, period) for n, period in axes]
        lines[-1] = lines[-1][: dealiased_limit(sizes[-1]) + 1]
        k = torch.meshgrid(*lines, indexing="ij")
        self.laplacian = -torch.stack(k).square().sum(0)
        self._slopes = [1j * along for along in k]
        self._inverse = torch.where(self.laplacian < 0, 1 / self.laplacian, 0)
        highest = [2 * math.pi / period * (dealiased_limit(n) + 0.5) for n, period in axes]
        within = [along.abs() < most for along, most in zip(k, highest, strict=True)]
        self._kept = torch.stack(within).all(0)

    def to_modes(self, fields: Tensor) -> Tensor:
        """The dealiased modes of the fields."""
        modes: Tensor = torch.fft.rfftn(fields, dim=self._axes)[..., : self._kept.shape[-1]]
        return modes if len(self._axes) == 1 else modes * self._kept.to(modes.device)

    def to_grid(self, modes: Tensor) -> Tensor:
        """The fields that have these modes."""
        return torch.as_tensor(torch.fft.irfftn(modes, self._sizes, self._axes))

    def derivative(self, modes: Tensor, axis: int) -> Tensor:
        """The modes of the derivative along an axis of the grid."""
        return self._slopes[axis].to(modes) * modes

    def inverse_laplacian(self, modes: Tensor) -> Tensor:
        """The modes of the solution ψ of ∇²ψ = f that has no mean, from those of f."""
        return self._inverse.to(modes) * modes


class Waves:
    """The dealiased modes of one periodic axis as real waves: 1, the cosines, then the sines.

    Transforms and derivatives are then small real matrices. Up to some hundred points, products
    with them are quicker than FFTs, and the state is less than half the size.

    Attributes:
        wavenumbers: 2πk/L of each wave, of shape (wave,).
        synthesis: The matrix (wave, point) in values = amplitudes @ synthesis.
        analysis: The matrix (point, wave) in amplitudes = values @ analysis.
        derivative: The matrix (wave, wave) that takes amplitudes to those of the derivative.

    Example:
        >>> Waves(8, period=2 * math.pi).wavenumbers.tolist()
        [0.0, 1.0, 2.0, 1.0, 2.0]
    """

    def __init__(self, size: int, period: float) -> None:
        highest = dealiased_limit(size)
        k = 2 * math.pi / period * torch.arange(1.0, highest + 1, dtype=torch.float64)
        self.wavenumbers = torch.cat([k.new_zeros(1), k, k])
        self.synthesis = _waves(highest, 2 * math.pi * torch.arange(size).double() / size)
        self.analysis = (self.synthesis / self.synthesis.square().sum(1, keepdim=True)).T
        turn = torch.diag(-k, len(k)) + torch.diag(k, -len(k))
        self.derivative = torch.block_diag(k.new_zeros(1, 1), turn)

    def on_half_grid(self) -> tuple[Tensor, Tensor]:
        """`synthesis` and `analysis` for the even and the odd part of a field, on half the points.

        The cosines give the even part, and the sines the odd one. The points are the middles of
        the cells, so that each has a mirror image. They serve products of two fields as well as
        the grid's own points do, since those are free of aliases.
        """
        count, highest = (self.synthesis.shape[1] + 1) // 2, len(self.wavenumbers) // 2
        synthesis = _waves(highest, math.pi * (torch.arange(count).double() + 0.5) / count)
        return synthesis, (synthesis / synthesis.square().sum(1, keepdim=True)).T

    def halves(self, matrix: Tensor) -> tuple[Tensor, ...]:
        """The rows of a matrix (wave, ...) that belong to the cosines, and those of the sines."""
        return matrix.tensor_split([len(self.wavenumbers) // 2 + 1])


def _waves(highest: int, angles: Tensor) -> Tensor:
    """1, the cosines and the sines up to the `highest` wavenumber: (wave, angle)."""
    multiples = torch.outer(torch.arange(highest + 1.0).double(), angles)
    return torch.cat([multiples.cos(), multiples[1:].sin()])


def dealiased_limit(size: int) -> int:
    """The highest mode that a product of two fields leaves free of aliases: the 2/3 rule."""
    return (size - 1) // 3
