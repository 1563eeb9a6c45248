"""Differential equations as a library and a matrix: z⁽ᵒʳᵈᵉʳ⁾ = Θ(z) Ξ, and φ' likewise."""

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
    library: Library
    coefficients: Tensor
    """Ξ: (term, equation). The latents' equations come first, then the phases'."""
    names: list[str]
    """Of the latents."""
    order: int
    residual: float = 0.0
    """The share of the latents' derivatives that is unexplained, on validation data."""
    path: list[tuple[int, float]] = []
    """(terms, validation rollout error) of the models that these were chosen from."""
    inclusion: list[dict[str, float]] = []
    """For each equation, the probability that an ensemble includes each term, its rivals too."""
    origin: Tensor | None = None
    unit: Tensor | None = None
    """The equations' variables are origin + unit · latent; the latents themselves if None."""

    @property
    def term_names(self) -> list[str]:
        """The library's terms as people write them, such as z1^2."""
        import sympy

        terms = self.library.symbolic([sympy.Symbol(name) for name in self.variables])
        return [str(term).replace("**", "^") for term in terms]

    @property
    def terms(self) -> int:
        """How many the latents' equations have in all."""
        return int(self.coefficients[:, : len(self.names)].count_nonzero())

    @property
    def trusted(self) -> bool:
        """Whether they are both sparse and accurate, and so worth reading."""
        return self.residual <= WELL_FITTED and self.terms <= MOST_TERMS_EACH * len(self.names)

    def field(self, states: Tensor) -> Tensor:
        """The rates of (latents, their rates at order 2, phases). Phases may be left out."""
        size = self.library.variables
        highest = self.library(states[:, :size]) @ self.coefficients.to(states)
        return highest if self.order == 1 else torch.cat([states[:, size // 2 : size], highest], 1)

    def variables_of(self, latents: Tensor) -> Tensor:
        """The equations' variables, without any phases after them."""
        return in_variables(latents[:, : self.library.variables], self.origin, self.unit)

    def of_latents(self, latents: Tensor) -> Tensor:
        """`field` for the latents: their rates, and then those of the phases."""
        if self.unit is None:
            return self.field(latents)
        rates = self.field(self.variables_of(latents))
        units = self.unit.repeat(self.order)
        return (rates / pad(units, (0, rates.shape[1] - len(units)), value=1)).to(latents)

    def right_sides(self, variables: Sequence[Any]) -> list[Any]:
        """The equations' right sides in the given sympy values, followed at order 2 by rates."""
        import sympy

        def scaled(factor: float, term: Any) -> Any:
            """Multiplied out, a variable's origin would be lost in the constant term's rounding."""
            return sympy.Mul(
                factor, term, evaluate=not (term.is_Add and self.library.centre is not None)
            )

        terms = self.library.symbolic(variables)
        return [
            sympy.Add(*(scaled(c, term) for c, term in zip(column, terms, strict=True) if c))
            for column in self.coefficients.T.tolist()
        ]

    def symbolic(self) -> list[Any]:
        import sympy

        time = sympy.Symbol("t")
        latents = [sympy.Function(name)(time) for name in self.names]
        rates = [latent.diff(time) for latent in latents] if self.order == 2 else []
        left = [latent.diff(time, self.order) for latent in latents]
        left += [sympy.Function(name)(time).diff(time) for name in self.phase_names]
        right = self.right_sides(latents + rates)
        return [sympy.Eq(*sides, evaluate=False) for sides in zip(left, right, strict=True)]

    @property
    def variables(self) -> list[str]:
        return with_rates(self.names, self.order)

    @property
    def phase_names(self) -> list[str]:
        return [f"phi{i + 1}" for i in range(self.coefficients.shape[1] - len(self.names))]
