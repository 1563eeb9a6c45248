"""Telling converged loops apart, whatever their start, their copy, and how often they repeat."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from symred.analysis.orbits.loops import Loops, relation, shift_directions
from symred.analysis.orbits.recurrences import legs_for
from symred.interfaces import SymmetryGroup
from symred.numerics.flow import Flow

SAMPLES_A_LEG = 16
PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)


@dataclass(frozen=True)
class Traced:
    """One converged loop, with evenly timed states along it."""

    loop: Loops
    residual: float
    path: Tensor
    marks: tuple[float, ...]
    """The period, and the mean and the deviation of the norm: the same for every copy."""
    multipliers: Tensor | None = None

    def is_like(self, other: "Traced", within: float, size: float) -> bool:
        """`size` is that of the data, by which states near the origin are judged."""
        (period, mean, deviation), others = self.marks, other.marks
        scales = (period, *[max(deviation, 0.1 * mean, 0.03 * size)] * 2)
        return all(
            math.isclose(own, theirs, abs_tol=within * scale + 1e-9)
            for own, theirs, scale in zip(self.marks, others, scales, strict=True)
        )


def trace(loops: Loops, residuals: Tensor, flow: Flow, symmetry: SymmetryGroup) -> list[Traced]:
    count = SAMPLES_A_LEG * loops.legs
    paths = loops.at(flow, loops.period[:, None] * torch.arange(count) / count)
    group, traced = symmetry.finite, []
    for loop, residual, path in zip(loops, residuals.tolist(), paths, strict=True):
        # An element need not keep the norm, but the mean over all of them is kept.
        norms = sum(group.act(g, path).flatten(1).norm(dim=1) for g in range(len(group)))
        deviation, mean = torch.std_mean(torch.as_tensor(norms) / len(group), correction=0)
        period = 0.0 if loop.steady else float(loop.period)
        traced.append(Traced(loop, residual, path, (period, float(mean), float(deviation))))
    return traced


def shortened(
    loops: Loops, flow: Flow, symmetry: SymmetryGroup, dt: float, within: float
) -> list[Loops | None]:
    """For each loop that stands still, or repeats a shorter one `within` a distance: that one."""
    fractions = torch.tensor([0, 1e-6, *(1 / prime for prime in PRIMES)], dtype=torch.float64)
    first, soon, *later = loops.at(flow, loops.period[:, None] * fractions).unbind(1)
    along = shift_directions(symmetry, first, torch.eye(len(symmetry.shifts)).double()[None]).mT
    travel = (soon - first).flatten(1)[..., None] / fractions[1]
    drift = along.pinverse() @ travel
    resting = (travel - along @ drift).norm(dim=(1, 2)) < 10 * within
    relations = [relation(symmetry, first, states) for states in later]

    def shorter(row: int, loop: Loops) -> Loops | None:
        if loop.steady:
            return None
        if resting[row]:
            period, shift = loop.period / loop.legs, drift[row].T / loop.legs
            return Loops.of(loop.nodes[:, :1], period, 0 * loop.element, shift, steady=True)
        for prime, (elements, shifts, distances) in zip(PRIMES, relations, strict=True):
            if distances[row] < within:
                period, legs = loop.period / prime, legs_for(float(loop.period) / prime / dt)
                nodes = loop.at(flow, period[:, None] * torch.arange(legs) / legs)
                return Loops.of(nodes, period, elements[row, None], shifts[row, None])
        return None

    return [shorter(row, loop) for row, loop in enumerate(loops)]
