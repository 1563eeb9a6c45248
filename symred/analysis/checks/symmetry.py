"""Is the declared symmetry a group, and does the system's own solver obey it?"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from symred.interfaces import Finding, Solver, SymmetryGroup
from symred.symmetry.finite_group import Map
from symred.symmetry.group import Symmetry

STEPPER_WITHIN = 0.01
"""Of a step's change. Aliasing and adaptive steps stay under this, and a wrong map is near one."""


def within(
    law: str, found: Tensor, expected: Tensor, tolerance: float, scale: Tensor | None = None
) -> Finding:
    """The finding that `found` is `expected`, to a share of the norm of that or of `scale`."""
    size = (expected if scale is None else scale).double().norm()
    error = float((found - expected).double().norm() / size.clamp(min=1e-300))
    return Finding(law, error <= tolerance, f"relative error {error:.1e}")


def symmetry_maps(symmetry: Symmetry) -> dict[str, Map]:
    """The generators, and a generic shift along each axis."""

    def shifted(phases: Tensor, states: Tensor) -> Tensor:
        return symmetry.shift(states, phases.expand(len(states), -1))

    steps = zip(symmetry.actions, symmetry.generic_phases.diag(), strict=True)
    shifts = {action.label: partial(shifted, step) for action, step in steps}
    return symmetry.finite.generators | shifts


def group_checks(symmetry: SymmetryGroup) -> Iterator[Finding]:
    """Whether the declared maps are affine, and multiply as their table says."""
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


def stepper_checks(
    solver: Solver, symmetry: Symmetry, dt: float, images: Mapping[str, Solver] | None = None
) -> Iterator[Finding]:
    """Whether one step of the solver commutes with each generator, and with a shift.

    For a generator that changes the parameters, `images` holds the solver at their new values.
    """
    if not solver.restartable:
        reason = "the snapshots do not determine the solver's state"
        yield Finding("The stepper is equivariant", None, reason)
        return
    for name, error in commutation_errors(solver, symmetry, dt, images).items():
        holds = error <= STEPPER_WITHIN
        yield Finding(f"The stepper commutes with {name}", holds, f"relative error {error:.1e}")


def commutation_errors(
    solver: Solver, symmetry: Symmetry, dt: float, images: Mapping[str, Solver] | None = None
) -> dict[str, float]:
    """‖F(gx) - gF(x)‖ / ‖F(x) - x‖ for one step F, by the name of each of the `symmetry_maps` g."""
    states, errors = solver.observe(solver.starts(3, np.random.default_rng(0)).double()), {}
    for name, act in symmetry_maps(symmetry).items():
        both = solver.infer(torch.cat([states, act(states)]))
        later, moved = solver.observe(next(solver.march(both, dt))).chunk(2)
        if other := (images or {}).get(name):
            moved = other.observe(next(other.march(other.infer(act(states)), dt)))
        errors[name] = float(
            (moved - act(later)).norm() / (later - states).norm().clamp(min=1e-300)
        )
    return errors
