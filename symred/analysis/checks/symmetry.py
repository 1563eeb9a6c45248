"""Is the declared symmetry a group, and does the system's own solver obey it?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from symred.errors import UserError
from symred.interfaces import Finding, SimulatedSystem, SymmetryGroup, System
from symred.symmetry.finite_group import Map

SHIFT = 0.7
STEPPER_WITHIN = 0.01


def within(
    law: str, found: Tensor, expected: Tensor, tolerance: float, scale: Tensor | None = None
) -> Finding:
    size = (expected if scale is None else scale).double().norm()
    error = float((found - expected).double().norm() / size.clamp(min=1e-300))
    return Finding(law, error <= tolerance, f"relative error {error:.1e}")


def symmetry_maps(symmetry: SymmetryGroup) -> dict[str, Map]:
    """The generators, and a generic shift along each axis."""

    def shifted(phases: Tensor, states: Tensor) -> Tensor:
        return symmetry.shift(states, phases.expand(len(states), -1))

    steps = SHIFT * torch.eye(len(symmetry.shifts))
    shifts = {
        f"shifts along {name}": partial(shifted, step)
        for name, step in zip(symmetry.shifts, steps, strict=True)
    }
    return symmetry.finite.generators | shifts


def group_checks(symmetry: SymmetryGroup) -> Iterator[Finding]:
    group, (_, first, second) = symmetry.finite, symmetry.probes(3).split(1)
    images = group.images(first)[0]
    # Products with generators suffice, since every element is a word in them.
    some = range(min(len(group), 1 + len(group.generators)))
    products = torch.stack([group.act(g, images) for g in some])
    yield within(
        f"The {len(group)} elements multiply by their table",
        products,
        images[group.table[: len(some)]],
        1e-5,
    )
    middle = group.images((first + second) / 2)
    yield within("Each element is an affine map", middle, (images + group.images(second)) / 2, 1e-5)


def stepper_checks(system: System, symmetry: SymmetryGroup, dt: float | None) -> Iterator[Finding]:
    yield from (proofs := system.proofs(symmetry))
    if proofs or not isinstance(system, SimulatedSystem) or not dt:
        return
    states = system.observe(system.starts(3, np.random.default_rng(0)).double())
    try:
        system.infer(states)
    except UserError as reason:
        yield Finding("The stepper is equivariant", None, str(reason))
        return

    def step(batch: Tensor) -> Tensor:
        return system.observe(next(system.march(system.infer(batch), dt)))

    for name, act in symmetry_maps(symmetry).items():
        later, moved = step(torch.cat([states, act(states)])).chunk(2)
        yield within(
            f"The stepper commutes with {name}", moved, act(later), STEPPER_WITHIN, later - states
        )
