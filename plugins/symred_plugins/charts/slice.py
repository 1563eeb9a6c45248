"""The method of slices (Budanur et al. 2015): shift each state to put a mode's crest at zero."""

from functools import cached_property, partial
from typing import Self

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

import symred
from symred.data.trajectories import Trajectories
from symred.settings import Choice
from symred.symmetry.finite_group import FiniteGroup, Map
from symred.symmetry.slice_choice import choose_slice

INDICATOR_SAMPLE = 8192
"""Snapshots that an indicator is fitted to. It has few parameters, so more change nothing."""


class Slice(symred.Chart):
    """A slice on mode m leaves m shifts over. They join the chart's finite group."""

    class Settings(symred.Settings):
        mode: PositiveInt | None = None
        """The Fourier mode to slice on; by default the first, unless it comes near zero."""
        overlap: float = Field(default=0.02, ge=0, le=1)
        """How far the chart reaches past its domain, as a share of the data's greatest depth.
        Whatever lies within two steps of the domain belongs to it as well."""

    @classmethod
    def check(cls, settings: Settings, plan: symred.Plan) -> None:
        for action in plan.symmetry.actions:
            # An action that moves no points has one mode, and `mode` is not meant for it.
            if action.dims and (settings.mode or 1) > action.highest_mode:
                raise symred.UserError(
                    f"The points along '{action.name}' are too few for chart.mode: they hold modes "
                    f"up to {action.highest_mode}."
                )

    @classmethod
    def fit(
        cls, settings: Settings, data: Trajectories, symmetry: symred.SymmetryGroup, job: symred.Job
    ) -> Self:
        chart = cls(symmetry=symmetry, overlap=settings.overlap)
        chart = chart.replace(
            modes=choose_slice(data, symmetry, chart.equivariance_group, settings.mode)
        )
        if len(chart.group) == 1:
            return chart
        choice = cls.indicator_choice(settings) or Choice.of("indicator", "template")
        patterns = chart.align(data.sample(INDICATOR_SAMPLE))[0]
        indicator = choice.component.fit(choice.settings, patterns, chart.group, data.layout, job)
        return chart.replace(indicator=indicator)

    @cached_property
    def group(self) -> FiniteGroup:
        """Each generator followed by the shift that brings the slice back; and the leftovers."""
        probe = self.align(self.symmetry.probes(1))[0]
        generators: dict[str, Map] = {
            name: partial(self._shifted, generator, -self.phase(generator(probe)))
            for name, generator in self.equivariance_group.generators.items()
        }
        for name, mode, step in zip(
            self.symmetry.shifts, self.modes, self.periods.diag(), strict=True
        ):
            if mode.mode > 1:
                generators[f"T{name}"] = partial(self._shifted, torch.clone, step[None])
        return FiniteGroup(generators, probe)

    def _shifted(self, generator: Map, phases: Tensor, patterns: Tensor) -> Tensor:
        return self.symmetry.shift(generator(patterns), phases.expand(len(patterns), -1))
