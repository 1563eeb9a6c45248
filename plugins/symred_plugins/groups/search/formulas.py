"""Generators as people write them."""

import math
from collections.abc import Sequence

from symred.data.layout import Layout
from symred.symmetry.mirrors import middle
from symred_plugins.groups.generator import Generator
from symred_plugins.groups.search.affine import matrix_of

MOST_NAMED = 6


def letter(generator: Generator) -> str:
    """A name by what the generator does."""
    kinds = {
        "Q": generator.swap,
        "S": generator.reflect and set(generator.shift) - set(generator.reflect),
        "R": generator.reflect,
        "T": generator.shift,
        "P": generator.permute,
        "M": generator.matrix,
        "C": generator.conjugate,
    }
    return next((name for name, has in kinds.items() if has), "N")


def formula(generator: Generator, layout: Layout) -> str:
    """Such as "(x, y, z) → (-x, -y, z)" or "u(x) → -u(-x)"."""
    names = layout.field_symbols
    matrix = matrix_of(generator, len(names))
    centre = matrix.new_tensor(generator.center).expand(len(names))
    before, after = _arguments(generator, layout)
    terms = [f"{name}{'*' * generator.conjugate}" for name in names]
    if len(names) == 1:
        names, terms, before, after = [names[0] + before], [terms[0] + after], "", ""
    offsets = (centre - matrix @ centre).tolist()
    images = [_sum(row, terms, b) for row, b in zip(matrix.tolist(), offsets, strict=True)]
    flips = "".join(f", {name} → -{name}" for name in generator.parameters | generator.inputs)
    return f"{_tuple(names)}{before} → {_tuple(images)}{after}{flips}"


def _arguments(generator: Generator, layout: Layout) -> tuple[str, str]:
    """The coordinates, and those whose values they take."""
    moved = {}
    for axis in layout.spatial:
        if points := axis.points:
            for name, centre in zip(points.names, middle(points.own).round(9), strict=True):
                mirrored = name in generator.reflect
                moved[name] = _sum([-1 if mirrored else 1], [name], 2 * centre * mirrored)
            continue
        first, *_, last = axis.coordinates or (0.0, 0.0)
        offset = generator.shift.get(axis.name, 0) * math.copysign(axis.period or 0, last - first)
        if mirrored := axis.name in generator.reflect:
            offset = 2 * first - offset if axis.period else first + last
        offset = math.remainder(offset, axis.period or math.inf)
        offset *= abs(offset) > 1e-6 * (axis.period or abs(last - first))
        moved[axis.name] = _sum([-1 if mirrored else 1], [axis.name], offset)
    swap = dict(zip(pair := generator.swap or (), pair[::-1], strict=True))
    before, after = ", ".join(moved), ", ".join(moved[swap.get(name, name)] for name in moved)
    return (f"({before})", f"({after})") if moved else ("", "")


def _sum(weights: Sequence[float], terms: Sequence[str], constant: float) -> str:
    pairs = [(round(weight, 3), term) for weight, term in zip(weights, terms, strict=True)]
    parts = [f"{w:g} {term}" if abs(w) != 1 else "-" * (w < 0) + term for w, term in pairs if w]
    if abs(constant) > 1e-12:
        digits = f"{constant:.4g}" if abs(constant) < 1e3 else f"{constant:.9g}"
        parts.insert(0 if parts and parts[0].startswith("-") else len(parts), digits)
    return " + ".join(parts).replace("+ -", "- ")


def _tuple(entries: list[str]) -> str:
    shown = entries if len(entries) <= MOST_NAMED else [*entries[:2], "…", *entries[-2:]]
    return f"({', '.join(shown)})" if len(entries) > 1 else entries[0]
