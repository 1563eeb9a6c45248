"""Starts that a symmetry fixes.

The true flow keeps such a symmetry for ever, and a learned one only roughly. So the subgroup is
noted at the start, and each forecast state is averaged over it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from symred.interfaces import Chart
from symred.symmetry.finite_group import FiniteGroup
from symred.symmetry.slices import ROTATION

FIXED_WITHIN = 1e-6


@dataclass(frozen=True)
class Isotropy:
    """A start's ties are one row: which declared elements fix it, which elements of the chart fix
    it about its own phase, that phase, and how often it repeats along each shift (0: uniform)."""

    chart: Chart

    def find(self, states: Tensor) -> Tensor:
        aligned, phases = self.chart.align(states)
        fixed = [_fixing(self.chart.frames, states, self._probes[0])]
        fixed.append(_fixing(self.chart.group, aligned, self._probes[1]))
        repeats = [self._repeats(states, name)[:, None] for name in self._shifts]
        return torch.cat([*fixed, phases, *repeats], 1)

    def any(self, ties: Tensor) -> Tensor:
        declared, about_phase, _, repeats = self._parts(ties)
        return (declared.sum(1) + about_phase.sum(1) > 2) | (repeats != 1).any(1)

    def keep(self, ties: Tensor, states: Tensor) -> Tensor:
        chart, layout = self.chart, self.chart.symmetry.layout
        declared, about_phase, phases, repeats = self._parts(ties)
        states = _averaged(chart.group, about_phase, chart.symmetry.shift(states, -phases))
        states = chart.symmetry.shift(states, phases)
        for name, counts in zip(self._shifts, repeats.T, strict=True):
            if name == ROTATION:
                states = states * counts.view(-1, *[1] * len(layout.shape)).to(states)
                continue
            modes = torch.fft.rfft(states.movedim(layout.dim(name), -1))
            size = layout.axis(name).size
            kept = (
                torch.arange(modes.shape[-1]) % torch.where(counts == 0, size, counts)[:, None] == 0
            )
            modes = modes * kept.view(len(kept), *[1] * (states.ndim - 2), -1)
            states = torch.fft.irfft(modes, size).movedim(-1, layout.dim(name))
        return _averaged(chart.frames, declared, states)

    def _repeats(self, states: Tensor, name: str) -> Tensor:
        """The greatest common divisor of the modes that are present."""
        if name == ROTATION:
            return states.flatten(1).any(1).to(states)
        modes = torch.fft.rfft(states.movedim(self.chart.symmetry.layout.dim(name), -1))
        power = (
            torch.view_as_real(modes).square().sum(-1).view(len(states), -1, modes.shape[-1]).sum(1)
        )
        present = (power > FIXED_WITHIN**2 * power.sum(1, keepdim=True)) * torch.arange(
            power.shape[1]
        )
        return torch.from_numpy(np.gcd.reduce(present.numpy(), 1)).to(states)

    def _parts(self, ties: Tensor) -> list[Tensor]:
        sizes = [len(self.chart.frames), len(self.chart.group), *[len(self._shifts)] * 2]
        return list(ties.split(sizes, 1))

    @property
    def _shifts(self) -> tuple[str, ...]:
        return self.chart.symmetry.shifts[: len(self.chart.modes)]

    @cached_property
    def _probes(self) -> list[tuple[Tensor, Tensor]]:
        return [group.pull_back(group.probe) for group in (self.chart.frames, self.chart.group)]

    def frames(self, states: Tensor) -> Tensor:
        """For each state, the element that a generic functional prefers: the same image of the
        state, whichever copy is given."""
        return _scores(states, self._probes[0]).argmax(1)


def _scores(states: Tensor, probes: tuple[Tensor, Tensor]) -> Tensor:
    weights, offsets = probes
    return offsets[:, 0].addmm(states.flatten(1), weights[:, 0].T)


def _fixing(group: FiniteGroup, states: Tensor, probes: tuple[Tensor, Tensor]) -> Tensor:
    """(state, element): 1 where the element fixes the state."""
    scores, slack = _scores(states, probes), FIXED_WITHIN * states.flatten(1).norm(dim=1)
    # Equal scores are cheap to find, and only those images need comparing in full.
    fixed: Tensor = (scores - scores[:, :1]).abs() <= 6 * slack[:, None]
    for g in fixed[:, 1:].any(0).nonzero()[:, 0].add(1).tolist():
        rows = fixed[:, g].clone()
        fixed[rows, g] = (group.act(g, states[rows]) - states[rows]).flatten(1).norm(
            dim=1
        ) <= slack[rows]
    return fixed.to(states)


def _averaged(group: FiniteGroup, members: Tensor, states: Tensor) -> Tensor:
    shares = (
        (members / members.sum(1, keepdim=True))
        .to(states)
        .view(*members.shape, *[1] * (states.ndim - 1))
    )
    used = members.any(0).nonzero()[:, 0].tolist()
    return torch.stack([shares[:, g] * group.act(g, states) for g in used]).sum(0)
