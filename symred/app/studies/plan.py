"""From a study file to its runs, each checked before any starts."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt

from symred.app.config.resolve import ResolvedConfig, resolve
from symred.app.config.sources import Table, anchored, read_source, read_toml
from symred.app.pipeline.folders import is_finished
from symred.app.pipeline.stages import Pipeline
from symred.errors import UserError, unknown
from symred.packing import digest
from symred.registry import installed
from symred.settings import Settings

MOST_RUNS = 100_000
"""More than a cluster gets through, so that a slip in `vary` is noticed."""


class Study(Settings):
    """The keys of a study file."""

    base: str | list[str]
    """Presets or config files."""
    seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)
    set: dict[str, Any] = {}
    """Overrides for every run."""
    vary: dict[str, Any] = {}
    """For each key, the values to try. Every combination is run."""
    only: dict[str, dict[str, Any]] = {}
    """For a base, overrides that its runs alone get, after all others."""
    plugins: list[str] = []


@dataclass(frozen=True)
class PlannedRun:
    """One combination with one seed. Without a `pipeline`, the `refusal` says why."""

    labels: dict[str, Any]
    """The base, each varied setting, and the seed."""
    folder: Path
    pipeline: Pipeline | None
    refusal: str = ""

    @property
    def finished(self) -> bool:
        """Whether its folder already holds its results."""
        return self.pipeline is not None and is_finished(self.folder, self.pipeline)


def plan(source: str | Path | Mapping[str, Any], out: Path) -> list[PlannedRun]:
    """Every run of a study, each with its folder under `out`."""
    study, folder = _read(source)
    plugins = [Path(path) for path in study.plugins]
    for path in plugins:
        installed().add_file(path)
    fixed, varied = dict(_dotted(study.set)), dict(_dotted(study.vary))
    for key, values in varied.items():
        if not (isinstance(values, list) and values) or key == "seed":
            raise UserError(f"vary.{key} must be a list of values, and seeds go under `seeds`.")
    bases = [study.base] if isinstance(study.base, str) else study.base
    count = len(bases) * len(study.seeds) * math.prod(map(len, varied.values()))
    if not 0 < count <= MOST_RUNS:
        raise UserError(f"This study has {count:,} runs: it takes from 1 to {MOST_RUNS:,}.")

    for base in study.only.keys() - bases:
        raise unknown("base", base, bases)

    names = {key: _labels(values) for key, values in varied.items()}
    tables, runs = {base: read_source(base, folder) for base in bases}, {}
    faults: dict[tuple[str, Any], list[str]] = {}
    for base, *values in product(bases, *varied.values()):
        changes = dict(zip(varied, values, strict=True))
        labels = {"base": base.removesuffix(".toml")}
        labels |= {key: names[key][varied[key].index(value)] for key, value in changes.items()}
        overrides = fixed | changes | dict(_dotted(study.only.get(base, {})))
        setup, refusal = None, ""
        try:
            setup = resolve(tables[base], overrides, plugins=plugins)
        except UserError as error:
            refusal = str(error)
        misread = setup is None and not _reads(tables[base], overrides)
        for item in labels.items():
            faults.setdefault(item, []).append(refusal if misread else "")
        for seed in study.seeds:
            pipeline = Pipeline(_seeded(setup, seed)) if setup else None
            # The hash gives a changed run a new folder, so that no finished one is overwritten.
            mark = digest(labels, pipeline and pipeline.key)[:8]
            words = re.sub(r"[^\w.]+", "-", "-".join(map(str, labels.values())))[:80].strip(".-")
            name = f"{words}-seed{seed}-{mark}"
            runs[name] = PlannedRun(labels | {"seed": seed}, out / "runs" / name, pipeline, refusal)
    # A value that no combination can even read is a typing slip, not a senseless pairing.
    for (key, value), reasons in faults.items():
        if all(reasons):
            raise UserError(f"No run with {key} = {value} can be read. {reasons[0]}")
    if not any(run.pipeline for run in runs.values()):
        raise UserError(f"No run of this study makes sense. The last: {refusal}")
    return list(runs.values())


def _read(source: str | Path | Mapping[str, Any]) -> tuple[Study, Path]:
    if isinstance(source, Mapping):
        return Study.parse(anchored(dict(source), Path())), Path()
    presets = installed().studies
    path = presets.get(str(source), Path(source))
    if not path.is_file():
        raise installed().unknown("study preset or file", str(source), presets)
    return Study.parse(anchored(read_toml(path), path.parent)), path.parent


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `data.dt` as nested tables: give both spellings one meaning."""
    for key, value in table.items():
        if isinstance(value, Mapping) and value and "name" not in value:
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _labels(values: list[Any]) -> list[Any]:
    """A component's table reads as the names in it, and in full only if those are not enough."""

    def label(value: Any, full: bool) -> Any:
        if isinstance(value, Mapping):
            words = [v for v in value.values() if isinstance(v, str)]
            rest = {k: v for k, v in value.items() if not isinstance(v, str)}
            return " ".join(words + [json.dumps(rest, default=str)] * bool(full and rest))
        return json.dumps(value, default=str) if isinstance(value, list) else value

    short = [label(value, False) for value in values]
    return (
        short if all(short) and len(set(short)) == len(short) else [label(v, True) for v in values]
    )


def _reads(table: Table, overrides: Mapping[str, Any]) -> bool:
    try:
        resolve(table, overrides, fits=False)
    except UserError:
        return False
    return True


def _seeded(setup: ResolvedConfig, seed: int) -> ResolvedConfig:
    return replace(setup, config=setup.config.model_copy(update={"seed": seed}))
