"""The sections of a config."""

from typing import Annotated, Any, Literal

import tomli_w
from pydantic import (
    Field,
    NonNegativeInt,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
)

from symred.data.basis import BasisSettings
from symred.errors import UserError
from symred.interfaces import DataSettings
from symred.registry import installed
from symred.settings import WRITES_CHOICE, Choice, Settings, reads


class Baseline(Settings):
    """A simple model on the same chart and of the same dimension, shown for comparison."""

    reducer: str
    dynamics: str


class EvaluationSettings(Settings):
    """How a model is scored. Times are in the system's units, and cut to what the data holds."""

    times: list[PositiveFloat] | None = Field(default=None, min_length=1)
    """When the tracking error is reported; by default after 40, 120 and 200 steps."""
    starts: PositiveInt = 1000
    """Held-out snapshots that short forecasts start from; by default fewer, if states are large."""
    long_forecasts: PositiveInt = 30
    """Forecasts for the long-time statistics: as long as the held-out runs, up to 10,000 steps."""
    phase_times: list[PositiveFloat] | None = Field(default=None, min_length=1)
    """When the phase's mean squared displacement is reported; by default at `times`."""
    exponents: int = Field(default=6, ge=0, le=64)
    """Lyapunov exponents to find, of the model and of the system's solver."""
    baseline: Baseline | None = None
    """The reducer and dynamics of the baseline."""


def _read_classifier(given: Any) -> Choice | None:
    """A classifier, or an indicator by its own name, which has no settings in this role."""
    if given is None or isinstance(given, Choice):
        return given
    registry = installed()
    table = given if isinstance(given, dict) else {"name": given}
    name, indicators = table.get("name"), registry.entries["indicator"]
    if isinstance(name, str) and name not in registry.entries["classifier"]:
        if name not in indicators:
            raise registry.unknown("classifier", name, registry.entries["classifier"] | indicators)
        if len(table) > 1:
            raise UserError(f"'{name}' takes its settings under chart.indicator, not here.")
        return Choice("indicator", name, Settings())
    return Choice.of("classifier", given)


class Config(Settings):
    """Everything that determines a run."""

    seed: NonNegativeInt = 0
    """Draws the training: initial weights and batches."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to simulate and train. `auto` takes CUDA if it is there."""
    plugins: list[str] = []
    """Python files to load as plugins, relative to the config. They are run as code."""
    system: Annotated[Choice, reads("system"), WRITES_CHOICE]
    symmetry: Annotated[Choice, reads("symmetry"), WRITES_CHOICE]
    data: DataSettings = DataSettings()
    chart: Annotated[Choice, reads("chart"), WRITES_CHOICE]
    basis: BasisSettings = BasisSettings()
    reducer: Annotated[Choice, reads("reducer"), WRITES_CHOICE]
    dynamics: Annotated[Choice, reads("dynamics"), WRITES_CHOICE]
    classifier: Annotated[Choice | None, PlainValidator(_read_classifier), WRITES_CHOICE] = None
    evaluation: EvaluationSettings = EvaluationSettings()

    @property
    def choices(self) -> dict[str, Choice]:
        return {key: value for key, value in self if isinstance(value, Choice)}

    def as_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))
