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
from symred.model.fit import Method
from symred.registry import installed
from symred.settings import WRITES_CHOICE, Choice, Settings, reads


def _indicator_as_classifier(name: str) -> Choice:
    """The choice to ask the chart's own indicator, which has no settings in this role."""
    return Choice("indicator", name, Settings(), installed().load("indicator", name))


def _read_classifier(given: Any) -> Choice | None:
    """A classifier, or an indicator by its own name."""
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
        return _indicator_as_classifier(name)
    return Choice.of("classifier", given)


class Config(Settings):
    """Everything that determines a run."""

    seed: NonNegativeInt = 0
    """Draws the training: initial weights and batches."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train networks. `auto` takes CUDA if it is there."""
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
    def components(self) -> list[Choice]:
        """The choices that a fit uses, and those that their settings hold in turn."""
        chosen = [choice for kind, choice in self.choices.items() if kind != "system"]
        nested = [value for c in chosen for _, value in c.settings if isinstance(value, Choice)]
        return chosen + nested

    @property
    def method(self) -> Method:
        """The components as the library takes them."""
        names, chosen = self.evaluation.baseline, self.classifier
        baseline = None
        if names:
            baseline = (
                Choice.of("chart", names.chart) if names.chart else self.chart,
                Choice.of("reducer", names.reducer),
                Choice.of("dynamics", names.dynamics),
            )
        return Method(
            chart=self.chart,
            basis=self.basis,
            reducer=self.reducer,
            dynamics=self.dynamics,
            classifier=chosen if chosen and chosen.kind == "classifier" else None,
            baseline=baseline,
            scales=self.data.scales,
        )

    @property
    def choices(self) -> dict[str, Choice]:
        """The component of each section, by the section's name."""
        return {key: value for key, value in self if isinstance(value, Choice)}

    def as_table(self) -> dict[str, Any]:
        """Every setting, as a config file holds it."""
        return self.model_dump(mode="json", exclude_none=True)
