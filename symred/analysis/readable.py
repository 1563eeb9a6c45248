"""Equations as people read them, and as LaTeX and Python."""

import keyword
import re
from dataclasses import dataclass
from typing import Any, Self

from symred.numerics.equations import Equations

_ESCAPES = {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", " ": "\\ "} | {
    sign: "\\" + sign for sign in "{}$%&#_"
}


@dataclass(frozen=True)
class Readable:
    """Equations in plain symbols, in which x' is the rate of x."""

    left: list[tuple[str, int]]
    """The name and the order of each derivative; order 0 stands for the next state of a map."""
    right: list[Any]
    digits: int = 4

    @classmethod
    def of(cls, equations: Equations) -> Self:
        """In the equations' own variables."""
        left = [(name, 0 if equations.discrete else equations.order) for name in equations.names]
        left += [(name, 1) for name in equations.phase_names]
        right = equations.right_sides(symbols_of(equations), equations.digits)
        return cls(left, right, equations.digits)

    def rounded(self) -> list[Any]:
        """With `digits` a coefficient. The origin that a variable is measured from keeps all."""
        import sympy

        def term(value: Any) -> Any:
            factor, rest = value.as_coeff_Mul()
            rest = rest.xreplace(
                {w: w.func(side(w.args[0])) for w in rest.atoms(sympy.sin, sympy.cos)}
            )
            factor = sympy.Float(factor, self.digits) if factor.is_Float else factor
            return sympy.Mul(factor, rest, evaluate=not rest.is_Add)

        def side(value: Any) -> Any:
            return sympy.Add(*map(term, sympy.Add.make_args(value)))

        return list(map(side, self.right))

    def sides(self) -> list[str]:
        """The left sides."""
        return [name + ("'" * order or "[n+1]") for name, order in self.left]

    def lines(self) -> list[str]:
        """Each equation as plain text."""
        shown = (str(side).replace("**", "^") for side in self.rounded())
        return [" = ".join(sides) for sides in zip(self.sides(), shown, strict=True)]

    def latex(self) -> list[tuple[str, str]]:
        """The two sides of each equation."""
        import sympy

        return [
            (
                _latex(name + "'" * order) + ("" if order else "[n+1]"),
                sympy.latex(side, symbol_names={s: _latex(s.name) for s in side.free_symbols}),
            )
            for (name, order), side in zip(self.left, self.rounded(), strict=True)
        ]


def symbols_of(equations: Equations) -> list[Any]:
    """A sympy symbol for each variable, parameter and input."""
    import sympy

    return [sympy.Symbol(name) for name in equations.arguments]


def conserved_sums(equations: Equations) -> list[str]:
    """Such as "S + I + R"."""

    def text(weights: list[int]) -> str:
        parts = (
            f"{'+' if w > 0 else '-'} {f'{abs(w)}*' * (abs(w) > 1)}{name}"
            for w, name in zip(weights, equations.names, strict=True)
            if w
        )
        return " ".join(parts).removeprefix("+ ")

    return list(map(text, equations.conserved))


def standard_errors(equations: Equations) -> dict[str, dict[str, float]]:
    """For each equation, that of each fitted coefficient by the name of its term."""
    if equations.errors is None:
        return {}
    terms = equations.term_names
    return {
        side: {term: error for term, error in zip(terms, column, strict=True) if error}
        for side, column in zip(equations.sides, equations.errors.T.tolist(), strict=True)
        if any(column)
    }


def aligned(sides: list[tuple[str, str]]) -> str:
    """Equations in LaTeX as an `aligned` block, for use within an equation."""
    rows = " \\\\\n".join(f"{left} &= {right}" for left, right in sides)
    return f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}"


def as_python(equations: Equations) -> str:
    """The source of `rates(t, state)` or, for a map, of `step(state)`. It needs only NumPy.

    Each parameter is one more argument, and so is each input: a function of time, or a map's value.
    """
    import sympy
    from sympy.printing.numpy import NumPyPrinter

    names: list[str] = []
    for index, name in enumerate(equations.arguments):
        name = name.replace("'", "_rate")
        plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        while not plain or name in ("t", "state", "numpy", "abs", *names):
            name, plain = f"{name}_" if plain else f"x{index}", True
        names.append(name)
    count, printer = len(equations.names), NumPyPrinter()
    sides = equations.right_sides([sympy.Symbol(name) for name in names])[:count]
    own, controls = names[: equations.size], names[equations.size :]
    rows = "".join(f"        {row},\n" for row in [*own[count:], *map(printer.doprint, sides)])
    head = ", ".join(["step(state" if equations.discrete else "rates(t, state", *controls])
    functions = [] if equations.discrete else controls[len(equations.parameters) :]
    values = "".join(f"    {name} = {name}(t)\n" for name in functions)
    return (
        f"import numpy\n\nNAMES = {equations.variables!a}\n\n\ndef {head}):\n"
        f"    [{', '.join(own)}] = state\n{values}    return [\n{rows}    ]\n"
    )


def _latex(name: str) -> str:
    """A variable with a dot for each prime. Whatever else a user's name holds stays text."""
    from sympy.core.alphabets import greeks
    from sympy.printing.pretty.pretty_symbology import greek_unicode

    bare = name.rstrip("'")
    spelt = {letter: word for word, letter in greek_unicode.items()}
    match = re.fullmatch(r"(.+?)_?(\d*)", bare, re.DOTALL)
    stem, index = match.groups("") if match else ("x", "")
    stem = str(spelt.get(stem, stem))
    if stem in greeks and stem != "omicron":
        stem = "\\" + stem
    elif not re.fullmatch("[A-Za-z]", stem):
        letters = (_ESCAPES.get(c, c if c.isprintable() else "?") for c in stem)
        stem = rf"\mathrm{{{''.join(letters)}}}"
    accent = ("", r"\dot", r"\ddot")[min(2, len(name) - len(bare))]
    return f"{accent}{{{stem}}}" + (f"_{{{index}}}" if index else "")
