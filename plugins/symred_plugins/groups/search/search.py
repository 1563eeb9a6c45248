"""From the judge's word on every candidate to a few generators."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

import symred
from symred.symmetry.actions.turning import field_index
from symred.symmetry.detection.found import Candidate, FoundSymmetry
from symred.symmetry.detection.judge import Judge
from symred.symmetry.detection.judgement import Judgement
from symred.symmetry.group import Symmetry
from symred_plugins.groups.generator import Generator
from symred_plugins.groups.search.affine import AffineFit, centre_of, matrix_of
from symred_plugins.groups.search.continuous import (
    Proposal,
    field_rotations,
    plane_rotations,
    shifts,
)
from symred_plugins.groups.search.formulas import formula, letter
from symred_plugins.groups.search.moments import NEGLIGIBLE, Moments
from symred_plugins.groups.search.vocabulary import MOST_MIXED, Table, Vocabulary

PROBED = 16
"""Random numbers enough that no two maps agree on them by chance."""
ALIKE = 0.1
"""Two maps do the same to some states if their images differ by this share of the spread."""


class _Tried(NamedTuple):
    generator: Generator
    judgement: Judgement

    @property
    def holds(self) -> bool:
        return self.judgement.status == "confirmed"


@dataclass(frozen=True)
class Search:
    """The continuous symmetries come first, and the discrete ones are judged up to those."""

    judge: Judge
    group_of: Callable[[Table], Symmetry]
    """The symmetry that a `[symmetry]` section declares."""

    def found(self) -> FoundSymmetry:
        tried = self._about_one_centre([*self._discrete(), *self._lattice_shifts()])
        generators, idle = self._fewest(tried)
        detail = "every snapshot is its own image, alone or after another symmetry"
        tried = [
            _Tried(g, replace(j, status="undecided", detail=detail) if g in idle else j)
            for g, j in tried
        ]
        discrete = [self._candidate(*one) for one in tried]
        listed = [one.generator for one in tried]
        used = [c for c in self._continuous if c.status == "confirmed"]
        used += [discrete[listed.index(generator)] for generator in generators]
        table = self._table(generators)
        return FoundSymmetry(
            table,
            _order(self.group_of(table)),
            used,
            sorted([*self._continuous, *discrete], key=lambda c: (math.isnan(c.broken), c.broken)),
        )

    @cached_property
    def _continuous(self) -> list[Candidate]:
        """A section can declare one rotation, and one of the plane only without other shifts."""
        found: list[Candidate] = []
        for proposal in shifts(self._layout):
            found += self._judged(proposal)
        rotations = [*field_rotations(self._moments, self.judge.law)]
        # Turning a plane interpolates, which takes too long for a quick look.
        if self.judge.thorough and not any(one.status == "confirmed" for one in found):
            rotations += plane_rotations(self._layout)
        for proposal in rotations:
            found += (new := self._judged(proposal))
            if any(candidate.status == "confirmed" for candidate in new):
                break
        return found

    def _judged(self, proposal: Proposal) -> list[Candidate]:
        """Its first version that is confirmed, or else its last; none if the layout forbids it."""
        found = []
        with suppress(symred.UserError):
            for table in proposal[1]:
                said = self.judge.of_action(self.group_of(self._nothing | table), 0)
                found = [Candidate(**asdict(said), name=proposal[0], table=table)]
                if said.status == "confirmed":
                    break
        return found

    @cached_property
    def _connected(self) -> Table:
        """The section that declares the confirmed continuous symmetries."""
        table = self._nothing
        for own in (c.table for c in self._continuous if c.status == "confirmed"):
            table = table | own | {"translate": table["translate"] + own.get("translate", [])}
        return table

    def _discrete(self) -> Iterator[_Tried]:
        """Each map in its best version, about the best of the centres that it may have."""
        law, moments, layout = self.judge.law, self._moments, self._layout
        trusted = law if law and law.trusted else None
        controls = self.judge.data.controls_at(torch.arange(len(self.judge.data)))
        varying = list(compress(layout.controls, (controls != controls[0]).any(0)))
        free = []
        for versions in Vocabulary(moments, trusted, self._connected["translate"], varying):
            if (versions[0].permute or versions[0].sign != 1) and not layout.complex:
                free.append(versions)
            else:
                yield self._best(versions)
        fitted = AffineFit(law, moments).centres([v[-1] for v in free]) if law and free else None
        for index, versions in enumerate(free):
            centres = [] if trusted else [0 * moments.centres, moments.centres]
            centres += [] if fitted is None else [fitted[index]]
            yield self._best([self._about(g, centre) for centre in centres for g in versions])
        few = not (layout.spatial or layout.complex) and 1 < len(moments.centres) <= MOST_MIXED
        if trusted and few:
            yield from map(self._best, AffineFit(trusted, moments).linear_maps())

    def _lattice_shifts(self) -> Iterator[_Tried]:
        """By one cell, along each periodic axis that does not translate. Only a lattice has it, so
        it is not worth listing unless it holds."""
        for axis in self._layout.spatial:
            if axis.period and axis.name not in self._connected["translate"]:
                tried = self._best([Generator(shift={axis.name: 1 / axis.size})])
                yield from [tried] * tried.holds

    def _best(self, versions: Sequence[Generator]) -> _Tried:
        """The first version that is confirmed; or else the one that comes nearest."""
        tried = []
        for generator in versions:
            group = self.group_of(self._connected | {"generators": [generator]})
            tried.append(_Tried(generator, self.judge.of_generator(group, *group.maps)))
            if tried[-1].holds:
                return tried[-1]
        # Rounded, so that of versions that are as good the plainest is taken.
        return min(
            tried, key=lambda t: (t.judgement.status == "refuted", round(t.judgement.broken, 3))
        )

    def _about_one_centre(self, tried: list[_Tried]) -> list[_Tried]:
        """Only maps that hold one point fixed form a finite group, so the confirmed ones share
        their centre: the roundest that keeps them confirmed."""
        spreads = self._moments.spreads
        held = {i: one.generator for i, one in enumerate(tried) if one.holds}
        if not any(generator.center for generator in held.values()):
            return tried
        matrices = [matrix_of(generator, len(spreads)) for generator in held.values()]
        centres = [spreads.new_tensor(g.center).expand(len(spreads)) for g in held.values()]
        centre = centre_of(matrices, [c - m @ c for m, c in zip(matrices, centres, strict=True)])
        for rounded in self._moments.roundings(centre):
            again = {i: self._best([self._about(g, rounded)]) for i, g in held.items()}
            if all(one.holds for one in again.values()):
                return [again.get(index, one) for index, one in enumerate(tried)]
        return tried

    def _fewest(self, tried: Sequence[_Tried]) -> tuple[list[Generator], list[Generator]]:
        """Generators of all that is confirmed: in turn, the plainest of those that add most.

        The second list holds maps that are left out since they would add an element that moves no
        snapshot. Recurrences confirm any such element, and so say nothing about it.
        """
        left = [one for one in tried if one.holds]
        left.sort(key=lambda one: _plainness(one.generator))
        chosen, idle, order = list[Generator](), list[Generator](), 1
        while left:
            groups = [self._closed([*chosen, one.generator]) for one in left]
            orders = [_order(group) if group else 0 for group in groups]
            best = orders.index(max(orders))
            (generator, judgement), group = left[best], groups[best]
            left = [one for i, one in enumerate(left) if i != best and orders[i] > order]
            if not group or orders[best] <= order:
                break
            if judgement.witness == "recurrences" and self._seen(group) < orders[best]:
                idle.append(generator)
            else:
                chosen, order = [*chosen, generator], orders[best]
        return chosen, idle

    def _seen(self, group: Symmetry) -> int:
        """How many of the group's components the snapshots tell apart."""
        spreads = self._moments.uniform(self._moments.spreads)
        sample = self.judge.data.sample(16).double()
        return len(_distinct(group, sample, spreads.where(spreads > 0, torch.inf)))

    def _closed(self, generators: Sequence[Generator]) -> Symmetry | None:
        """None if their products are too many, or do not fit the continuous symmetries."""
        try:
            group = self.group_of(self._table(generators))
            group.phase_action(group.finite)
            group.control_action(group.finite)
        except symred.UserError:
            return None
        return group

    def _table(self, generators: Sequence[Generator]) -> Table:
        letters = [letter(generator) for generator in generators]
        names = [
            n + str(letters[: i + 1].count(n)) * (letters.count(n) > 1)
            for i, n in enumerate(letters)
        ]
        words = [{"name": name} | _words(g) for name, g in zip(names, generators, strict=True)]
        return self._connected | {"generators": words}

    def _candidate(self, generator: Generator, judgement: Judgement) -> Candidate:
        name, table = formula(generator, self._layout), {"generators": [_words(generator)]}
        return Candidate(**asdict(judgement), name=name, table=table)

    def _about(self, generator: Generator, centre: Tensor) -> Generator:
        """With that centre, or that of a rotation; but zero for the fields that it leaves alone."""
        matrix = matrix_of(generator, len(centre))
        centre = centre * (centre.abs() > NEGLIGIBLE * self._moments.spreads)
        turned = zip(
            self._connected.get("rotate", ()), self._connected.get("center", ()), strict=False
        )
        for field, value in turned:
            centre[field_index(self._layout, field)] = value
        values = (centre * (matrix != torch.eye(len(centre))).any(0) + 0.0).tolist()
        return generator.model_copy(update={"center": values if len({*values}) > 1 else values[0]})

    @property
    def _nothing(self) -> Table:
        """Stated in full, since a key that is left out means the system's own."""
        phase = {"phase": False} if self._layout.complex else {}
        return {"translate": [], **phase, "generators": []}

    @cached_property
    def _moments(self) -> Moments:
        return Moments.of(self.judge.data)

    @property
    def _layout(self) -> symred.Layout:
        return self.judge.data.layout


def _order(group: Symmetry) -> int:
    """The number of its connected components."""
    if not group.shifts:
        return len(group.finite)
    return len(_distinct(group, group.probes(math.ceil(PROBED / group.layout.size)), 1))


def _distinct(group: Symmetry, states: Tensor, spreads: Tensor | float) -> Tensor:
    """The elements that differ on these states from all before them, up to the shifts."""
    images = group.aligned(group.finite.images(states).transpose(0, 1).flatten(0, 1))
    flat = (images / spreads).nan_to_num().reshape(len(group.finite), -1)
    distances = torch.cdist(flat - flat[0], flat - flat[0]) / math.sqrt(flat.shape[1])
    return (~(distances < ALIKE).tril(-1).any(1)).nonzero()[:, 0]


def _words(generator: Generator) -> dict[str, Any]:
    return generator.model_dump(mode="json", exclude_defaults=True)


def _plainness(generator: Generator) -> tuple[object, ...]:
    sizes = (len(generator.reflect), sum(generator.shift.values()), generator.permute or [])
    return bool(generator.matrix), len(_words(generator)), *sizes
