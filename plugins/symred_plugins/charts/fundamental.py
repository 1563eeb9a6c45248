"""The fundamental chart: the slice, cut down to one domain of the finite group, with an overlap."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

import symred
from symred.settings import WRITES_CHOICE, Choice, reads
from symred.symmetry.finite_group import FiniteGroup
from symred_plugins.charts.slice import Slice


class Fundamental(Slice):
    """All the symmetry factored out, after Pérez De Jesús, Linot and Graham (2023)."""

    class Settings(Slice.Settings):
        indicator: Annotated[Choice, reads("indicator"), WRITES_CHOICE, Field(default="template")]
        """What names a state's domain: a name, or a table with `name` and its settings."""

    @classmethod
    def check(cls, settings: Any, plan: symred.Plan) -> None:
        super().check(settings, plan)
        settings.indicator.component.check(settings.indicator.settings, plan)

    @classmethod
    def indicator_choice(cls, settings: Settings) -> Choice:
        return settings.indicator

    @classmethod
    def with_default_indicator(cls, settings: Settings, name: str) -> Settings:
        if "indicator" in settings.model_fields_set:
            return settings
        return settings.model_copy(update={"indicator": Choice.of("indicator", name)})

    @cached_property
    def equivariance_group(self) -> FiniteGroup:
        return self.symmetry.finite
