"""Differential equations as a library and a matrix: z⁽ᵒʳᵈᵉʳ⁾ = Θ(z, c) Ξ, and φ' likewise.

The controls c are any parameters and then any inputs, in the user's own numbers.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from symred.fitted import Fitted
from symred.numerics.library import Library

WELL_FITTED = 0.01
MOST_TERMS_EACH = 8


def latent_names(count: int) -> list[str]:
    return [f"z{index + 1}" for index in range(count)]


def with_rates(names: Sequence[str], order: int) -> list[str]:
    """The names and then, at order 2, those of their rates, which carry a prime."""
    return [name + "'" * n for n in range(order) for name in names]


def in_variables(latents: Tensor, origin: Tensor | None, unit: Tensor | None) -> Tensor:
    """origin + unit · latent for the values, and unit · latent for as many rates as follow."""
    if origin is None or unit is None:
        return latents
    return (
        pad(origin, (0, latents.shape[1] - len(origin)))
        + unit.repeat(latents.shape[1] // len(unit)) * latents
    )


class Equations(Fitted):
    """A law of the latents and the phases, with what the data says about it."""

    library: Library
    coefficients: Tensor
    """Ξ: (term, equation). The latents' equations come first, then the phases'."""
    names: list[str]
    """Of the latents."""
    order: int
    parameters: list[str] = []
    inputs: list[str] = []
    """The library's variables are the latents, their rates at order 2, the parameters and these."""
    residual: float = 0.0
    """The share of the latents' derivatives that is unexplained."""
    only_noise: bool = False
    """Whether their paths miss the samples by nothing but noise."""
    path: list[tuple[int, float]] = []
    """(terms, error of short forecasts) of these equations and of others that were weighed."""
    inclusion: list[dict[str, float]] = []
    """For each equation, the probability of each of its terms, among the laws that were tried."""
    origin: Tensor | None = None
    unit: Tensor | None = None
    """The equations' variables are origin + unit · latent; the latents themselves if None."""
    errors: Tensor | None = None
    """The standard error of each coefficient."""
    doubts: list[str] | None = None
    """Why the equations are only approximate: none if they are identified, None if untested."""
    rivals: list[Equations] = []
    """Other laws of like size that fit as well."""
    conserved: list[list[int]] = []
    """The weights of each sum of the variables that stays constant."""
    digits: int = 4
    """The significant digits with which the printed equations behave as these do."""
    discrete: bool = False
    """Whether the right sides give the next state, and not its rate."""
    turns: Tensor | None = None
    lows: Tensor | None = None
    """A variable with a nonzero turn is an angle, and is kept between low and low + turn."""

    @property
    def identified(self) -> bool:
        """Whether the residual is only noise, every term is excited, and no rival fits as well."""
        return self.doubts == []

    @property
    def sides(self) -> list[str]:
        """The left sides as people write them, such as x''."""
        mark = "[n+1]" if self.discrete else "'" * self.order
        return [name + mark for name in self.names] + [name + "'" for name in self.phase_names]

    @property
    def term_names(self) -> list[str]:
        """The library's terms as people write them, such as z1^2."""
        return self.library.written(self.arguments, self.digits)

    @property
    def terms(self) -> int:
        """How many the latents' equations have in all."""
        return int(self.coefficients[:, : len(self.names)].count_nonzero())

    @property
    def trusted(self) -> bool:
        """Whether they are both sparse and accurate, and so worth reading."""
        accurate = self.only_noise or self.residual <= WELL_FITTED
        return accurate and self.terms <= MOST_TERMS_EACH * len(self.names)

    def field(self, states: Tensor, controls: Tensor | None = None) -> Tensor:
        """The rates of (latents, their rates at order 2, phases). Phases may be left out."""
        size, own = self.size, states[:, : self.size]
        own = own if controls is None else torch.cat([own, controls.to(own)], 1)
        highest = self.library(own) @ self.coefficients.to(states)
        return highest if self.order == 1 else torch.cat([states[:, size // 2 : size], highest], 1)

    def variables_of(self, latents: Tensor) -> Tensor:
        """The equations' variables, without any phases after them."""
        return in_variables(latents[:, : self.size], self.origin, self.unit)

    def latents_of(self, variables: Tensor) -> Tensor:
        """The inverse of `variables_of`."""
        if self.origin is None or self.unit is None:
            return variables
        return in_variables(variables, -self.origin / self.unit, 1 / self.unit)

    def next_latents(self, latents: Tensor, controls: Tensor | None = None) -> Tensor:
        """One step of a map."""
        return self.latents_of(self.field(self.variables_of(latents), controls) + self._base).to(
            latents
        )

    def wrapped(self, latents: Tensor) -> Tensor:
        """The latents with each angle brought back into its turn."""
        if self.turns is None or self.lows is None:
            return latents
        variables = self.variables_of(latents)
        laps = ((variables - self.lows) / self.turns.where(self.turns > 0, torch.inf)).floor()
        return self.latents_of(variables - laps * self.turns).to(latents)

    def of_latents(self, latents: Tensor, controls: Tensor | None = None) -> Tensor:
        """`field` for the latents: their rates, and then those of the phases."""
        if self.unit is None:
            return self.field(latents, controls)
        rates = self.field(self.variables_of(latents), controls)
        units = self.unit.repeat(self.order)
        return (rates / pad(units, (0, rates.shape[1] - len(units)), value=1)).to(latents)

    def right_sides(self, variables: Sequence[Any], digits: int = 15) -> list[Any]:
        """The right sides in these sympy values, one for each of the `arguments`.

        The constants within terms have this many `digits`.
        """
        import sympy

        def scaled(factor: float, term: Any) -> Any:
            """Multiplied out, a variable's origin would be lost in the constant term's rounding."""
            return sympy.Mul(
                factor, term, evaluate=not (term.is_Add and self.library.centre is not None)
            )

        terms = self.library.symbolic(variables, lambda value: sympy.Float(value, digits))
        sides = [
            sympy.Add(*(scaled(c, term) for c, term in zip(column, terms, strict=True) if c))
            for column in self.coefficients.T.tolist()
        ]
        if not self._base.any():
            return sides
        return [side + base for side, base in zip(sides, self._base.tolist(), strict=True)]

    def symbolic(self) -> list[Any]:
        """One `sympy.Eq` for each equation, in functions of t or, for a map, of n."""
        import sympy

        time = sympy.Symbol("n" if self.discrete else "t")
        latents = [sympy.Function(name)(time) for name in self.names]
        rates = [latent.diff(time) for latent in latents] if self.order == 2 else []
        left = [z.func(time + 1) if self.discrete else z.diff(time, self.order) for z in latents]
        left += [sympy.Function(name)(time).diff(time) for name in self.phase_names]
        controls = [*map(sympy.Symbol, self.parameters)]
        controls += [sympy.Function(name)(time) for name in self.inputs]
        right = self.right_sides(latents + rates + controls)
        return [sympy.Eq(*sides, evaluate=False) for sides in zip(left, right, strict=True)]

    @property
    def variables(self) -> list[str]:
        """The names of a state's entries."""
        return with_rates(self.names, self.order)

    @property
    def arguments(self) -> list[str]:
        """The names of all that the right sides depend on."""
        return [*self.variables, *self.parameters, *self.inputs]

    @property
    def size(self) -> int:
        """The number of a state's entries."""
        return self.order * len(self.names)

    @property
    def _base(self) -> Tensor:
        """A map gives the next state as it takes this one: measured from the library's centre."""
        centre = self.library.centre
        return centre[: self.size] if self.discrete and centre is not None else torch.zeros(1)

    @property
    def phase_names(self) -> list[str]:
        return [f"phi{i + 1}" for i in range(self.coefficients.shape[1] - len(self.names))]
