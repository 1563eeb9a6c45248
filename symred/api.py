"""The functions that Python users call."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from symred.app.config.resolve import make_system, resolve
from symred.app.config.sources import override
from symred.errors import warn
from symred.interfaces import Finding
from symred.job import available_threads, torch_defaults
from symred.library.model import Model
from symred.registry import installed

if TYPE_CHECKING:
    from symred.analysis.orbits.orbit import Orbit
    from symred.io.recording import Recording


def system(name: str, /, **settings: Any) -> Any:
    """A registered system, such as `system("kolmogorov", reynolds=14.4)`."""
    return make_system({"name": name, **settings})


def run(
    config: str | Path,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Model:
    """Fit, score and report a preset or a config file, as `symred run` does.

    `overrides` maps dotted keys to values. `out` is by default a free folder under runs/.
    """
    from symred.app.pipeline.runs import execute

    setup = resolve(config, {**(overrides or {}), **({} if seed is None else {"seed": seed})})
    return _announced(execute(setup, None if out is None else Path(out), Path(config).stem).model)


def fit(
    trajectories: Any,
    dt: float | None = None,
    axes: Sequence[str] | None = None,
    *,
    times: Any = None,
    periodic: Mapping[str, float] | None = None,
    coordinates: Mapping[str, Any] | None = None,
    weights: Any = None,
    fields: Sequence[str] | None = None,
    units: str | Sequence[str] | None = None,
    symmetry: Mapping[str, Any] | None = None,
    derivatives: Any = None,
    order: int | None = None,
    delays: int = 1,
    lag: float | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **sections: Any,
) -> Model:
    """Fit a model to an array, an xarray or pandas object, or a list of them.

    Labelled data brings its own times, axes, coordinates and units. For an array, `axes` names
    the axes, by default ["time", "field"]; one more in front counts trajectories. `sections` are
    those of a config, such as `reducer="pod"` or `seed=1`. With `out`, a fifth of the data is held
    out and a run folder with a report is written there; without, all the data is fitted, and the
    verdict is reached on that. A poor model issues a `ModelWarning`.
    """
    from symred.app.pipeline.checks import require_symmetry
    from symred.app.pipeline.judging import announce, judged
    from symred.app.pipeline.stages import Pipeline
    from symred.io.objects import recording_of

    positions = {name: np.asarray(given).tolist() for name, given in (coordinates or {}).items()}
    said = {"dt": dt, "axes": axes, "periodic": dict(periodic or {}), "coordinates": positions}
    said |= {"fields": fields, "units": units, "order": order, "delays": delays, "lag": lag}
    table = {"system": said | ({} if out else {"held_out": 0}), "symmetry": dict(symmetry or {})}
    table = override(table, {**sections, **(overrides or {})})
    with torch_defaults(), available_threads():
        recording = recording_of(trajectories, table.pop("system"), derivatives, times, weights)
        if out:
            model = _run_on(recording, table, Path(out))
        else:
            pipeline = Pipeline(resolve(table, system=recording), cache=False)
            announce(pipeline)
            test = pipeline.trajectories("test") if recording.settings.held_out else None
            model = judged(pipeline, test, require_symmetry(pipeline))[0]
    return _announced(model)


def _run_on(recording: "Recording", table: dict[str, Any], out: Path) -> Model:
    from symred.app.pipeline.runs import execute
    from symred.app.pipeline.snapshots import kept_in

    for note in recording.sources.notes:
        logging.getLogger("symred").warning("%s", note)
    with kept_in(out, recording) as system:
        return execute(resolve(table | {"system": system}), out, "fit").model


def _announced(model: Model) -> Model:
    if model.verdict.warnings:
        warn(model.verdict.headline)
    return model


def load(folder: str | Path, plugins: Iterable[str | Path] = ()) -> Model:
    """The model in a run folder. Local `plugins` that it needs are run only if named here."""
    for path in plugins:
        installed().add_file(Path(path))
    return Model.load(folder)


def find_orbits(
    run: str | Path,
    guesses: int | None = None,
    longest: float | None = None,
    plugins: Iterable[str | Path] = (),
) -> list["Orbit"]:
    """The invariant solutions of a run folder, which gets them too, as with `symred orbits`.

    It tries `guesses` near-recurrences, of periods up to `longest`: by default 400 steps.
    """
    from symred.app.pipeline.orbits import find_orbits

    return find_orbits(load(run, plugins), Path(run), guesses, longest)


def study(
    source: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Any:
    """Run a study preset, file or table, as `symred study` does; returns a pandas table."""
    from symred.app.studies.execute import StudyFolder, execute
    from symred.app.studies.plan import plan

    folder = StudyFolder.of(source, out)
    return execute(plan(source, folder.path), folder, jobs, scheduler)


def check(config: str | Path, overrides: Mapping[str, Any] | None = None) -> list[Finding]:
    """What `symred check` finds. In a test, assert that no finding's `holds` is False."""
    from symred.app.pipeline.checks import all_findings

    return all_findings(resolve(config, overrides))
