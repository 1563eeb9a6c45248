"""Symmetries as matrices, in the coordinates of a basis whose span they keep."""

from collections.abc import Sequence
from functools import partial

import torch

from symred.data.basis import Action, Basis
from symred.data.trajectories import chunk_length
from symred.symmetry.finite_group import FiniteGroup, Map


def maps_in_basis(maps: Sequence[Map], basis: Basis) -> Action:
    """Affine maps of patterns as maps of their coordinates, in double precision."""
    exact = basis.to(torch.float64)
    corners = torch.cat([torch.zeros(1, basis.size), torch.eye(basis.size)]).double()
    pieces = map(exact.expand, corners.split(4 * chunk_length(basis.layout)))
    moved = torch.cat([torch.stack([exact.project(move(p)) for move in maps]) for p in pieces], 1)
    return Action(matrices=moved[:, 1:] - moved[:, :1], offsets=moved[:, 0])


def group_in_basis(group: FiniteGroup, basis: Basis) -> Action:
    """The same for all the elements of a group, in single precision."""
    if len(group) == 1:
        return Action(matrices=torch.zeros(0), offsets=torch.zeros(0))
    elements = [partial(group.act, g) for g in range(len(group))]
    return maps_in_basis(elements, basis).to(torch.float32)
