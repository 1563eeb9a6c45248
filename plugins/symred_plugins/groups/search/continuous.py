"""The continuous symmetries that are worth trying."""

from collections.abc import Iterator
from itertools import combinations

from symred.data.layout import Layout
from symred.symmetry.detection.law import LawWitness
from symred_plugins.groups.generator import Generator
from symred_plugins.groups.search.affine import AffineFit
from symred_plugins.groups.search.moments import Moments
from symred_plugins.groups.search.vocabulary import MOST_MIXED, Table

Proposal = tuple[str, list[Table]]
"""A symmetry in words, and its versions as `[symmetry]` sections, the plainest first."""


def shifts(layout: Layout) -> Iterator[Proposal]:
    """Along each axis, and of the phase of a complex field."""
    for axis in layout.spatial:
        yield f"any shift along {axis.name}", [{"translate": [axis.name]}]
    if layout.complex:
        yield "any shift of the phase", [{"phase": True}]


def field_rotations(moments: Moments, law: LawWitness | None) -> Iterator[Proposal]:
    """Of each pair of real fields, about the centre of their half turn."""
    layout, count = moments.layout, len(moments.centres)
    names, keys = layout.field_symbols, _keys(layout)
    for pair in combinations(range(count), 2) if count <= MOST_MIXED and not layout.complex else ():
        half_turn = Generator(sign=[-1 if i in pair else 1 for i in range(count)])
        centre = AffineFit(law, moments).centres([half_turn])[0] if law else moments.centres
        places = dict.fromkeys(tuple(c[list(pair)].tolist()) for c in moments.roundings(centre))
        table: Table = {"rotate": [keys[index] for index in pair]}
        versions = [table | ({"center": list(place)} if any(place) else {}) for place in places]
        yield f"any rotation of ({', '.join(names[index] for index in pair)})", versions


def plane_rotations(layout: Layout) -> Iterator[Proposal]:
    """Of a plane about its middle: of scalar fields, or with one pair of them as a vector."""
    plane = list(layout.points.names) if layout.points else [a.name for a in layout.spatial]
    names, keys = layout.field_symbols, _keys(layout)
    if len(plane) == 2:
        words = f"any rotation of the plane ({', '.join(plane)})"
        yield words, [{"rotate": plane}]
        for index in range(len(names) - 1):
            vector = f"{words} with the vector ({', '.join(names[index : index + 2])})"
            yield vector, [{"rotate": plane, "vectors": [keys[index : index + 2]]}]


def _keys(layout: Layout) -> list[str | int]:
    """How a section names the fields."""
    return [*(layout.field_labels or range(layout.field_count))]
