"""The terms of each library, with a few rough values for every constant within them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import ConfigDict

from symred.numerics.compiled import Array
from symred.numerics.library import Candidates
from symred_plugins.sindy.laws.law import Factor, Term, product
from symred_plugins.sindy.measurements.record import Record

Family = Literal[
    "products", "reciprocals", "quotients", "hill", "powers", "exponentials", "sigmoids", "waves"
]
Rated = tuple[Term, float]
"""A term and its complexity, which for a monomial is its degree."""

ANGLE_SIZES = (1e-2, 1e3)
"""A variable whose range lies outside these is no angle in radians."""
SMALL_ANGLE = 1.0
"""Up to this angle, a sine is a cubic to within 1%."""
UNUSUAL = 2.0
"""These families hold many terms that few laws use, so each counts as two factors more."""
SATURATING = 0.1
"""x/(k + x) is as simple as 1/(k + x), and by this much the more usual way to write it."""


class Terms(Candidates):
    """A library: polynomials, perhaps sines and cosines, and perhaps further functions."""

    model_config = ConfigDict(from_attributes=True)

    functions: list[Family] = []
    """Families of further terms, each also times a variable."""


@dataclass(frozen=True)
class Families:
    """The terms that suit the variables of a record."""

    record: Record

    def terms(self, library: Terms) -> dict[Term, float]:
        """Each term of the library with its complexity, simplest first."""
        size = self.record.size
        rates = range(size if library.any_rates else size // self.record.order, size)
        found = [
            (product(*term), float(len(term)))
            for degree in range(library.degree + 1)
            for term in itertools.combinations_with_replacement(self._variables.values(), degree)
            if sum(factor.variable in rates for (factor,) in term) <= 1
        ]
        wanted = ["sin"] * library.sines + ["cos"] * library.cosines
        found += [(self._wave(name, i), self._oddity(i)) for name in wanted for i in self._angles]
        makers: dict[Family, Callable[[int], Iterator[Rated]]] = {
            "products": self._products,
            "reciprocals": self._reciprocals,
            "quotients": self._quotients,
            "hill": self._hill,
            "powers": self._powers,
            "exponentials": self._exponentials,
            "sigmoids": self._sigmoids,
            "waves": self._waves,
        }
        for family in library.functions:
            suited = self._angles if family == "products" else self._plain
            rated = (term for i in suited for term in makers[family](i))
            found += [(term, complexity + UNUSUAL) for term, complexity in rated]
        found += [scaled for rated in found for scaled in self._with_parameters(*rated, library)]
        return dict(sorted(found, key=lambda rated: rated[1]))

    def _with_parameters(self, term: Term, complexity: float, library: Terms) -> Iterator[Rated]:
        """The term times each parameter, which may scale any of them.

        Terms up to linear ones also get products of two parameters and reciprocals, such as a
        squared frequency or the inverse of a mass, where the values can tell those apart.
        """
        for i, values in self._parameters.items():
            own = Factor(f"x{i}")
            yield product(term, [own]), complexity + 1
            if complexity <= 1 or "reciprocals" in library.functions:
                curved = len(values) > 2
                others = (Factor(f"x{j}") for j in self._parameters if j < i + curved)
                yield from ((product(term, [own, other]), complexity + 2) for other in others)
                if curved and values[0] * values[-1] > 0:
                    yield product(term, [Factor(f"1/x{i}")]), complexity + 2

    @cached_property
    def _parameters(self) -> dict[int, Array]:
        """The distinct values of each parameter that varies."""
        record = self.record
        columns = range(record.size, record.size + len(record.space.parameters))
        return {
            i: np.unique(record.values[:, i]) + record.centre[i]
            for i in columns
            if not record.constant[i]
        }

    @cached_property
    def _variables(self) -> dict[int, Term]:
        """The state's and the inputs, which a law may hold bare. An angle that wraps may not."""
        record = self.record
        return {
            int(i): (Factor(f"x{i}"),)
            for i in np.flatnonzero(~record.constant & (record.turns == 0))
            if i not in self._parameters
        }

    @cached_property
    def _plain(self) -> list[int]:
        """Those near enough to zero that functions of them differ from polynomials."""
        return [i for i in self._variables if not self.record.centre[i]]

    @cached_property
    def _angles(self) -> list[int]:
        record, (low, high) = self.record, ANGLE_SIZES
        suited = (record.ranges > low) & (record.ranges < high) & ~record.constant
        suited[record.size // record.order :] = False
        return [int(i) for i in np.flatnonzero(suited)]

    def _span(self, i: int) -> tuple[float, float, float]:
        """The least, the greatest and the largest absolute value."""
        values = self.record.guess[:, i]
        return float(values.min()), float(values.max()), float(abs(values).max())

    def _oddity(self, i: int) -> float:
        """The complexity of a variable's sine or cosine."""
        if self.record.turns.any():
            return 1.0
        # The output of a driven system is seldom an angle. If it is small, x - sin x is only x³/6.
        is_faint = self.record.space.inputs and self._span(i)[2] < SMALL_ANGLE
        return 2.7 + UNUSUAL * bool(is_faint)

    def _wave(self, name: str, i: int) -> Term:
        return (Factor(f"{name}(pi*x{i}/180)" if self.record.turns[i] > 7 else f"{name}(x{i})"),)

    def _times(self, factor: Factor, complexity: float) -> Iterator[Rated]:
        """The factor alone, and times each variable."""
        yield (factor,), complexity
        for variable in self._variables.values():
            yield product([factor], variable), complexity + 1

    def _products(self, i: int) -> Iterator[Rated]:
        """Of sines and cosines with each other and with a variable; and tangents."""
        own = [self._wave(name, i) for name in ("sin", "cos")]
        waves = [self._wave(name, j) for j in self._angles for name in ("sin", "cos")]
        for wave in own:
            yield from list(self._times(wave[0], 2))[1:]
            yield from ((product(wave, other), 3.5) for other in waves)
            if len(self._angles) <= 2:
                pairs = itertools.combinations_with_replacement(waves, 2)
                yield from ((product(wave, *pair), 5) for pair in pairs)
        if self.record.turns.max() > 7:
            return
        for j in self._angles[: self._angles.index(i)]:
            yield from (((Factor(f"{name}(x{j} - x{i})"),), 3.2) for name in ("sin", "cos"))
        low, high, _ = self._span(i)
        for text, pole in ((f"tan(x{i})", np.pi / 2), (f"1/tan(x{i})", 0)):
            if (low - pole) // np.pi == (high - pole) // np.pi:
                yield from self._times(Factor(text), 3)
                yield from ((product([Factor(text)], wave), 4.5) for wave in waves)

    def _reciprocals(self, i: int) -> Iterator[Rated]:
        """1/x, 1/x², log x, √x and |x|, where the data leaves them defined and distinct."""
        low, high, _ = self._span(i)
        others = [term for j, term in self._variables.items() if j != i]
        if low * high > 0:
            waves = [self._wave(name, j) for j in self._angles for name in ("sin", "cos")]
            pairs = [product(*p) for p in itertools.combinations_with_replacement(others, 2)]
            inverse = [Factor(f"1/x{i}")]
            numerators: list[list[Term]] = [[()], others, pairs + waves]
            for extra, terms in enumerate(numerators):
                yield from ((product(inverse, term), 2.5 + extra) for term in terms)
            yield from (
                (product(inverse, inverse, term), 3.5 + len(term)) for term in [(), *others]
            )
        if low > 0:
            yield from self._times(Factor(f"log(x{i})"), 2.5)
            yield from self._times(Factor(f"sqrt(x{i})"), 2.5)
        if low * high < 0:
            yield from self._times(Factor(f"abs(x{i})"), 2.5)

    def _saturating(self, factor: Factor, numerator: Term, complexity: float) -> Iterator[Rated]:
        yield from self._times(factor, complexity)
        for term, rated in self._times(factor, complexity - SATURATING):
            yield product(term, numerator), rated

    def _quotients(self, i: int) -> Iterator[Rated]:
        """1/(k + x) and x/(k + x), with the pole below the data."""
        low, high, _ = self._span(i)
        for distance in (high - low) * np.array([0.02, 0.08, 0.3, 1.2]):
            constant = distance - low if low < 0 else max(distance, low * distance / (high - low))
            yield from self._saturating(
                Factor(f"1/(k0 + x{i})", (constant,)), self._variables[i], 2
            )

    def _hill(self, i: int) -> Iterator[Rated]:
        """1/(k + x²) and x²/(k + x²)."""
        for knee in self._span(i)[2] * np.array([0.05, 0.15, 0.45, 1.3]):
            factor = Factor(f"1/(k0 + x{i}^2)", (knee**2,))
            yield from self._saturating(factor, self._variables[i] * 2, 3)

    def _powers(self, i: int) -> Iterator[Rated]:
        """x^k, and 1/(1 + (x/k)^n), of a positive variable."""
        low, high, _ = self._span(i)
        for power in (0.3, 0.7, 1.4, 2.5) if low > 0 else ():
            yield from self._times(Factor(f"x{i}^k0", (power,)), 2)
        for knee in low + (high - low) * np.array([0.15, 0.4, 0.75]) if low > 0 else ():
            yield from self._times(Factor(f"1/(1 + (x{i}/k0)^k1)", (knee, 4.0)), 2.5)

    def _exponentials(self, i: int) -> Iterator[Rated]:
        """exp(kx)."""
        for rate in _both_signs([1.0, 3.0, 8.0]) / self.record.ranges[i]:
            yield from self._times(Factor(f"exp(k0*x{i})", (rate,)), 2)

    def _sigmoids(self, i: int) -> Iterator[Rated]:
        """tanh(kx), and 1/(1 + exp(a(x - k)))."""
        low, high, size = self._span(i)
        for rate in np.array([1.0, 3.0, 9.0]) / size:
            yield from self._times(Factor(f"tanh(k0*x{i})", (rate,)), 3)
        middles = low + (high - low) * np.array([0.0, 0.35, 0.7])
        for middle, rate in itertools.product(middles, _both_signs([3.0]) / (high - low)):
            yield (Factor(f"1/(1 + exp(k1*(x{i} - k0)))", (middle, rate)),), 2.5

    def _waves(self, i: int) -> Iterator[Rated]:
        """sin(kx) and cos(kx)."""
        rates = np.array([1.5, 3.0, 4.5, 6.0, 8.0]) / self._span(i)[2]
        for name, rate in itertools.product(("sin", "cos"), rates):
            yield (Factor(f"{name}(k0*x{i})", (rate,)),), 3


def _both_signs(values: Sequence[float]) -> np.ndarray:
    return np.concatenate([-np.array(values), values])


DEFAULT_TERMS = [
    Terms(degree=1),
    Terms(degree=2),
    Terms(degree=1, sines=True, cosines=True),
    Terms(degree=3, any_rates=True),
    Terms(degree=2, sines=True, cosines=True),
    Terms(degree=4),
    Terms(degree=5),
    Terms(sines=True, cosines=True, functions=["products"]),
    Terms(sines=True, cosines=True, functions=["reciprocals"]),
    *(
        Terms(functions=[f])
        for f in ("quotients", "hill", "powers", "exponentials", "sigmoids", "waves")
    ),
]
POLYNOMIALS = [Terms(degree=1), Terms(degree=2), Terms(degree=3)]
"""The default for a map of past samples, in which no function would be a law of nature."""
