"""The discrete maps that are worth trying, so far without their centres."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import combinations, islice, permutations, product
from typing import Any

import torch
from torch import Tensor

import symred
from symred.symmetry.detection.law import LawWitness
from symred.symmetry.mirrors import mirror, mirror_names, permutes
from symred_plugins.groups.generator import Generator
from symred_plugins.groups.search.moments import Moments

Table = dict[str, Any]

MOST_PERMUTATIONS, MOST_MAPS, MOST_SHIFTS = 48, 1024, 32
"""Permutations of the fields, those with all their signs, and shifts that go with one map."""
MOST_MIXED, MOST_CONTROLS = 6, 3
"""The most fields that are mixed by rotations and matrices, and controls that flip one by one."""
FAINTEST_WAVE = 1e-10
"""Of the strongest one's power. Weaker waves of a profile are rounding."""
MATCHES = 0.5
"""A shift is tried if it brings the mapped profile this near to the profile, over its size."""
SIMPLE, ROUNDED_WITHIN = 24, 5e-4
"""A shift is first tried as a fraction of up to this denominator, or of whole cells, if it is
within this share of the period from one."""


@dataclass(frozen=True)
class Vocabulary:
    """Mirrors, swaps and shifts of the points, each with signs and permutations of the fields."""

    moments: Moments
    law: LawWitness | None
    translated: Sequence[str]
    """The axes along which any shift is a symmetry, so that none needs to be tried."""
    varying: Sequence[str]
    """The parameters and inputs that are not constant."""

    def __iter__(self) -> Iterator[list[Generator]]:
        """Each map in its versions: with its shift rounded, and as it was measured."""
        for move, change in product(self._all_moves(), self._changes()):
            for shift in self._shifts(Generator(**move, **change)) if self._pinned else [{}]:
                rounded = self._rounded(shift)
                versions = [rounded, shift][: 1 + (rounded != shift)]
                for flips in self._flips() if move or change or rounded else ():
                    yield [Generator(**move, **change, **flips, shift=own) for own in versions]

    def _all_moves(self) -> Iterator[Table]:
        """Those of the axes, and the mirrors that map any scattered points onto each other."""
        yield from self._moves()
        if points := self.moments.layout.points:
            for reflect, swap in mirror_names(points):
                if permutes(points, mirror(points, reflect, swap)):
                    yield {"reflect": list(reflect), "swap": swap or None}

    def _moves(self) -> Iterator[Table]:
        """Each choice of axes to mirror, with each pair to swap."""
        layout = self.moments.layout
        names = [axis.name for axis in layout.spatial]
        names = [name for name in names if self._is_possible({"reflect": [name]})]
        pairs = combinations((axis.name for axis in layout.spatial), 2)
        swaps = [{"swap": pair} for pair in pairs if len({*pair} & {*self.translated}) != 1]
        for swap in [{}, *filter(self._is_possible, swaps)]:
            for count in range(len(names) + 1):
                for mirrored in combinations(names, count):
                    yield swap | ({"reflect": list(mirrored)} if mirrored else {})

    def _is_possible(self, table: Table) -> bool:
        try:
            Generator(**table).check(self.moments.layout)
        except symred.UserError:
            return False
        return True

    def _changes(self) -> Iterator[Table]:
        """Signed permutations of the fields. Of many fields, only those with one sign for all."""
        count, orders = len(self.moments.centres), self._permutations()
        for order in orders:
            is_identity = list(order) == sorted(order)
            every = 2**count * (1 if is_identity else len(orders)) <= MOST_MAPS
            for signs in product((1, -1), repeat=count) if every else [(1,), (-1,)]:
                change: Table = {} if is_identity else {"permute": list(order)}
                if -1 in signs:
                    change["sign"] = list(signs) if 1 in signs else -1
                yield change
                if self.moments.layout.complex:
                    yield change | {"conjugate": True}

    def _flips(self) -> Iterator[Table]:
        """Signs for the parameters and inputs that vary. Of many, only one sign for all."""
        layout, names = self.moments.layout, self.varying
        counts = range(len(names) + 1) if len(names) <= MOST_CONTROLS else (0, len(names))
        for flipped in (subset for count in counts for subset in combinations(names, count)):
            kinds = {"parameters": layout.parameters, "inputs": layout.inputs}
            yield {kind: {n: -1 for n in flipped if n in own} for kind, own in kinds.items()}

    def _permutations(self) -> list[tuple[int, ...]]:
        """All, if they are few. Else those of a ring, and those that keep which field drives
        which."""
        places = tuple(range(count := len(self.moments.centres)))
        if math.factorial(count) <= MOST_PERMUTATIONS:
            return list(permutations(places))
        found = [places, (*places[1:], 0), places[::-1]]
        if self.law and self.law.trusted:
            found += islice(_automorphisms(self._drives(self.law), ()), MOST_PERMUTATIONS)
        return list(dict.fromkeys(found))

    def _drives(self, law: LawWitness) -> list[list[bool]]:
        """Whether a change of each field changes the rate of each other one."""
        nudges = self.moments.uniform(torch.diag(self.moments.spreads))
        nudged = torch.stack([law.rates(law.states + nudge, law.controls) for nudge in nudges])
        shares = law.sizes(nudged - law.own_rates) / law.sizes(law.own_rates)
        drives: list[list[bool]] = (shares[:, -len(nudges) :] > 1e-9).tolist()
        return drives

    def _shifts(self, generator: Generator) -> list[dict[str, float]]:
        """No shift; and each that, after the map, puts the profile's strongest waves back."""
        if not self.law:  # A variance has no sign.
            generator = generator.model_copy(update={"sign": 1, "conjugate": False})
        profile, image = self._profile, generator.apply(self.moments.layout, self._profile)
        own, moved = self._modes(profile), self._modes(image)
        overlaps = (own * moved.conj()).sum(1)
        waves = self._waves[self._leading].double()
        turns = overlaps[self._leading].angle() / math.tau
        # The shifts s solve k · s = turn + n, for any whole n, in each wave k.
        count = min(round(abs(float(waves.det()))), MOST_SHIFTS)
        whole = torch.tensor([*product(range(count), repeat=len(waves))]).double()
        solutions = (torch.linalg.solve(waves, (turns + whole).T).T % 1).round(decimals=12) % 1
        solutions = solutions.unique(dim=0)[:MOST_SHIFTS]
        matches = (torch.exp(-1j * math.tau * (solutions @ self._waves.T.double())) @ overlaps).real
        good = solutions[matches > (1 - MATCHES**2 / 2) * own.abs().square().sum()].tolist()
        names = [axis.name for axis in self._pinned]
        found = [{n: s for n, s in zip(names, shift, strict=True) if s} for shift in good]
        return found if any(not self._rounded(shift) for shift in found) else [{}, *found]

    def _rounded(self, shift: dict[str, float]) -> dict[str, float]:
        def nearest(name: str, share: float) -> float:
            cells = self.moments.layout.axis(name).size
            simple = (
                float(Fraction(share).limit_denominator(SIMPLE)),
                round(share * cells) / cells,
            )
            return next((s % 1 for s in simple if abs(s - share) < ROUNDED_WITHIN), share)

        return {name: near for name, share in shift.items() if (near := nearest(name, share))}

    @cached_property
    def _pinned(self) -> list[symred.Axis]:
        """The periodic axes that do not translate."""
        axes = self.moments.layout.spatial
        return [axis for axis in axes if axis.period and axis.name not in self.translated]

    @cached_property
    def _profile(self) -> Tensor:
        """A batch of one field that any symmetry keeps: the forcing of the equations, which is the
        rate of a uniform state, or else the variance of the data."""
        moments = self.moments
        if not self.law:
            return moments.variance.nan_to_num()[None]
        rates = self.law.rates(moments.uniform(moments.centres[None]), self.law.controls[:1])
        return rates.view(moments.layout.order, *moments.layout.field_shape)[-1:]

    def _modes(self, profile: Tensor) -> Tensor:
        """(wave, other entry): the Fourier modes along the pinned axes, without the mean."""
        dims = [self.moments.layout.dim(axis.name) for axis in self._pinned]
        modes: Tensor = torch.fft.fftn(profile, dim=dims).movedim(dims, list(range(len(dims))))
        return modes.reshape(len(self._waves), -1) * self._waves.any(1, keepdim=True)

    @cached_property
    def _waves(self) -> Tensor:
        """(wave, pinned axis): how many periods each mode has."""
        numbers = [torch.fft.fftfreq(a.size, 1 / a.size).round().long() for a in self._pinned]
        return torch.cartesian_prod(*numbers).view(-1, len(numbers))

    @cached_property
    def _leading(self) -> list[int]:
        """The strongest waves that are independent; or the longest, where there are none."""
        power = self._modes(self._profile).abs().square().sum(1)
        faint = FAINTEST_WAVE * power.max() + torch.finfo().tiny
        ranks = power.where(power > faint, faint / (1 + self._waves.abs().sum(1)))
        chosen: list[int] = []
        for wave in ranks.argsort(descending=True).tolist():
            if torch.linalg.matrix_rank(self._waves[[*chosen, wave]].double()) > len(chosen):
                chosen.append(wave)
            if len(chosen) == len(self._pinned):
                break
        return chosen


def _automorphisms(links: list[list[bool]], begun: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The permutations that begin so, and keep a directed graph."""
    if (at := len(begun)) == len(links):
        yield begun
    for new in range(len(links) if at < len(links) else 0):
        pairs = enumerate((*begun, new))
        if new not in begun and all(
            (links[i][at], links[at][i]) == (links[j][new], links[new][j]) for i, j in pairs
        ):
            yield from _automorphisms(links, (*begun, new))
