"""Proving or refuting, in symbols, that an affine map is a symmetry of an ODE."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
import torch

import symred
from symred.symmetry.finite_group import Map

MOST_EXPANDED_TERMS, MOST_SIMPLIFIED_OPERATIONS = 2000, 60
"""Larger expressions are not expanded, or not simplified, since sympy could take minutes on them.
The symmetry is then only tested at random points, and the finding says so."""
DIFFERENT = 1e-6
"""Two sides that differ by this share refute a symmetry. It allows for a generator whose entries
were typed to seven digits."""


def prove(
    name: str, generator: Map, symbols: Sequence[Any], field: Sequence[Any], shape: tuple[int, ...]
) -> symred.Finding:
    """Whether f(Mx + c) = M f(x), where the generator is x → Mx + c.

    `field` holds the sympy expressions of f in the `symbols`, and `shape` is that of a state.

    Example:
        >>> x = sympy.Symbol("x")
        >>> "proved symbolically" in repr(prove("R", torch.neg, [x], [x - x**3], (1,)))
        True
    """
    size, claim = len(symbols), f"The equations are symmetric under {name}"
    corners = generator(
        torch.cat([torch.zeros(1, size), torch.eye(size)]).double().view(-1, *shape)
    ).flatten(1)
    matrix = sympy.Matrix((corners[1:] - corners[0]).T.tolist()).applyfunc(_exact)
    image = matrix * sympy.Matrix(symbols) + sympy.Matrix(corners[0].tolist()).applyfunc(_exact)
    moved = sympy.Matrix(field).xreplace(dict(zip(symbols, image, strict=True)))
    expected = matrix * sympy.Matrix(field)

    # The points have both signs, and keep away from zero, where a formula may be singular.
    points = np.random.default_rng(0).uniform(0.2, 1.7, (3, size)) * [[1], [-1], [1]]
    proved = True
    for symbol, left, right in zip(symbols, moved, expected, strict=True):
        small = _terms_when_expanded(left - right) <= MOST_EXPANDED_TERMS
        difference = sympy.expand(left - right) if small else left - right
        if difference == 0:
            continue
        for point in (dict(zip(symbols, map(sympy.Float, row), strict=True)) for row in points):
            found, wanted = (complex(side.xreplace(point)) for side in (left, right))
            if abs(found - wanted) > DIFFERENT * (abs(found) + abs(wanted)):
                return symred.Finding(
                    claim, False, f"the two sides of {symbol}' differ by {difference!s:.200}"
                )
        proved = (
            proved
            and small
            and sympy.count_ops(difference) < MOST_SIMPLIFIED_OPERATIONS
            and sympy.simplify(difference) == 0
        )
    return symred.Finding(
        claim, True, "proved symbolically" if proved else "holds at random points; not proved"
    )


def _exact(number: float) -> Any:
    """The simple constant that a typed decimal stands for, such as √3/2 or 2π."""
    for unit in (1, sympy.pi, sympy.sqrt(2), sympy.sqrt(3)):
        guess = sympy.Rational(float(number) / float(unit)).limit_denominator(24) * unit
        if abs(float(guess) - number) < 1e-7:
            return guess
    return sympy.Rational(f"{float(number):.15g}")


def _terms_when_expanded(expression: Any) -> float:
    counts = [_terms_when_expanded(argument) for argument in expression.args]
    if expression.is_Add:
        return sum(counts)
    if expression.is_Pow and expression.exp.is_Rational:
        power = min(math.ceil(abs(expression.exp)), 10**4)
        return float(min(math.comb(min(int(counts[0]), 10**4) + power - 1, power), 10**9))
    return min(math.prod(counts), 1e9)
