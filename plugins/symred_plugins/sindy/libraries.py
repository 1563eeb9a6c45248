"""The libraries to try, simplest first."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

import symred
from symred.data.controls import ControlSpace
from symred.numerics.equations import Equations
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


def with_controls(library: Library, space: ControlSpace) -> list[Library]:
    """A lean and a full library whose variables end in the controls; only one if they are alike.

    In the lean one a parameter multiplies the constant and the variables, and an input is a term by
    itself. In the full one a parameter multiplies every term, and an input those of a lower degree
    than the highest. An affine change of the state's variables keeps the span of both.
    """
    if not space:
        return [library]
    count, factors = library.variables, library.factors
    degrees = state_degrees(library, count)
    lower = max(1, int(degrees[degrees.isfinite()].max()) - 1)
    # The table of factors gains the controls after the variables, the sines and the cosines.
    factors = factors + len(space.names) * ((factors - 1).clamp(min=0) // count)

    def extended(for_parameters: float, for_inputs: float) -> Library:
        terms = [pad(factors, (0, 1))]
        for column in space.varying:
            reach = for_parameters if column < len(space.parameters) else for_inputs
            terms.append(pad(factors[degrees <= reach], (0, 1), value=1 + count + column))
        return Library(variables=count + len(space.names), factors=torch.cat(terms))

    lean, full = extended(1, 0), extended(math.inf, lower)
    return [lean, full] if len(lean) < len(full) else [full]


def state_degrees(library: Library, count: int) -> Tensor:
    """The degree of each term in the first `count` variables; infinite for a sine or a cosine."""
    factors = library.factors
    degrees = ((factors > 0) & (factors <= count)).sum(1).double()
    return degrees.masked_fill((factors > library.variables).any(1), math.inf)


def control_sizes(controls: Tensor) -> Tensor:
    """The root mean square of each of the controls (..., control), or 1 if it is always zero.

    Fits divide by it, so that no unit matters. They leave the zero, on which sparsity depends.
    """
    sizes = controls.flatten(0, -2).square().mean(0).sqrt()
    return sizes.where(sizes > 0, 1)


def in_own_units(equations: Equations, sizes: Tensor, space: ControlSpace) -> Equations:
    """Equations in the controls divided by their `sizes`, as equations in the named controls."""
    library = equations.library
    table = pad(sizes, (1 + equations.size, 2 * library.variables), value=1)
    return equations.replace(
        coefficients=equations.coefficients / table[library.factors].prod(1, True),
        parameters=list(space.parameters),
        inputs=list(space.inputs),
    )
