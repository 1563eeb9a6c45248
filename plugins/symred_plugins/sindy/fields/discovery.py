"""From snapshots of fields to their equations."""

from copy import deepcopy
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np

from symred.data.controls import Between, ControlSpace
from symred.data.grid import Aliasing, Grid
from symred.data.trajectories import Trajectories
from symred_plugins.sindy.fields.attempt import Attempt, Found
from symred_plugins.sindy.fields.controls import Controls
from symred_plugins.sindy.fields.record import FAR_FROM_ZERO, Record
from symred_plugins.sindy.fields.symmetry import Symmetries
from symred_plugins.sindy.fields.terms import Atom, differential_atoms, lattice_atoms

RESOLVED, ROUGH = 1e-10, 1e-3
"""Shares of the variance beyond the 2/3 rule. Under the first, those modes are left out. Over the
second, the fields vary from point to point, and a lattice is tried first."""
DEGREE, HIGHEST = 3, 6
NEARLY = 0.2
"""Equations that may miss this share of the rates still say something about a symmetry."""
SIGNIFICANT = 10
"""In χ². An input is taken to do otherwise between samples only if that fits this much better."""


def discover(
    data: Trajectories,
    rng: np.random.Generator,
    symmetries: Symmetries | None = None,
    degree: int = DEGREE,
    highest: int = HIGHEST,
    lattice: bool | None = None,
    exact_only: bool = False,
    space: ControlSpace | None = None,
) -> Found | None:
    """The sparse equations of the fields, which commute with the `symmetries`.

    They are differential, or those of a `lattice`; by default, whichever fit better. With
    `exact_only`, the result is None unless they are identified. The controls of a `space` may
    multiply each term.
    """
    record = Record.of(data, Grid.of(data.layout, "pde"), space=space)
    best = _best_attempt(record, rng, symmetries or Symmetries(), degree, highest, lattice)
    if exact_only and not best.leaves_only_noise:
        return None
    found = best.found()
    return found if found.equations.identified or not exact_only else None


def sketch(data: Trajectories, rng: np.random.Generator) -> Found | None:
    """Equations that miss little of the rates, even if more than noise, with their rivals. They
    are not fitted to be integrated. A law may be sparse only about the fields' means."""
    records = (Record.of(data, Grid(data.layout), far) for far in (FAR_FROM_ZERO, 0.5))
    for record in {tuple(record.centres): record for record in records}.values():
        is_rough = record.beyond_two_thirds > ROUGH
        best = _best_attempt(record, rng, Symmetries(), DEGREE, HIGHEST, is_rough)
        if best.unseen <= NEARLY**2:
            return best.sketch()
    return None


def _best_attempt(
    record: Record,
    rng: np.random.Generator,
    symmetries: Symmetries,
    degree: int,
    highest: int,
    lattice: bool | None,
) -> Attempt:
    beyond, attempts = record.beyond_two_thirds, []
    for on_lattice in [beyond > ROUGH, beyond <= ROUGH] if lattice is None else [lattice]:
        smooth: Aliasing = "truncated" if beyond < RESOLVED else "padded"
        grid = Grid(record.grid.layout, "lattice" if on_lattice else smooth)
        atoms = (
            lattice_atoms(grid, degree) if on_lattice else differential_atoms(grid, degree, highest)
        )
        attempts.append(_settled(Attempt(record.on(grid), atoms, symmetries, rng)))
        # A lattice can only imitate the derivatives of a smooth field.
        if attempts[-1].leaves_only_noise or beyond < RESOLVED:
            break
    return min(attempts, key=lambda attempt: (not attempt.leaves_only_noise, attempt.residual))


def _settled(attempt: Attempt) -> Attempt:
    """With each input held, linear or smooth between its samples, whichever fits best."""
    controls = attempt.record.controls
    if not controls.inputs:
        return attempt
    space, rng = controls.space, deepcopy(attempt.rng)

    def under(own: Controls, atoms: list[Atom]) -> Attempt:
        record = replace(attempt.record, controls=own)
        return Attempt(record, atoms, attempt.symmetries, deepcopy(rng)).corrected()

    # The kinds are compared on the atoms in use alone, which is quick, and on one draw of noise.
    best = under(controls, attempt.atoms_in_use) if space.unsettled else attempt
    for name, kind in product(space.unsettled, get_args(Between)):
        if kind != space.between[name]:
            other = under(best.record.controls.taking(name, kind), best.atoms)
            best = other if other.misfit < best.misfit - SIGNIFICANT else best
    if best.record.controls is controls:
        return attempt.corrected()
    return under(best.record.controls, attempt.atoms)
