"""The part of a symmetry that a family of flows keeps. A parameter may break it, as a bias does."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor

from symred.interfaces import DataSource, SymmetryGroup
from symred.numerics.flow import Flow
from symred.symmetry.actions import ContinuousAction
from symred.symmetry.finite_group import FiniteGroup, Map

COMMUTES_WITHIN = 1e-4
"""The share of the states' motion by which an element may fail to commute with it."""


class Subgroup(SymmetryGroup):
    """Some `elements` of the `whole` symmetry's finite group, with all its continuous actions."""

    whole: SymmetryGroup
    elements: list[int]

    @classmethod
    def build(cls, settings: Any, system: DataSource) -> Self:
        raise NotImplementedError("No config names a subgroup.")

    def generators(self) -> Mapping[str, Map]:
        """They act on whole, normalised states already."""
        group = self.whole.finite
        return {group.names[g]: partial(group.act, g) for g in self.elements}

    @cached_property
    def finite(self) -> FiniteGroup:
        return FiniteGroup(self.generators(), self.whole.finite.probe)

    @cached_property
    def actions(self) -> list[ContinuousAction]:
        return self.whole.actions


def kept_by(
    flows: Iterable[Flow], symmetry: SymmetryGroup, states: Tensor, dt: float
) -> SymmetryGroup:
    """The symmetry without the elements that do not commute with the flows, from these states."""
    group, durations = symmetry.finite, torch.full((len(states),), dt, dtype=torch.float64)
    kept = list(range(1, len(group)))
    for flow in flows if kept else ():
        later = flow(states, durations)
        misses = [flow(group.act(g, states), durations) - group.act(g, later) for g in kept]
        motion, *sizes = (d.flatten(1).norm(dim=1).nanmedian() for d in (later - states, *misses))
        kept = [g for g, size in zip(kept, sizes, strict=True) if size <= COMMUTES_WITHIN * motion]
    if len(kept) == len(group) - 1:
        return symmetry
    return Subgroup(layout=symmetry.layout, shifts=symmetry.shifts, whole=symmetry, elements=kept)
