"""What the user says about the terms, read from text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from symred.errors import UserError, unknown
from symred.numerics.compiled import Array
from symred.numerics.equations import with_rates
from symred_plugins.sindy.laws.law import Atom, Entry, Factor, Term, product, with_factors


@dataclass(frozen=True)
class Wishes:
    """Terms to offer in every equation, to keep, to leave out, and equations that are known."""

    offered: Sequence[Term] = ()
    required: Sequence[Entry] = ()
    forbidden: frozenset[Entry] = frozenset()
    known: Atom = ()
    settled: frozenset[int] = frozenset()
    """The equations that `known` gives in full."""

    def about(self, centre: Array) -> Self:
        """For a record in which a bare variable stands for its distance from `centre`."""
        whole = {Factor(f"x{i}"): Factor(f"(x{i})") for i in centre.nonzero()[0]}
        return replace(self, known=with_factors(self.known, whole))


@dataclass(frozen=True)
class Reader:
    """Reads formulas in the variables' `names`, their rates, `controls` and fitted `constants`."""

    names: Sequence[str]
    order: int
    constants: Mapping[str, float]
    controls: Sequence[str] = ()

    def wishes(
        self,
        offered: Iterable[str],
        required: Mapping[str, Sequence[str]],
        forbidden: Mapping[str, Sequence[str]] | Sequence[str],
        known: Iterable[str],
    ) -> Wishes:
        """From the settings of these names."""
        if not isinstance(forbidden, Mapping):
            forbidden = dict.fromkeys(self.names, forbidden)
        equations = dict(map(self._equation, known))
        wishes = Wishes(
            [*map(self.term, offered)],
            self._entries(required),
            frozenset(self._entries(forbidden)),
            tuple(entry for entries in equations.values() for entry in entries),
            frozenset(equations),
        )
        used = [*offered, *(text for texts in required.values() for text in texts)]
        symbols = {s.name for text in used for s in self._parsed(text).free_symbols}
        for index, name in enumerate(self.constants):
            if f"c{index}" not in symbols or name in (*self.names, *self.controls):
                raise UserError(
                    f"dynamics.constants: '{name}' must stand in one of `terms` or `required`, and "
                    "differ from the names of the variables."
                )
        return wishes

    def term(self, text: str) -> Term:
        """One term. A number in front is dropped, since its coefficient is fitted."""
        return self._term(self._parsed(text).as_coeff_Mul()[1])

    def _entries(self, table: Mapping[str, Sequence[str]]) -> list[Entry]:
        return [Entry(self.term(t), self._index(name)) for name, ts in table.items() for t in ts]

    def _index(self, name: str) -> int:
        if name not in self.names:
            raise unknown("variable", name, self.names)
        return (self.order - 1) * len(self.names) + self.names.index(name)

    def _equation(self, text: str) -> tuple[int, list[Entry]]:
        from symred.numerics.formulas import split_equation

        name, order, right = split_equation(text)
        side, index = self._parsed(right), self._index(name)
        if order != self.order or any(s.name[0] == "c" for s in side.free_symbols):
            raise UserError(
                f"A known equation must be of order {self.order}, and hold only numbers and "
                f"variables: {text:.80}"
            )
        parts = (part.as_coeff_Mul() for part in side.as_ordered_terms() if part)
        return index, [Entry(self._term(term), index, float(weight)) for weight, term in parts]

    def _parsed(self, text: str) -> Any:
        import sympy

        from symred.numerics.formulas import parse

        symbols = {name: f"c{i}" for i, name in enumerate(self.constants)}
        variables = [*with_rates(self.names, self.order), *self.controls]
        symbols |= {name: f"x{i}" for i, name in enumerate(variables)}
        return parse(text, {name: sympy.Symbol(symbol) for name, symbol in symbols.items()})

    def _term(self, expression: Any) -> Term:
        """Split into the factors that the libraries use, so that equal terms are recognised."""
        import sympy

        factors, adjustable = list[Factor](), sympy.S.One
        for part in sympy.Mul.make_args(expression):
            base, power = part.as_base_exp()
            if any(symbol.name[0] == "c" for symbol in part.free_symbols):
                adjustable *= part
            elif power.is_Integer and part != 1:
                factors += [Factor(_text(base if power > 0 else 1 / base))] * abs(int(power))
            elif part != 1:
                factors.append(Factor(_text(part)))
        own = sorted((s for s in adjustable.free_symbols if s.name[0] == "c"), key=str)
        if own:
            renamed = adjustable.xreplace({s: sympy.Symbol(f"k{i}") for i, s in enumerate(own)})
            starts = list(self.constants.values())
            factors.append(Factor(_text(renamed), tuple(starts[int(s.name[1:])] for s in own)))
        return product(factors)


def _text(expression: Any) -> str:
    """As `symred.numerics.formulas` reads it."""
    text = str(expression).replace("**", "^").replace("Abs", "abs").replace("E", "exp(1)")
    if any(name in text for name in ("re(", "im(", "cot", "asin", "acos", "arg(")):
        raise UserError(f"Cannot use a term that simplifies to {text:.80}. Write it another way.")
    return text
