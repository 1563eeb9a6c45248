"""The fundamental chart: the slice, cut down to one domain of the finite group, with an overlap."""

from functools import cached_property, partial
from typing import Annotated, Any, Self

from pydantic import Field
from torch import Tensor

import symred
from symred.data.trajectories import Trajectories
from symred.numerics.finite_group import FiniteGroup, Map
from symred.settings import WRITES_CHOICE, Choice, reads
from symred_plugins.charts.slice import Slice

INDICATOR_SAMPLE = 8192


class Fundamental(Slice):
    class Settings(symred.Settings):
        indicator: Annotated[Choice, reads("indicator"), WRITES_CHOICE] = Field(default="template")  # type: ignore[assignment]
        """What names a state's domain: a name, or a table with `name` and its settings."""
        overlap: float = Field(default=0.02, ge=0, le=1)
        """How far the chart reaches past its domain, as a share of the data's greatest depth.
        Whatever lies within two steps of the domain belongs to it as well."""

    @classmethod
    def check(cls, settings: Any, plan: symred.Plan) -> None:
        settings.indicator.component.check(settings.indicator.settings, plan)

    @classmethod
    def fit(
        cls, settings: Any, data: Trajectories, symmetry: symred.SymmetryGroup, job: symred.Job
    ) -> Self:
        chart, choice = cls(symmetry=symmetry, overlap=settings.overlap), settings.indicator
        if len(chart.group) == 1:
            return chart
        patterns = chart.align(data.sample(INDICATOR_SAMPLE))[0]
        indicator = choice.component.fit(choice.settings, patterns, chart.group, data.layout, job)
        return chart.replace(indicator=indicator)

    @cached_property
    def frames(self) -> FiniteGroup:
        return self.symmetry.finite

    @cached_property
    def group(self) -> FiniteGroup:
        """Each generator, followed by the fixed shift that brings the slice back onto itself."""
        probe = self.align(self.symmetry.probes(1))[0]
        generators = {
            name: partial(self._realigned, generator, self.phase(generator(probe)))
            for name, generator in self.frames.generators.items()
        }
        return FiniteGroup(generators, probe)

    def _realigned(self, generator: Map, offset: Tensor, patterns: Tensor) -> Tensor:
        return self.symmetry.shift(generator(patterns), -offset.expand(len(patterns), -1))
