"""Atoms as a table of operations, which the compiled loops evaluate."""

import ast
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from symred.numerics.compiled import Array
from symred_plugins.sindy.compiled import kernels
from symred_plugins.sindy.laws.law import Atom, Factor, Term, adjustable

NUDGE = 1e-7
"""The relative step of finite differences: about the square root of double precision."""


class Design(NamedTuple):
    """Columns of a regression. Entry e adds factors[e] · values[rows[e]] to one column and one
    equation."""

    values: Array
    rows: Array
    equations: Array
    columns: Array
    factors: Array
    width: int


class Program:
    """The `atoms`, and a `known` one of weight 1, for states that are measured from `centre`.

    Its parameters are those of a `Law`: the weights of the atoms, and then their constants.
    """

    def __init__(self, atoms: Sequence[Atom], known: Atom, centre: Array) -> None:
        self.count, self._centre = len(atoms), centre
        self._operations = [(kernels.NUMBER, 0, 0)] * len(centre)
        self._numbers = [0.0] * len(centre)
        self._made: dict[Any, int] = {}
        factors = list(dict.fromkeys(filter(None, map(adjustable, atoms))))
        slots = {
            f: [self._append(kernels.NUMBER, 0, 0, value) for value in f.constants] for f in factors
        }
        self._slots, self.constants = slots, np.array([k for f in factors for k in f.constants])
        self._constant_rows = np.array([row for rows in slots.values() for row in rows], np.int64)
        self._places = np.array([place for f in factors for place in range(len(f.constants))])

        entries = [(index, *entry) for index, atom in enumerate([*atoms, known]) for entry in atom]
        terms = {term: index for index, term in enumerate(dict.fromkeys(e[1] for e in entries))}
        self.term_rows = np.array([self._term(term) for term in terms], np.int64)
        self.atoms, self.terms, self.equations = (
            np.array(column, np.int64)
            for column in (
                [e[0] for e in entries],
                [terms[e[1]] for e in entries],
                [e[2] for e in entries],
            )
        )
        self.factors = np.array([e[3] for e in entries], float)
        first = dict(zip(factors, np.cumsum([0, *map(len, slots.values())]), strict=False))
        self._owned = [
            range(first[f], first[f] + len(f.constants)) if (f := adjustable(atom)) else range(0)
            for atom in atoms
        ]
        self.operations = np.array(self._operations, np.int64)

    def coefficients(self, parameters: Array) -> Array:
        """Of each entry."""
        return np.asarray(np.append(parameters[: self.count], 1.0)[self.atoms] * self.factors)

    def values(self, constants: Array, states: Array) -> Array:
        """The terms (term, state) at the states (variable, state)."""
        numbers = self._with(constants)
        return np.asarray(kernels.evaluate(self.operations, numbers, self.term_rows, states))

    def field(self, parameters: Array, states: Array) -> Array:
        """The right sides (variable, state)."""
        matrix = np.zeros((len(states), len(self.term_rows)))
        np.add.at(matrix, (self.equations, self.terms), self.coefficients(parameters))
        return np.asarray(matrix @ self.values(parameters[self.count :], states))

    def march(
        self,
        parameters: Array,
        starts: Array,
        steps: Array,
        drive: Array,
        box: Array,
        discrete: bool,
    ) -> Array:
        """Paths (variable, path, step + 1) from `starts` (variable, path); see `kernels.march`."""
        table = self.operations, self._with(parameters[self.count :])
        entries = self.term_rows[self.terms], self.equations, self.coefficients(parameters)
        arrays = map(np.ascontiguousarray, (starts, steps, drive, box))
        return np.asarray(kernels.march(*table, *entries, *arrays, discrete))

    def design(self, parameters: Array | None, states: Array) -> Design:
        """The derivatives of the right sides by each parameter.

        Without `parameters`, the columns are the atoms, and then for each atom with constants its
        own derivative by the first of them.
        """
        constants = self.constants if parameters is None else parameters[self.count :]
        values, free = [self.values(constants, states)], np.flatnonzero(self.atoms < self.count)
        parts = [(self.terms[free], self.equations[free], self.atoms[free], self.factors[free])]
        if not len(constants):
            return Design(values[0], *parts[0], self.count)
        nudges = NUDGE * (abs(constants) + np.where(self.constants, abs(self.constants), 1))
        owners = np.array([len(owned) for owned in self._owned] + [0])
        firsts = np.array([owned.start for owned in self._owned] + [0])
        for place in range(1 if parameters is None else self._places.max() + 1):
            values.append(self.values(constants + nudges * (self._places == place), states))
            values[-1] -= values[0]
            entries = np.flatnonzero(owners[self.atoms] > place)
            slots = firsts[self.atoms[entries]] + place
            if parameters is None:
                columns, factors = np.cumsum(owners > 0)[self.atoms[entries]] - 1, self.factors
            else:
                columns, factors = slots, self.coefficients(parameters)
            rows = self.terms[entries] + (place + 1) * len(self.term_rows)
            scaled = factors[entries] / nudges[slots]
            parts.append((rows, self.equations[entries], self.count + columns, scaled))
        width = self.count + (np.count_nonzero(owners) if parameters is None else len(constants))
        rows, equations, columns, factors = map(np.concatenate, zip(*parts, strict=True))
        return Design(np.concatenate(values), rows, equations, columns, factors, int(width))

    def _with(self, constants: Array) -> Array:
        numbers = np.array(self._numbers)
        numbers[self._constant_rows] = constants
        return numbers

    def _append(self, code: int, a: int, b: int, number: float = 0.0) -> int:
        self._operations.append((code, a, b))
        self._numbers.append(number)
        return len(self._numbers) - 1

    def _row(self, code: int, a: int = 0, b: int = 0, number: float = 0.0) -> int:
        if (key := (code, a, b, number)) not in self._made:
            self._made[key] = self._append(*key)
        return self._made[key]

    def _term(self, term: Term) -> int:
        rows = [self._factor(factor) for factor in term] or [self._row(kernels.NUMBER, number=1.0)]
        return reduce(lambda a, b: self._row(kernels.MULTIPLY, a, b), rows)

    def _factor(self, factor: Factor) -> int:
        def build(kind: Any, *parts: Any) -> int:
            if kind == "k":
                return self._slots[factor][int(parts[0])]
            if kind == "x":
                offset = float(self._centre[parts[0]])
                shift = offset and self._row(kernels.NUMBER, number=offset)
                return self._row(kernels.ADD, parts[0], int(shift)) if offset else int(parts[0])
            if kind == kernels.NUMBER:
                return self._row(kind, number=parts[0])
            return self._row(kind, *(build(*part) for part in parts))

        if factor not in self._made:
            bare = factor.variable
            self._made[factor] = build(*_tree(factor.text)) if bare is None else bare
        return self._made[factor]


@cache
def _tree(text: str) -> tuple[Any, ...]:
    """A formula as nested operations of one or two operands. It is parsed, and never executed."""
    return _operations(ast.parse(text.replace("^", "**"), mode="eval").body)


def _operations(node: ast.expr) -> tuple[Any, ...]:
    match node:
        case ast.Constant(value=int() | float() as number):
            return kernels.NUMBER, float(number)
        case ast.Name(id=name):
            return (kernels.NUMBER, np.pi) if name == "pi" else (name[0], int(name[1:]))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return _negative(_operations(operand))
        case ast.Call(func=ast.Name(id="sqrt"), args=[argument]):
            return _power(_operations(argument), (kernels.NUMBER, 0.5))
        case ast.Call(func=ast.Name(id=name), args=[argument]):
            return kernels.POWER + 1 + kernels.FUNCTIONS.index(name), _operations(argument)
        case ast.BinOp(left=left, op=op, right=right):
            first, second = _operations(left), _operations(right)
            if isinstance(op, ast.Pow):
                return _power(first, second)
            if isinstance(op, ast.Add | ast.Sub):
                return kernels.ADD, first, _negative(second) if isinstance(op, ast.Sub) else second
            second = (kernels.RECIPROCAL, second) if isinstance(op, ast.Div) else second
            return second if first == (kernels.NUMBER, 1) else (kernels.MULTIPLY, first, second)
    raise ValueError(f"No operation stands for {ast.unparse(node)}.")


def _negative(value: tuple[Any, ...]) -> tuple[Any, ...]:
    if value[0] == kernels.NUMBER:
        return kernels.NUMBER, -value[1]
    return kernels.MULTIPLY, (kernels.NUMBER, -1.0), value


def _power(base: tuple[Any, ...], exponent: tuple[Any, ...]) -> tuple[Any, ...]:
    """A whole power is a product, which is many times quicker."""
    if exponent[0] != kernels.NUMBER or not exponent[1] or exponent[1] % 1:
        return kernels.POWER, base, exponent
    power = reduce(lambda a, b: (kernels.MULTIPLY, a, b), [base] * abs(int(exponent[1])))
    return power if exponent[1] > 0 else (kernels.RECIPROCAL, power)
