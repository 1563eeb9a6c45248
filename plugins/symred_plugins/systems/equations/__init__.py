"""An ordinary differential equation typed into the config."""

import logging
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import sympy
import torch
from pydantic import Field
from torch import Tensor

import symred
from symred.data.layout import FIELD_AXIS, Axis, Layout
from symred.errors import unknown
from symred.numerics.equations import with_rates
from symred.numerics.formulas import FUNCTIONS, parse, split_equation
from symred.symmetry.group import Symmetry
from symred_plugins.systems.equations.proof import prove

logger = logging.getLogger("symred")

_TORCH = {function: getattr(torch, name) for name, function in FUNCTIONS.items()}
_TORCH |= {sympy.Add: operator.add, sympy.Mul: operator.mul, sympy.Pow: operator.pow}
_TORCH |= {sympy.cot: lambda x: 1 / x.tan()}  # What sympy makes of tan(x + π/2).


class TypedEquations(symred.SimulatedSystem):
    """The ODE x' = f(x) or x'' = f(x, x'), with f given as formulas.

    The formulas are parsed, and never run as Python. A state has the shape (variable,), or
    (2, variable) for equations of second order.

    Example:
        >>> settings = TypedEquations.Settings(equations=["x' = -k*x"], parameters={"k": 2})
        >>> TypedEquations(settings).derivative(torch.tensor([[3.0]]))
        tensor([[-6.]])
    """

    class Settings(symred.Settings):
        """The equations, their parameters and where runs start."""

        equations: list[str] = Field(min_length=1, max_length=200)
        """One for each variable, all like "x' = sigma*(y - x)" or all like "x'' = -sin(x) - x'"."""
        parameters: dict[str, float] = {}
        """The value of each name in the equations that is not a variable."""
        starts: dict[str, tuple[float, float]] = {}
        """The range that each variable or rate starts in. By default, it is -1 to 1."""

    settings: Settings

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        names, orders, sides = zip(*map(split_equation, settings.equations), strict=True)
        if len(set(orders)) > 1:
            raise symred.UserError("The equations must all be of first order, or all of second.")
        taken = [*names, *settings.parameters]
        for name in taken:
            if taken.count(name) > 1 or not (name.isidentifier() and re.fullmatch(r"\w+", name)):
                raise symred.UserError(f"'{name}' is not a name, or is given twice.")
        self._names, self._order = names, orders[0]
        variables = with_rates(names, self._order)
        self._symbols = {name: sympy.Symbol(name, real=True) for name in variables}
        for name in settings.starts:
            if name not in self._symbols:
                raise unknown("variable in `starts`", name, self._symbols)
        known = self._symbols | {k: sympy.Rational(repr(v)) for k, v in settings.parameters.items()}
        self._field = [
            *list(self._symbols.values())[len(names) :],
            *(parse(side, known) for side in sides),
        ]
        # This is not refused, since several sets of equations may share one table of constants.
        words = set(re.findall(r"\w+", " ".join(settings.equations)))
        for name in sorted(settings.parameters.keys() - words):
            logger.warning("The parameter '%s' appears in no equation, so it has no effect.", name)
        self._rates = [_compiled(side, list(self._symbols.values())) for side in self._field]

    def title(self) -> str:
        return "the typed equations"

    def at(self, parameters: Mapping[str, float]) -> TypedEquations:
        """The same equations, with other values of some of their `parameters`."""
        for name in parameters:
            if name not in self.settings.parameters:
                raise unknown("parameter of the equations", name, self.settings.parameters)
        changed = {**self.settings.parameters, **parameters}
        return type(self)(self.settings.model_copy(update={"parameters": changed}))

    @cached_property
    def layout(self) -> Layout:
        """One axis, which is labelled by the names of the variables."""
        return Layout(
            axes=(Axis(name=FIELD_AXIS, size=len(self._names), labels=self._names),),
            order=self._order,
        )

    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """States (count, *state), uniform in the ranges of the setting `starts`."""
        low, high = np.sort([self.settings.starts.get(name, (-1, 1)) for name in self._symbols]).T
        return torch.from_numpy(rng.uniform(low, high, (count, len(low)))).view(
            -1, *self.layout.shape
        )

    def derivative(self, inner: Tensor) -> Tensor:
        """The time derivative of the states (batch, *state)."""
        columns = inner.flatten(1).unbind(1)
        zero = torch.zeros_like(columns[0])
        return torch.stack([zero + rate(columns) for rate in self._rates], 1).view(inner.shape)

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """Each variable, and at second order each rate."""
        return dict(zip(self._symbols, states.flatten(1).T, strict=True))

    def portrait(self) -> list[str]:
        """The first three of those."""
        return list(self._symbols)[:3]

    def proofs(self, symmetry: Symmetry) -> list[symred.Finding]:
        """For each generator of the finite group, whether the formulas commute with it."""
        symbols, generators = list(self._symbols.values()), symmetry.finite.generators
        return [
            prove(name, g, symbols, self._field, self.layout.shape)
            for name, g in generators.items()
        ]


def _compiled(expression: Any, symbols: list[Any]) -> Callable[[Sequence[Tensor]], Any]:
    """The expression as a function of one column for each symbol."""
    if expression in symbols:
        return operator.itemgetter(symbols.index(expression))
    if expression.is_number:
        value = float(expression)
        return lambda _: value
    if expression.func not in _TORCH:
        raise symred.UserError(f"Cannot evaluate {expression}: write it in other terms.")
    first, *rest = (_compiled(argument, symbols) for argument in expression.args)
    function = _TORCH[expression.func]
    if not rest:
        return lambda columns: function(first(columns))
    return lambda columns: reduce(function, (part(columns) for part in rest), first(columns))
