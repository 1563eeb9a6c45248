"""Fourier conventions.

A periodic axis of N points and period L holds x_j = jL/N, without the end point. Modes are
normalised so that u(x) = Σ û_k exp(2πikx/L). A phase φ is a shift by φL/2π.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def wrap(angles: Tensor, period: float | Tensor = 2 * math.pi) -> Tensor:
    """The equivalent angles nearest to zero."""
    return angles - period * torch.round(angles / period)


def unwrap(angles: Tensor, dim: int = 0, period: float | Tensor = 2 * math.pi) -> Tensor:
    """Add whole periods so that neighbours along `dim` are as close as they can be."""
    steps = angles.diff(dim=dim, prepend=angles.narrow(dim, 0, 1))
    return angles - period * torch.round(steps / period).cumsum(dim)


def translate(fields: Tensor, phases: Tensor, dim: int) -> Tensor:
    """u(x) → u(x - φL/2π) along `dim`, with one phase for each entry of the first axis."""
    size = fields.shape[dim]
    shape = [1] * fields.ndim
    shape[0], shape[dim] = len(phases), size // 2 + 1
    angles = -wrap(phases.double())[:, None] * torch.arange(size // 2 + 1, device=fields.device)
    turn = torch.complex(angles.cos().to(fields.dtype), angles.sin().to(fields.dtype))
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


class Waves:
    """The dealiased modes of one periodic axis as real waves: 1, the cosines, then the sines.

    Transforms and derivatives are then small real matrices. Up to some hundred points, products
    with them are quicker than FFTs, and the state is less than half the size.
    """

    def __init__(self, size: int, period: float) -> None:
        indices = torch.arange(1.0, dealiased_limit(size) + 1, dtype=torch.float64)
        angles = torch.outer(indices, 2 * math.pi * torch.arange(size, dtype=torch.float64) / size)
        k, flat = 2 * math.pi / period * indices, torch.ones_like(angles[:1])
        self.wavenumbers = torch.cat([k.new_zeros(1), k, k])
        self.synthesis = torch.cat([flat, angles.cos(), angles.sin()])
        """values = amplitudes @ synthesis"""
        self.analysis = (self.synthesis / self.synthesis.square().sum(1, keepdim=True)).T
        """amplitudes = values @ analysis"""
        turn = torch.diag(-k, len(k)) + torch.diag(k, -len(k))
        self.derivative = torch.block_diag(k.new_zeros(1, 1), turn)
        """The derivative's amplitudes = amplitudes @ derivative"""

    def halves(self, matrix: Tensor, doubled: bool = False) -> tuple[Tensor, ...]:
        """A (wave, point) matrix on the first half of the grid: the cosines' rows, and the sines'.

        With `doubled`, a point counts for its mirror image too.
        """
        size = matrix.shape[1]
        points = torch.arange(size // 2 + 1)
        counts = 1 + doubled * (2 * points % size != 0)
        return (matrix[:, points] * counts).tensor_split([len(matrix) // 2 + 1])


def dealiased_limit(size: int) -> int:
    """The highest mode that a product of two fields leaves free of aliases: the 2/3 rule."""
    return (size - 1) // 3
