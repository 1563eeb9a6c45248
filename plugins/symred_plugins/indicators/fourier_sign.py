"""The indicator of Pérez De Jesús, Linot and Graham (2023): the signs of a few Fourier modes."""

from typing import Literal, Self

import torch
from pydantic import Field
from torch import Tensor

import symred
from symred.data.layout import Layout
from symred.symmetry.finite_group import FiniteGroup

PROBES = 64
"""Random states on which the signs must single out one element. Modes that fail to do so fail on a
large share of all states, so a few dozen show it."""
ROUNDING = 1e-6
"""A coefficient that stays below this share of the largest value is single-precision rounding."""


class Mode(symred.Settings):
    """The real or the imaginary part of one Fourier coefficient."""

    k: list[int]
    """One wavenumber index for each periodic axis."""
    part: Literal["real", "imag"]
    """Which part of the coefficient is read."""


class FourierSign(symred.LinearIndicator):
    """The fundamental domain is where some Fourier coefficients c₁, …, cₘ are all positive.

    The signed distance of a pattern p to the boundary of the domain of g is minᵢ cᵢ(g⁻¹ p), with
    each coefficient divided by its largest size in the data. The signs of m coefficients can
    separate at most 2ᵐ elements.

    Example:
        The sign of Im û₁ tells a field on a periodic line from its mirror image.

        >>> FourierSign.Settings(modes=[{"k": [1], "part": "imag"}]).modes
        [Mode(k=[1], part='imag')]
    """

    class Settings(symred.Settings):
        """The coefficients to read."""

        modes: list[Mode] = Field(
            default=[
                Mode(k=[0, 1], part="real"),
                Mode(k=[0, 1], part="imag"),
                Mode(k=[0, 2], part="imag"),
            ],
            min_length=1,
        )
        """The coefficients whose signs name the element. The defaults suit Kolmogorov flow at
        n = 2."""

    elements: int
    """The order of the group."""

    @classmethod
    def check(cls, settings: Settings, plan: symred.Plan) -> None:
        """Refuse modes whose signs do not separate the elements of the group."""
        layout, symmetry = plan.system.layout, plan.symmetry
        functionals = _functionals(settings.modes, layout)
        # Modes that shifts change can be judged only once the chart has its slice.
        ones = torch.ones(len(functionals), len(symmetry.shifts))
        if len(symmetry.finite) > 1 and torch.allclose(
            symmetry.shift(functionals, ones), functionals
        ):
            cls._separating(functionals, symmetry.finite, symmetry.probes(PROBES))

    @classmethod
    def fit(
        cls,
        settings: Settings,
        patterns: Tensor,
        group: FiniteGroup,
        layout: Layout,
        job: symred.Job,
    ) -> Self:
        """Scale each coefficient by its largest size in the patterns (batch, *state)."""
        probes = torch.from_numpy(job.rng("probes").standard_normal((PROBES, *layout.shape)))
        unscaled = cls._separating(_functionals(settings.modes, layout), group, probes)
        features = unscaled.features(patterns.double()).unflatten(1, (len(group), -1))
        reach = features.abs().amax((0, 1)).repeat(len(group))
        if not (reach > ROUNDING * patterns.abs().max()).all():
            raise symred.UserError(
                "A mode of `fourier-sign` is zero throughout the data, so its sign is noise. "
                "Choose other modes, or set chart.indicator=template."
            )
        scaled = unscaled.replace(
            weights=unscaled.weights / reach[:, None], offsets=unscaled.offsets / reach
        )
        return scaled.to(torch.float32)

    def depths_of(self, features: Tensor) -> Tensor:
        """The signed distances (batch, element), from the coefficients (batch, element · mode)."""
        return features.view(len(features), self.elements, -1).amin(2)

    @classmethod
    def _separating(cls, functionals: Tensor, group: FiniteGroup, probes: Tensor) -> Self:
        """The indicator, if exactly one image of every probe has all its signs positive."""
        weights, offsets = group.pull_back(functionals)
        indicator = cls(
            weights=weights.flatten(0, 1), offsets=offsets.flatten(), elements=len(group)
        )
        if not ((indicator.depths(probes) > 0).sum(1) == 1).all():
            raise symred.UserError(
                f"The signs of these {len(functionals)} Fourier modes do not separate the "
                f"{len(group)} elements of the group. Set chart.indicator=template, which "
                "works for any group, or choose other chart.indicator.modes."
            )
        return indicator


def _functionals(modes: list[Mode], layout: Layout) -> Tensor:
    """Weights (mode, *state) whose product with a state gives that part of its coefficient."""
    periodic = [axis.name for axis in layout.axes if axis.period]
    functionals = torch.zeros(len(modes), *layout.shape, dtype=torch.float64)
    for row, mode in enumerate(modes):
        if len(mode.k) != len(periodic):
            raise symred.UserError(
                f"The mode {mode.k} of `fourier-sign` needs one index for each periodic axis "
                f"({', '.join(periodic) or 'here there is none'}). Set chart.indicator=template, "
                "or give chart.indicator.modes."
            )
        weights = layout.wave(dict(zip(periodic, mode.k, strict=True)))
        layout.values(functionals)[row] = getattr(weights, mode.part)
    return functionals
