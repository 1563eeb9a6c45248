"""The candidate functions from which equations are built."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial
from itertools import combinations_with_replacement
from typing import Any, Self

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


class Formula(Fitted):
    """A function of the variables x0, x1, … with the constants k0, k1, …, such as 1/(k0 + x0)."""

    text: str
    constants: list[float] = []
    errors: list[float] = []
    """The standard error of each constant."""

    def __call__(self, variables: Tensor) -> Tensor:
        """(variable, ...) → (...)."""
        return self._function(variables)

    def symbolic(self, variables: Sequence[Any], number: Callable[[float], Any]) -> Any:
        """In these sympy values, with each constant written by `number`."""
        expression = _expression_of(self.text)
        values = {"x": variables, "k": [*map(number, self.constants)]}
        return expression.xreplace(
            {s: values[s.name[0]][int(s.name[1:])] for s in expression.free_symbols}
        )

    @cached_property
    def _function(self) -> Callable[[Tensor], Tensor]:
        def value(node: Any, variables: Tensor) -> Any:
            if node.is_Symbol:
                index = int(node.name[1:])
                return variables[index] if node.name[0] == "x" else self.constants[index]
            if node.is_number:
                return float(node)
            parts = [value(part, variables) for part in node.args]
            if node.is_Add or node.is_Mul:
                return sum(parts) if node.is_Add else math.prod(parts)
            if node.is_Pow:
                return parts[0] ** parts[1]
            argument = torch.as_tensor(parts[0], dtype=variables.dtype)
            return getattr(argument, node.func.__name__.lower())()

        return partial(value, _expression_of(self.text))


@cache
def _expression_of(text: str) -> Any:
    """The sympy expression of a `Formula`'s text, which is parsed and never executed."""
    import sympy

    from symred.numerics.formulas import parse

    return parse(text, {name: sympy.Symbol(name) for name in re.findall(r"\b[xk]\d+\b", text)})


class Library(Fitted):
    """Each term is a product of factors from (1, variables, sines, cosines, formulas), by index.

    Example:
        >>> Library.of(Candidates(degree=2), 1)(torch.tensor([3.0]))
        tensor([1., 3., 9.])
    """

    variables: int
    factors: Tensor
    """(term, factor), padded with zeros."""
    centre: Tensor | None = None
    """What the powers of each variable are taken about, if not zero."""
    formulas: list[Formula] = []

    @classmethod
    def of(cls, candidates: Candidates, dimension: int, order: int = 1) -> Self:
        count = dimension * order
        free = count if candidates.any_rates else dimension
        terms = [
            term
            for degree in range(candidates.degree + 1)
            for term in combinations_with_replacement(range(1, count + 1), degree)
            if sum(variable > free for variable in term) <= 1
        ]
        for block, wanted in enumerate((candidates.sines, candidates.cosines), 1):
            terms += [(1 + block * count + i,) for i in range(free if wanted else 0)]
        padded = [term + (0,) * (candidates.degree - len(term)) for term in terms]
        return cls(variables=count, factors=torch.tensor(padded))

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
        if self.periodic:
            parts += [rows.sin(), rows.cos(), *(formula(rows)[None] for formula in self.formulas)]
        table = torch.cat(parts).contiguous()
        first, *rest = self.factors.T
        values = table.index_select(0, first)
        for column in rest:
            values = values * table.index_select(0, column)
        return values.movedim(0, -1)

    @cached_property
    def periodic(self) -> bool:
        """Whether it has sines, cosines or formulas, which fix the scale of their variables."""
        return bool((self.factors > self.variables).any())

    def only(self, kept: Tensor) -> Self:
        return self.replace(factors=self.factors[kept])

    def symbolic(
        self, variables: Sequence[Any], number: Callable[[float], Any] | None = None
    ) -> list[Any]:
        """The terms in these sympy values. `number` writes the constants; by default in full."""
        import sympy

        centres = [0.0] * len(variables) if self.centre is None else self.centre.tolist()
        moved = [
            v - sympy.Float(repr(c), "") if c else v
            for v, c in zip(variables, centres, strict=True)
        ]
        table = [1, *moved, *map(sympy.sin, variables), *map(sympy.cos, variables)]
        table += [formula.symbolic(variables, number or sympy.Float) for formula in self.formulas]
        return [sympy.Mul(*(table[index] for index in term)) for term in self.factors.tolist()]

    def written(self, names: Sequence[str], digits: int) -> list[str]:
        """The terms as people write them, such as x^2*y. Constants have this many `digits`."""
        if not self.periodic and self.centre is None:  # These spare every fit sympy's import.
            return [_monomial(names[i - 1] for i in term if i) for term in self.factors.tolist()]
        import sympy

        symbols = [sympy.Symbol(name) for name in names]
        terms = self.symbolic(symbols, lambda value: sympy.Float(value, digits))
        return [str(term).replace("**", "^") for term in terms]


def _monomial(factors: Iterable[str]) -> str:
    powers = sorted(Counter(factors).items())
    return "*".join(name + f"^{power}" * (power > 1) for name, power in powers) or "1"
