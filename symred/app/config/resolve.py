"""Filling in defaults, and refusing what makes no sense before any work starts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any

import torch

from symred.app.config.auto import is_auto, symmetry_of
from symred.app.config.schema import Config
from symred.app.config.sources import Table, anchored, merge, override, read_source
from symred.app.config.sweep import Sweep
from symred.errors import UserError, unknown
from symred.interfaces import Plan, SymmetryGroup, System
from symred.job import torch_defaults
from symred.library.summary import FitSummary
from symred.machine import require_memory
from symred.registry import installed
from symred.settings import Choice, Settings, reads

STATES_AT_ONCE = 512
"""The most states that a fit holds in full, in the blocks of its POD."""


@dataclass(frozen=True)
class ResolvedConfig:
    """A complete, checked config, with the system and the symmetry that it describes."""

    config: Config
    system: System
    symmetry: SymmetryGroup
    unused: list[str]
    """Sentences on settings that have no effect, and on a symmetry that was found."""
    shown: System
    """The system as the user gave it. It is `system`, unless that reads a copy of their arrays, or
    sweeps its settings."""

    @property
    def notes(self) -> list[str]:
        """Those, after the system's own on how its data was read."""
        return [*self.system.notes(), *self.unused]

    @property
    def summary(self) -> FitSummary:
        """What a model that is fitted with this config is to remember of it."""
        return FitSummary(
            components={"system": self.config.system.name},
            reading=self.shown.reading(),
            evaluation=self.config.evaluation,
        )

    @property
    def device(self) -> torch.device:
        """Where to train."""
        cuda = self.config.device != "cpu" and torch.cuda.is_available()
        return torch.device("cuda" if cuda else "cpu")


_warn_once = cache(logging.getLogger("symred").warning)


class _Plugins(Settings):
    plugins: list[str]


class _SystemSection(Settings):
    system: Annotated[Choice, reads("system")]


class _DynamicsSection(Settings):
    dynamics: Annotated[Choice, reads("dynamics")]


class _ReducerSection(Settings):
    reducer: Annotated[Choice, reads("reducer")]


class _ChartSections(Settings):
    symmetry: Annotated[Choice, reads("symmetry")]
    chart: Annotated[Choice, reads("chart")]


@torch_defaults()
def make_system(section: Any) -> System:
    """The system that a `[system]` section describes."""
    choice = _SystemSection.parse({"system": section}).system
    system: System = choice.component(choice.settings)
    return system


@torch_defaults()
def resolve(
    source: str | Path | Table,
    overrides: Mapping[str, Any] | None = None,
    fits: bool = True,
    plugins: Sequence[Path] = (),
    system: System | None = None,
) -> ResolvedConfig:
    """Unless a model `fits`, only the system has to make sense, whatever the other components.

    A `system` that is built already takes the place of the config's section.
    """
    for path in plugins:  # First, since one may offer the preset.
        installed().add_file(path)
    given = source if isinstance(source, dict) else read_source(source)
    table = override(given, overrides or {})
    if plugins:
        table = table | {"plugins": [*table.get("plugins", []), *plugins]}
    table = anchored(table, Path())
    for key in table:
        if key not in Config.model_fields:
            raise unknown("section or key", key, [*Config.model_fields, "base"])
    for name in _Plugins.parse({"plugins": table.get("plugins", [])}).plugins:
        installed().add_file(Path(name))
    if system:
        table = table | {"system": Choice("system", "memory", system.settings, type(system))}
    if "system" not in table:
        raise UserError('The config needs a [system] section, or a line like base = "PRESET".')
    system = system or make_system(table["system"])
    for problem in installed().problems:
        _warn_once(problem)
    require_memory(
        STATES_AT_ONCE * 8 * system.layout.size, f"A state of shape {system.layout.shape}"
    )
    # A section without a name is the default component's, and outlasts an override that names it.
    nameless = {k: v for k, v in given.items() if isinstance(v, Mapping) and "name" not in v}
    layers = [installed().defaults(system.layout), system.defaults(), nameless, table]
    layers, unused = _suiting_the_dynamics(layers, system)
    reducer = _ReducerSection.parse({"reducer": reduce(merge, layers)["reducer"]}).reducer
    layers.insert(1, reducer.component.defaults(system.layout))
    merged, own_kind = reduce(merge, layers), layers[0]["symmetry"]
    to_find = is_auto(merged["symmetry"])
    config = Config.parse(merged | ({"symmetry": own_kind} if to_find else {}))
    swept = system if config.data.parameters else None
    system = Sweep(swept, config.data) if swept else system
    if to_find and fits:
        found = symmetry_of(system, config.data)
        config = Config.parse(merged | {"symmetry": merge(own_kind, found.table)})
        unused.append(found.headline)
    symmetry = config.symmetry.component.build(config.symmetry.settings, system)
    symmetry.phase_action(symmetry.finite)
    system = system.with_layout(symmetry.layout)
    symmetry.control_action(symmetry.finite)
    if not any(key in layer for layer in layers[1:] for key in ("chart", "classifier")):
        config = _with_suited_chart(config, Plan(system, symmetry, config.data, config.choices))
    config = _following_the_classifier(config)
    unused += _unused_classifier(config, symmetry) if fits else []
    compress = config.basis.compress and config.reducer.component.compressed
    basis = config.basis.model_copy(update={"compress": compress})
    config = config.model_copy(
        update={"classifier": _classifier(config) if fits else None, "basis": basis}
    )
    if config.device == "cuda" and not torch.cuda.is_available():
        raise UserError('device = "cuda", but PyTorch finds no CUDA device. Use "auto" or "cpu".')
    plan = Plan(system, symmetry, config.data, config.choices)
    if baseline := config.method.baseline:
        rivals = {choice.kind: choice for choice in baseline}
        for rival in rivals.values() if fits else ():
            rival.component.check(rival.settings, replace(plan, choices=config.choices | rivals))
    (swept or system).check(system.settings, plan)
    for section, choice in config.choices.items():
        if choice.kind == section != "system" and fits:
            choice.component.check(choice.settings, plan)
    if fits:
        config.method.require_taking(system.layout)
    return ResolvedConfig(config, system, symmetry, unused, swept or system)


@torch_defaults()
def resolve_chart(system: System, symmetry: Any, chart: Any) -> tuple[SymmetryGroup, Choice]:
    """The symmetry and the chart alone, each laid over its default."""
    defaults = installed().defaults(system.layout)
    given = {"symmetry": symmetry, "chart": chart}
    sections = _ChartSections.parse({k: merge(defaults[k], v or {}) for k, v in given.items()})
    group = sections.symmetry.component.build(sections.symmetry.settings, system)
    group.phase_action(group.finite)
    return group, sections.chart


def _suiting_the_dynamics(layers: list[Table], system: System) -> tuple[list[Table], list[str]]:
    """The layers of a config with the dynamics' own defaults; and a sentence on what gives way."""
    merged = reduce(merge, layers)
    dynamics = _DynamicsSection.parse({"dynamics": merged["dynamics"]}).dynamics
    own, unused = dynamics.component.defaults(system.layout), []
    given = reduce(merge, layers[2:])
    for kind in ("reducer", "chart") if dynamics.component.on_grid else ():
        section = given.get(kind, own[kind])
        name = section.get("name") if isinstance(section, Mapping) else section
        # A preset's reducer and chart should not stand in the way of naming this dynamics.
        if name not in (own[kind], own["reducer"]):
            unused.append(f"'{dynamics.name}' works on whole fields, so [{kind}] is not used.")
            layers = [{key: v for key, v in layer.items() if key != kind} for layer in layers]
    return [*layers[:2], own, *layers[2:]], unused


def _with_suited_chart(config: Config, plan: Plan) -> Config:
    """Under a symmetry, the chart that the dynamics prefers, if the other components allow it."""
    name = config.dynamics.component.suited_chart
    if not name or plan.symmetry.is_trivial:
        return config
    chart = Choice.of("chart", name)
    plan = replace(plan, choices={**plan.choices, "chart": chart})
    try:
        for choice in (chart, config.reducer):
            choice.component.check(choice.settings, plan)
    except UserError:
        return config
    return config.model_copy(update={"chart": chart})


def _following_the_classifier(config: Config) -> Config:
    """An indicator named as the classifier becomes the chart's, unless that names its own."""
    chart, chosen = config.chart, config.classifier
    if not (chosen and chosen.kind == "indicator"):
        return config
    settings = chart.component.with_default_indicator(chart.settings, chosen.name)
    return config.model_copy(update={"chart": replace(chart, settings=settings)})


def _unused_classifier(config: Config, symmetry: SymmetryGroup) -> list[str]:
    """A study may pair any classifier with any chart, so this is said and not refused."""
    chosen, chart = config.classifier, config.chart
    has_domains = chart.component.indicator_choice(chart.settings) and not symmetry.is_trivial
    if has_domains or not chosen or chosen.kind != "classifier":
        return []
    return [f"The classifier '{chosen.name}' is not used: the chart has no fundamental domain."]


def _classifier(config: Config) -> Choice | None:
    indicator: Choice | None = config.chart.component.indicator_choice(config.chart.settings)
    chosen = config.classifier
    if indicator is None:
        return None
    if chosen is None:
        return replace(indicator, settings=Settings())
    if chosen.kind == "indicator" and chosen.name != indicator.name:
        raise UserError(
            f"The classifier '{chosen.name}' is an indicator, and the chart's is "
            f"'{indicator.name}': their domains differ. Leave the classifier out, or set "
            f"chart.indicator={chosen.name}."
        )
    return chosen
