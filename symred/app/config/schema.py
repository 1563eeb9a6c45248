"""The sections of a config."""

from typing import Annotated, Any, Literal

from pydantic import (
    NonNegativeInt,
    PlainValidator,
)

from symred.analysis.settings import EvaluationSettings
from symred.data.basis import BasisSettings
from symred.errors import UserError
from symred.interfaces import DataSettings
from symred.registry import installed
from symred.settings import WRITES_CHOICE, Choice, Settings, reads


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

    def as_table(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
