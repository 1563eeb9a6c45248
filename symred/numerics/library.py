"""The candidate functions from which equations are built."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from symred.fitted import Fitted
from symred.settings import Settings


class Candidates(Settings):
    """A library: polynomials, and perhaps sines and cosines of each variable."""

    degree: int = Field(default=2, ge=1, le=7)
    sines: bool = False
    cosines: bool = False
    any_rates: bool = False
    """At order 2, treat rates like other variables. Otherwise they enter at most linearly."""


class Library(Fitted):
    """Each term is a product of factors, picked by index from (1, variables, sines, cosines)."""

    variables: int
    factors: Tensor
    """(term, factor), padded with zeros."""
    centre: Tensor | None = None
    """What the powers of each variable are taken about, if not zero."""

    @classmethod
    def of(cls, candidates: Candidates, dimension: int, order: int = 1) -> Self:
        from pysindy import PolynomialLibrary

        count = dimension * order
        free = count if candidates.any_rates else dimension
        powers = PolynomialLibrary(candidates.degree).fit(np.zeros((1, count))).powers_
        terms = [np.repeat(np.arange(1, count + 1), row) for row in powers if row[free:].sum() <= 1]
        for block, wanted in enumerate((candidates.sines, candidates.cosines), 1):
            terms += [np.array([1 + block * count + i]) for i in range(free if wanted else 0)]
        padded = [np.pad(term, (0, candidates.degree - len(term))) for term in terms]
        return cls(variables=count, factors=torch.from_numpy(np.array(padded, dtype=np.int64)))

    def __len__(self) -> int:
        return len(self.factors)

    def __call__(self, states: Tensor) -> Tensor:
        """Θ: (..., variables) → (..., terms)."""
        # Gathering whole rows is several times quicker than gathering along the last axis.
        rows = states.movedim(-1, 0)
        parts = [
            torch.ones_like(rows[:1]),
            rows if self.centre is None else (states - self.centre).movedim(-1, 0),
        ]
        table = torch.cat([*parts, rows.sin(), rows.cos()] if self.periodic else parts).contiguous()
        first, *rest = self.factors.T
        values = table.index_select(0, first)
        for column in rest:
            values = values * table.index_select(0, column)
        return values.movedim(0, -1)

    @property
    def periodic(self) -> bool:
        """Whether it has sines or cosines, which fix the scale of their variables."""
        return bool((self.factors > self.variables).any())

    def only(self, kept: Tensor) -> Self:
        return self.replace(factors=self.factors[kept])

    def symbolic(self, variables: Sequence[Any]) -> list[Any]:
        import sympy

        centres = [0.0] * len(variables) if self.centre is None else self.centre.tolist()
        moved = [
            v - sympy.Float(repr(c), "") if c else v
            for v, c in zip(variables, centres, strict=True)
        ]
        table = [1, *moved, *map(sympy.sin, variables), *map(sympy.cos, variables)]
        return [sympy.Mul(*(table[index] for index in term)) for term in self.factors.tolist()]
