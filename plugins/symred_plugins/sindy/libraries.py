"""The libraries to try, simplest first."""

import math
from collections.abc import Sequence

import symred
from symred.numerics.library import Candidates, Library

MOST_COEFFICIENTS = 1000

DEFAULT_LIBRARIES = [
    Candidates(degree=1),
    Candidates(degree=2),
    Candidates(degree=1, sines=True, cosines=True),
    Candidates(degree=3),
    Candidates(degree=2, sines=True, cosines=True),
]


def affordable(wanted: Sequence[Candidates], dimension: int, order: int) -> list[Library]:
    """Those of a size that can be searched, and always the first."""
    libraries: list[Library] = []
    for candidates in wanted:
        size = dimension * math.comb(dimension * order + candidates.degree, candidates.degree)
        if size <= MOST_COEFFICIENTS or (not libraries and size <= 5 * MOST_COEFFICIENTS):
            libraries.append(Library.of(candidates, dimension, order))
    if not libraries:
        raise symred.UserError(
            f"Equations in {dimension} variables have too many candidate terms. Choose a reducer "
            "with a lower dimension, or other dynamics."
        )
    return libraries
