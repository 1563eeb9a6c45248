"""The isotropy subgroup of a start: the symmetries that fix it.

The true flow keeps such a symmetry for ever, and a learned one only roughly. So the subgroup is
noted at the start of a forecast, and each forecast state is averaged over it.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.symmetry.actions import ContinuousAction
from symred.symmetry.finite_group import FiniteGroup
from symred.symmetry.quotient import Quotient

FIXED_WITHIN = 1e-6
"""A symmetry fixes a state if it moves it by at most this share: single precision's rounding."""
DEVIATIONS = 6
"""A random functional with unit weights changes by less than this many times a state's change."""


@dataclass(frozen=True)
class Isotropy:
    """Finds and keeps isotropy subgroups, each of which is written as one row of numbers.

    A row says which declared elements fix the state, which elements of the chart fix it about its
    own phase, what that phase is, and how often it repeats under each continuous action.
    """

    chart: Quotient

    def find(self, states: Tensor) -> Tensor:
        """The subgroup of each state."""
        aligned, phases = self.chart.align(states)
        fixed = [_fixing(self.chart.equivariance_group, states, self._functionals[0])]
        fixed.append(_fixing(self.chart.group, aligned, self._functionals[1]))
        repeats = [action.repeats(states, FIXED_WITHIN)[:, None] for action in self._actions]
        return torch.cat([*fixed, phases, *repeats], 1)

    def is_nontrivial(self, subgroups: Tensor) -> Tensor:
        """Whether each subgroup holds more than the identity."""
        declared, about_phase, _, repeats = self._parts(subgroups)
        return (declared.sum(1) + about_phase.sum(1) > 2) | (repeats != 1).any(1)

    def average(self, subgroups: Tensor, states: Tensor) -> Tensor:
        """The mean of each state's images under its subgroup."""
        chart = self.chart
        declared, about_phase, phases, repeats = self._parts(subgroups)
        states = _averaged(chart.group, about_phase, chart.symmetry.shift(states, -phases))
        states = chart.symmetry.shift(states, phases)
        for action, counts in zip(self._actions, repeats.T, strict=True):
            states = action.repeating(states, counts)
        return _averaged(chart.equivariance_group, declared, states)

    def canonicalising(self, states: Tensor) -> Tensor:
        """For each state x, the element g that makes a fixed random functional of g⁻¹x largest.

        Then g⁻¹x is the same state, whichever symmetric copy of x is given.
        """
        return _scores(states, self._functionals[0]).argmax(1)

    def under(self, subgroups: Tensor, controls: Tensor) -> tuple[Tensor, Tensor]:
        """What is left of each subgroup under the controls (state, time, control).

        A state at rest is its own mirror image, and a force on it is not. So the controls break the
        tie that `canonicalising` leaves. The first result is the element h of each subgroup for
        which h⁻¹ makes them canonical, and the second is the subgroup that then fixes them too.
        """
        chart, (declared, about_phase, *rest) = self.chart, self._parts(subgroups)
        seeded = torch.Generator().manual_seed(0)
        weights = torch.randn(controls.shape[1:], generator=seeded, dtype=torch.float64)
        back = chart.frame_action[chart.equivariance_group.inverse]
        scores = torch.stack([(controls @ m * weights).sum((1, 2)) for m in back], 1)
        ties = scores.where(declared != 0, -torch.inf).argmax(1)
        controls = controls @ back[ties]
        declared, about_phase = (
            members * torch.stack([(controls @ m == controls).flatten(1).all(1) for m in action], 1)
            for members, action in (
                (declared, chart.frame_action),
                (about_phase, chart.control_action),
            )
        )
        return ties, torch.cat([declared, about_phase, *rest], 1)

    def _parts(self, subgroups: Tensor) -> list[Tensor]:
        groups = (self.chart.equivariance_group, self.chart.group)
        return list(subgroups.split([*map(len, groups), *[len(self._actions)] * 2], 1))

    @property
    def _actions(self) -> list[ContinuousAction]:
        return self.chart.symmetry.actions[: len(self.chart.modes)]

    @cached_property
    def _functionals(self) -> list[tuple[Tensor, Tensor]]:
        groups = (self.chart.equivariance_group, self.chart.group)
        return [group.pull_back(group.probe) for group in groups]


def _scores(states: Tensor, functionals: tuple[Tensor, Tensor]) -> Tensor:
    weights, offsets = functionals
    return offsets[:, 0].addmm(states.flatten(1), weights[:, 0].T)


def _fixing(group: FiniteGroup, states: Tensor, functionals: tuple[Tensor, Tensor]) -> Tensor:
    """(state, element): 1 where the element fixes the state."""
    scores, slack = _scores(states, functionals), FIXED_WITHIN * states.flatten(1).norm(dim=1)
    # Equal scores are cheap to find, and only those images need comparing in full.
    fixed: Tensor = (scores - scores[:, :1]).abs() <= DEVIATIONS * slack[:, None]
    for g in fixed[:, 1:].any(0).nonzero()[:, 0].add(1).tolist():
        rows = fixed[:, g].clone()
        moved = (group.act(g, states[rows]) - states[rows]).flatten(1).norm(dim=1)
        fixed[rows, g] = moved <= slack[rows]
    return fixed.to(states)


def _averaged(group: FiniteGroup, members: Tensor, states: Tensor) -> Tensor:
    shares = (members / members.sum(1, keepdim=True)).to(states)
    shares = shares.view(*members.shape, *[1] * (states.ndim - 1))
    used = members.any(0).nonzero()[:, 0].tolist()
    return torch.stack([shares[:, g] * group.act(g, states) for g in used]).sum(0)
