"""Symmetries as matrices, in the coordinates of a basis whose span they keep."""

from collections.abc import Sequence
from functools import partial

import torch

from symred.data.basis import Action, Basis
from symred.symmetry.finite_group import FiniteGroup, Map


def maps_in_basis(maps: Sequence[Map], basis: Basis) -> Action:
    """Affine maps of patterns as maps of their coordinates, in double precision."""
    exact = basis.to(torch.float64)
    corners = exact.expand(torch.cat([torch.zeros(1, basis.size), torch.eye(basis.size)]).double())
    moved = torch.stack([exact.project(move(corners)) for move in maps])
    return Action(matrices=moved[:, 1:] - moved[:, :1], offsets=moved[:, 0])


def group_in_basis(group: FiniteGroup, basis: Basis) -> Action:
    """The same for all the elements of a group, in single precision."""
    if len(group) == 1:
        return Action(matrices=torch.zeros(0), offsets=torch.zeros(0))
    elements = [partial(group.act, g) for g in range(len(group))]
    return maps_in_basis(elements, basis).to(torch.float32)
