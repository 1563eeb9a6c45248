"""Equations of fields on a periodic grid: ∂u/∂t = Σ c · (a product of factors) + a forcing f(x).

A parameter or an input may multiply each term, and each wave of the forcing.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

from torch import Tensor

from symred.fitted import Fitted
from symred.settings import Settings

MOST_PRINTED_WAVES = 4
"""A forcing of more waves is printed as f(x), since nobody would read their sum."""
MOST_TERMS_EACH = 16
"""Equations with more terms for each field are a fit, and no law to read."""


class Factor(Settings):
    """A field under one linear operator. A term of an equation is a product of factors."""

    field: int
    orders: tuple[int, ...]
    """The order of the derivative along each axis or, on a `lattice`, the offset in sites."""
    lattice: bool = False
    potential: bool = False
    """Whether the inverse Laplacian is applied too, as for the stream function of a vorticity."""
    conjugate: bool = False


Term = tuple[Factor, ...]
Scale = tuple[int, int]
"""The number of a control, among the parameters and then the inputs, and its power."""
PLAIN: Scale = (0, 0)
"""The scale of a term that no control multiplies."""


class FieldEquations(Fitted):
    """One equation for each field, the same at every point but for the forcing."""

    names: list[str]
    """Of the fields."""
    axes: list[str]
    complex: bool
    centres: list[float]
    """What each field is measured from in the terms: zero, unless it lies very far from zero."""
    terms: list[Term]
    coefficients: Tensor
    """(term, field, 2): real and imaginary parts."""
    waves: Tensor
    """(wave, axis): the wave vectors k of the forcing Σ a exp(ik·x), or of its real part."""
    amplitudes: Tensor
    """(wave, field, 2): the real and imaginary parts of each a."""
    parameters: list[str] = []
    inputs: list[str] = []
    scales: list[Scale] = []
    """For each term, the power of a control that multiplies it; empty if there are none."""
    wave_scales: list[Scale] = []
    """The same for each wave."""
    residual: float = 0.0
    """The share of the time derivative's mean square that is neither explained nor noise."""
    unseen: float = 0.0
    """The share of it that a term which they lack could hold, for all that the data shows."""
    doubts: list[str] = []
    """Why the equations are only approximate: none if they are identified."""
    rivals: list[FieldEquations] = []
    """Other equations of like size that fit as well."""

    @property
    def identified(self) -> bool:
        """Whether the residual is only noise, every term is excited, and no rival fits as well."""
        return not self.doubts

    @property
    def trusted(self) -> bool:
        """Whether they are sparse and miss at most a percent, and so are worth reading."""
        return self.residual <= 0.01 and self.count <= MOST_TERMS_EACH * len(self.names)

    @property
    def count(self) -> int:
        """The terms of all the equations, with each pattern that forces a field as one."""
        patterns = sum(len(self._patterns(field)) for field in range(len(self.names)))
        return int(self.coefficients.any(2).sum()) + patterns

    def at(self, values: Sequence[float]) -> Self:
        """The equations at these values of the controls, with plain numbers as coefficients."""
        return self._weighted(lambda scale: values[scale[0]] ** scale[1]) if values else self

    def part(self, scale: Scale) -> Self:
        """The terms and the waves that this scale multiplies, without it."""
        return self._weighted(lambda own: own == scale).without_unused()

    def _weighted(self, weight: Callable[[Scale], float]) -> Self:
        def times(values: Tensor, scales: list[Scale]) -> Tensor:
            factors = [*map(weight, scales or [PLAIN] * len(values))]
            return values * values.new_tensor(factors).view(-1, 1, 1)

        return self.replace(
            coefficients=times(self.coefficients, self.scales),
            amplitudes=times(self.amplitudes, self.wave_scales),
            scales=[],
            wave_scales=[],
        )

    def without_unused(self) -> Self:
        """Without the terms and the waves that no equation holds."""
        used, forced = (part.flatten(1).any(1) for part in (self.coefficients, self.amplitudes))
        return self.replace(
            terms=[term for term, kept in zip(self.terms, used, strict=True) if kept],
            scales=[scale for scale, kept in zip(self.scales, used, strict=False) if kept],
            coefficients=self.coefficients[used],
            waves=self.waves[forced],
            wave_scales=[s for s, kept in zip(self.wave_scales, forced, strict=False) if kept],
            amplitudes=self.amplitudes[forced],
        )

    def symbolic(self) -> list[Any]:
        """One `sympy.Eq` for each field, in functions of the coordinates and of t.

        The inverse Laplacian of u is the function `inverse_laplacian_u`.
        """
        import sympy

        time, points = sympy.Symbol("t"), [sympy.Symbol(name, real=True) for name in self.axes]

        def value(factor: Factor) -> Any:
            name = "inverse_laplacian_" * factor.potential + self.names[factor.field]
            pairs = list(zip(points, factor.orders, strict=True))
            if factor.lattice:
                return sympy.Function(name)(*(x + offset for x, offset in pairs), time)
            field = sympy.Function(name)(*points, time)
            return field.diff(*pairs) if any(factor.orders) else field

        left = [sympy.Function(name)(*points, time).diff(time) for name in self.names]
        controls = [*map(sympy.Symbol, self.parameters)]
        controls += [sympy.Function(name)(time) for name in self.inputs]
        right = self._right_sides(value, points, controls, 15)
        return [sympy.Eq(*sides, evaluate=False) for sides in zip(left, right, strict=True)]

    def lines(self) -> list[str]:
        """Each equation as plain text, such as "u_t = -1.0*u*u_x - 1.0*u_xx"."""
        return [f"{a} = {b}".replace("**", "^") for a, b in self._with_subscripts(r"∇⁻²")]

    def latex(self) -> list[tuple[str, str]]:
        """The two sides of each equation. Only letters and digits of the names are kept."""
        import re

        import sympy

        stems = {"names": "u", "axes": "x", "parameters": "p", "inputs": "a"}
        plain = {
            key: [re.sub(r"[^A-Za-z0-9]", "", n) or f"{stem}{i}" for i, n in enumerate(own)]
            for (key, stem), own in zip(
                stems.items(), (self.names, self.axes, self.parameters, self.inputs), strict=True
            )
        }
        sides = self.replace(**plain)._with_subscripts(r"\nabla^{-2} ")
        return [(sympy.latex(left), sympy.latex(right)) for left, right in sides]

    def _with_subscripts(self, inverse_laplacian: str, digits: int = 4) -> list[tuple[Any, Any]]:
        import sympy

        def value(factor: Factor) -> Any:
            name = inverse_laplacian * factor.potential + self.names[factor.field]
            pairs = list(zip(self.axes, factor.orders, strict=True))
            if factor.lattice:
                sites = ", ".join(f"{axis}{n:+}" if n else axis for axis, n in pairs)
                return sympy.Symbol(f"{name}[{sites}]")
            return sympy.Symbol("_".join(filter(None, [name, "".join(a * n for a, n in pairs)])))

        points = [sympy.Symbol(name, real=True) for name in self.axes]
        controls = [sympy.Symbol(name) for name in (*self.parameters, *self.inputs)]
        right = self._right_sides(value, points, controls, digits)
        return list(zip((sympy.Symbol(f"{name}_t") for name in self.names), right, strict=True))

    def _patterns(self, field: int) -> dict[Scale, list[int]]:
        """The waves that force a field, by the scale that multiplies them."""
        patterns: dict[Scale, list[int]] = {}
        for wave in self.amplitudes[:, field].any(1).nonzero()[:, 0].tolist():
            scale = self.wave_scales[wave] if self.wave_scales else PLAIN
            patterns.setdefault(scale, []).append(wave)
        return patterns

    def _right_sides(
        self, value: Any, points: list[Any], controls: list[Any], digits: int
    ) -> list[Any]:
        import sympy

        def number(real: float, imaginary: float = 0.0) -> Any:
            parts = ((real, 1), (imaginary, sympy.I))
            return sympy.Add(*(sympy.Float(x, digits) * unit for x, unit in parts if x))

        def factor(own: Factor) -> Any:
            varies = own.potential or (any(own.orders) and not own.lattice)
            centre = 0 if varies else self.centres[own.field]
            found = value(own) - sympy.Float(repr(centre), "") if centre else value(own)
            return sympy.conjugate(found) if own.conjugate else found

        def scaled(part: Any, scale: Scale) -> Any:
            return part * controls[scale[0]] ** scale[1] if scale[1] else part

        def wave(vector: list[float], real: float, imaginary: float) -> Any:
            whole = (round(k) if abs(k - round(k)) < 1e-9 else number(k) for k in vector)
            angle = sum(k * x for k, x in zip(whole, points, strict=True))
            if self.complex:
                return number(real, imaginary) * sympy.exp(sympy.I * angle)
            return number(real) * sympy.cos(angle) - number(imaginary) * sympy.sin(angle)

        sides = []
        for index, name in enumerate(self.names):
            pairs = zip(self.terms, self.coefficients[:, index].tolist(), strict=True)
            parts = [number(*c) * sympy.Mul(*map(factor, term)) for term, c in pairs]
            parts = [*map(scaled, parts, self.scales or [PLAIN] * len(parts), strict=True)]
            for place, (scale, forced) in enumerate(self._patterns(index).items()):
                if len(forced) > MOST_PRINTED_WAVES:
                    pattern = sympy.Function(f"f{place + 1 if place else ''}_{name}")
                    parts.append(scaled(pattern(*points), scale))
                    continue
                for i in forced:
                    own = wave(self.waves[i].tolist(), *self.amplitudes[i, index].tolist())
                    parts.append(scaled(own, scale))
            sides.append(sympy.Add(*parts))
        return sides
