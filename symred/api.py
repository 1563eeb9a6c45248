"""The functions that Python users call."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symred.config.resolve import make_system, resolve
from symred.interfaces import Finding
from symred.model import Model
from symred.registry import installed

if TYPE_CHECKING:
    from symred.orbits.orbit import Orbit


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
    from symred.pipeline.runs import execute

    setup = resolve(config, {**(overrides or {}), **({} if seed is None else {"seed": seed})})
    return execute(setup, None if out is None else Path(out), Path(config).stem).model


def fit(
    trajectories: Any,
    dt: float,
    axes: Sequence[str] | None = None,
    *,
    periodic: Mapping[str, float] | None = None,
    symmetry: Mapping[str, Any] | None = None,
    derivatives: Any = None,
    order: int | None = None,
    delays: int = 1,
    lag: float | None = None,
    fields: Sequence[str] | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **sections: Any,
) -> Model:
    """Fit a model to an array, or to a list of arrays that may differ in length.

    `axes` names an array's axes, by default ["time", "field"]; one more in front counts
    trajectories. `sections` are those of a config, such as `reducer="pod"` or `seed=1`. With
    `out`, a fifth of the data is held out and a run folder with a report is written there;
    without, all the data is fitted and nothing is scored.
    """
    from symred.pipeline.arrays import stored
    from symred.pipeline.checks import require_symmetry
    from symred.pipeline.runs import execute
    from symred.pipeline.stages import Pipeline

    source = stored(trajectories, derivatives, axes, order)
    source |= {"name": "files", "dt": dt, "periodic": dict(periodic or {}), "fields": fields}
    source |= {"delays": delays, "lag": lag}
    table = {"system": source | ({} if out else {"held_out": 0}), "symmetry": dict(symmetry or {})}
    setup = resolve(table, {**sections, **(overrides or {})})
    if out:
        return execute(setup, Path(out), "fit").model
    require_symmetry(pipeline := Pipeline(setup))
    return pipeline.model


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
    from symred.pipeline.orbits import find_orbits

    return find_orbits(load(run, plugins), Path(run), guesses, longest)


def study(
    source: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Any:
    """Run a study preset, file or table, as `symred study` does; returns a pandas table."""
    from symred.studies.execute import execute, name_and_folder
    from symred.studies.plan import plan

    name, folder = name_and_folder(source, out)
    return execute(plan(source, folder), name, folder, jobs, scheduler)


def check(config: str | Path, overrides: Mapping[str, Any] | None = None) -> list[Finding]:
    """What `symred check` finds. In a test, assert that no finding's `holds` is False."""
    from symred.pipeline.checks import all_findings

    return all_findings(resolve(config, overrides))
