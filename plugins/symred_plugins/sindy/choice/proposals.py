"""First laws, from the weak form: pysindy's optimisers propose, and a search improves on them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from symred_plugins.sindy.choice.improvement import Improvement
from symred_plugins.sindy.laws.dictionary import Dictionary, Shelf
from symred_plugins.sindy.laws.law import Atom, Law, adjustable
from symred_plugins.sindy.laws.program import Program
from symred_plugins.sindy.likelihood.increments import Increments
from symred_plugins.sindy.regression import Optimizer, sparse_path

FEW_SAMPLES = 1500
"""So short a record may hide a function behind a polynomial, and is quick to search widely."""


def propose(
    increments: Increments, dictionary: Dictionary, optimizers: Sequence[Optimizer], widely: bool
) -> Law:
    """The best law by the weak form, found for each equation alone unless a symmetry ties some."""
    simplest, atoms, weights = dictionary.simplest, list[Atom](), []
    for equations in _tied(dictionary):
        likelihood = increments.only(equations)

        def own(given: Sequence[Atom], equations: list[int] = equations) -> list[Atom]:
            return [atom for atom in given if atom[0].equation in equations]

        required = own(simplest.atoms)
        shelves = [Shelf(own(shelf.atoms), shelf.plain) for shelf in dictionary.shelves]
        start = replace(simplest, atoms=tuple(required), weights=np.zeros(len(required)))
        search = Improvement(likelihood, dictionary, likelihood.fit(start))
        plain = sorted((s for s in shelves if s.plain), key=lambda shelf: len(shelf.atoms))
        for chosen in _of_optimizers(likelihood, plain[-1].atoms, optimizers):
            chosen = list(dict.fromkeys([*required, *chosen]))
            search.attempt(replace(start, atoms=tuple(chosen), weights=np.zeros(len(chosen))))
        search.improve(plain[-2:] if widely else plain[-1:], rounds=1 + widely)
        if widely and (not search.explains or len(increments.record) < FEW_SAMPLES):
            search.improve(shelves, rounds=3)
        atoms += search.best.law.atoms
        weights += search.best.law.weights.tolist()
    return replace(simplest, atoms=tuple(atoms), weights=np.array(weights))


def _of_optimizers(
    likelihood: Increments, atoms: Sequence[Atom], optimizers: Sequence[Optimizer]
) -> list[list[Atom]]:
    atoms = [atom for atom in atoms if not adjustable(atom)]
    if not (atoms and optimizers):
        return []
    design = Program(atoms, (), likelihood.record.centre).design(None, likelihood.states)
    theta, targets = likelihood.columns(design), likelihood.weighted_targets[:, None]
    masks = sparse_path(torch.from_numpy(theta), torch.from_numpy(targets), optimizers)
    return [[atoms[index] for index in mask[:, 0].nonzero()[:, 0]] for mask in masks]


def _tied(dictionary: Dictionary) -> list[list[int]]:
    """The equations, in groups that share atoms."""
    groups = {equation: {equation} for equation in dictionary.unknown}
    for shelf in dictionary.shelves if dictionary.symmetry else ():
        for atom in shelf.atoms:
            joined = set().union(*(groups[entry.equation] for entry in atom))
            groups |= dict.fromkeys(joined, joined)
    return sorted(map(list, {tuple(sorted(group)) for group in groups.values()}))
