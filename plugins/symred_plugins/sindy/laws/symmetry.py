"""The combinations of terms that commute with a group: f(g·z) = g·f(z)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from symred.numerics.compiled import Array
from symred_plugins.sindy.laws.law import Atom, Entry, adjustable
from symred_plugins.sindy.laws.program import Program
from symred_plugins.sindy.measurements.record import Record

COMMUTES_WITHIN = 1e-7
"""A matrix that is typed with eight digits still counts as the rotation that it stands for."""
DISTINCT = 1e-6


@dataclass(frozen=True)
class Symmetry:
    """Map g sends the variables z, as the record measures them, to z @ matrices[g] + offsets[g]."""

    record: Record
    matrices: Array
    offsets: Array

    def atoms(self, entries: Sequence[Entry]) -> list[Atom]:
        """A sparse basis of the sums of these entries that commute, in the entries' own order."""

        def constant(entry: Entry) -> str:
            return str(adjustable((entry,)))

        # Terms that differ only in a constant are too alike to be told apart here.
        groups = groupby(sorted(entries, key=constant), constant)
        return [atom for _, group in groups for atom in self._basis(list(group))]

    def keeps(self, atom: Atom) -> bool:
        """Whether one sum of terms commutes."""
        values, defects = self._defects([atom])
        return bool(np.linalg.norm(defects) <= 100 * COMMUTES_WITHIN * np.linalg.norm(values))

    def _defects(self, atoms: Sequence[Atom]) -> tuple[Array, Array]:
        """f(z), and f(g·z) - g·f(z) for all g, at generic points: one column for each atom."""
        record, rng = self.record, np.random.default_rng(0)
        size, count = len(record.centre), 3 * len({entry.term for atom in atoms for entry in atom})
        points = record.guess.mean(0) + record.ranges * rng.uniform(-1, 1, (count + 20, size))
        program = Program(atoms, (), record.centre)

        def fields(states: Array) -> Array:
            design = program.design(
                np.append(np.ones(len(atoms)), program.constants), states.T.copy()
            )
            found = np.zeros((design.width, size, len(states)))
            parts = design.values[design.rows] * design.factors[:, None]
            np.add.at(found, (design.columns, design.equations), parts)
            return found[: len(atoms)].transpose(2, 0, 1)

        values = fields(points)
        defects = [
            fields(points @ matrix + offset) - values @ matrix
            for matrix, offset in zip(self.matrices, self.offsets, strict=True)
        ]
        rows = [(part / record.ranges).mT.reshape(-1, len(atoms)) for part in (values, *defects)]
        return rows[0], np.concatenate(rows[1:])

    def _basis(self, entries: list[Entry]) -> list[Atom]:
        values, defects = self._defects([(entry,) for entry in entries])
        lengths = np.linalg.norm(values, axis=0) + 1e-150
        # An entry that earlier ones span, as with sin² + cos² = 1, would only add null atoms.
        own = np.flatnonzero(abs(np.diagonal(np.linalg.qr(values / lengths, "r"))) > DISTINCT)
        if not len(own):
            return []
        triangle = np.linalg.qr((defects / lengths)[:, own], "r")
        _, sizes, axes = np.linalg.svd(triangle)
        atoms = []
        for row in _echelon(axes[sizes < COMMUTES_WITHIN]):
            used = np.flatnonzero(abs(row) > 100 * COMMUTES_WITHIN)
            weights = row[used] / lengths[own[used]]
            weights = [_rounded(weight) for weight in weights / weights[0]]
            pairs = zip(own[used], weights, strict=True)
            atoms.append(tuple(entries[i]._replace(weight=weight) for i, weight in pairs))
        return atoms


def _echelon(rows: Array) -> Array:
    """The reduced echelon form from the last column on, so that rows end as early as they can."""
    rows, done = rows.copy(), 0
    for column in reversed(range(rows.shape[1])):
        if done == len(rows):
            break
        pivot = done + int(abs(rows[done:, column]).argmax())
        if abs(rows[pivot, column]) > 1e-4:
            rows[[done, pivot]] = rows[[pivot, done]]
            row = rows[done] / rows[done, column]
            rows -= np.outer(rows[:, column], row)
            rows[done], done = row, done + 1
    return rows[::-1]


def _rounded(weight: float) -> float:
    """The simple fraction that the weight stands for, if any, so that ties hold to the last bit."""
    near = round(weight * 840) / 840
    return near if abs(weight - near) < 1e-6 * abs(weight) else float(weight)
