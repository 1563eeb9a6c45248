"""Typed formulas as sympy expressions. Nothing is executed: they are built from a syntax tree."""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any
from unicodedata import normalize

import sympy

from symred.errors import UserError, unknown

MOST_CHARACTERS = 2000
MOST_DEPTH = 200
HIGHEST_POWER = 32
LARGEST_NUMBER = 10**100
RATE = "__rate"

FUNCTIONS: dict[str, Any] = {
    name: getattr(sympy, name)
    for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "exp", "log", "sqrt", "sign")
} | {"abs": sympy.Abs}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_NAME = r"[^\W\d]\w*"
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "·": "*", "×": "*", "′": "'", "’": "'", "″": "''", "²": "^2", "³": "^3"}
)


def split_equation(text: str) -> tuple[str, int, str]:
    """ "x' = ...", "dx/dt = ..." or "x'' = ..." as the variable, the order and the right side."""
    left, equals, right = text.translate(_TYPOGRAPHY).partition("=")
    left = "".join(left.split())
    if equals and (match := re.fullmatch(rf"({_NAME})('{{1,2}})", left)):
        return match[1], len(match[2]), right
    if equals and (match := re.fullmatch(rf"d({_NAME})/dt", left)):
        return match[1], 1, right
    raise UserError(f"Write an equation as x' = ... or x'' = ..., not: {text:.80}")


def parse(text: str, names: Mapping[str, Any]) -> Any:
    """The formula in these `names`, where x' stands for `names["x'"]`."""
    if len(text) > MOST_CHARACTERS:
        raise UserError(f"A formula may have at most {MOST_CHARACTERS:,} characters.")
    # A prefix lets any word be a name, `lambda` included.
    known = {"pi": sympy.pi, **names}
    source = re.sub(rf"(?<![\w.])({_NAME})(')?", lambda m: f"_{m[1]}{RATE if m[2] else ''}", text)
    try:
        with warnings.catch_warnings(action="error", category=SyntaxWarning):
            tree = ast.parse(" ".join(source.replace("^", "**").split()), mode="eval")
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise UserError(
            f"Cannot read '{text.strip():.80}'. Write products with *, as in 2*x."
        ) from None
    # Python folds some letters, such as µ into μ, in names.
    spelt = {normalize("NFKC", "_" + name.replace("'", RATE)): name for name in known}

    def build(node: ast.expr, depth: int) -> Any:
        if depth > MOST_DEPTH:
            raise UserError(f"A formula may nest at most {MOST_DEPTH} operations.")
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < LARGEST_NUMBER:
                return sympy.Rational(repr(value))
            case ast.Name(id=name) if name in spelt:
                return known[spelt[name]]
            case ast.Name(id=name):
                raise unknown("name", name[1:].replace(RATE, "'"), known)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](build(operand, depth + 1))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                first, second = build(left, depth + 1), build(right, depth + 1)
                if isinstance(op, ast.Pow) and second.is_number and abs(second) > HIGHEST_POWER:
                    raise UserError(f"Powers go up to {HIGHEST_POWER}, in '{text.strip():.80}'.")
                return _bounded(_OPERATORS[type(op)](first, second), text)
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
                if name[1:] not in FUNCTIONS:
                    raise unknown("function", name[1:], FUNCTIONS)
                return _bounded(FUNCTIONS[name[1:]](build(argument, depth + 1)), text)
        raise UserError(
            f"'{text.strip():.80}' may hold only numbers, names, + - * / ^ and functions."
        )

    return build(tree.body, 0)


def _bounded(value: Any, text: str) -> Any:
    rationals = value.atoms(sympy.Rational)
    endless = value.has(sympy.zoo, sympy.nan, sympy.oo, sympy.I)
    huge = any(max(abs(r.p), r.q) > LARGEST_NUMBER**3 for r in rationals)
    if (
        endless
        or huge
        or (value.is_number and not (value.is_real and abs(value.evalf()) < LARGEST_NUMBER))
    ):
        raise UserError(
            f"'{text.strip():.80}' holds a number that is too large, infinite or not real."
        )
    return value
