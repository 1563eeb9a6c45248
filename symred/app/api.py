"""The functions that Python users call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from symred.app.config.auto import is_auto, symmetry_of
from symred.app.config.resolve import make_system, resolve, resolve_chart
from symred.app.config.sources import override
from symred.errors import warn
from symred.interfaces import DataSettings, Finding
from symred.job import Job, available_threads, torch_defaults
from symred.library.model import Model
from symred.machine import importing
from symred.registry import installed

if TYPE_CHECKING:
    from symred.analysis.orbits.orbit import Orbit
    from symred.io.recording import Recording
    from symred.library.branches import Branches
    from symred.library.reduction import Reduction
    from symred.symmetry.detection.found import FoundSymmetry


def system(name: str, /, **settings: Any) -> Any:
    """A registered system with these settings, to simulate with.

    Example:
        >>> flow = system("kuramoto-sivashinsky", length=22.0)
        >>> starts = flow.starts(2, np.random.default_rng(0))
        >>> flow.simulate(starts, steps=10, dt=0.25).shape
        (2, 11, 64)
    """
    return make_system({"name": name, **settings})


def run(
    config: str | Path | dict[str, Any],
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Model:
    """Fit, score and report a preset or a config file, as `symred run` does.

    Args:
        config: The name of a preset, the path of a TOML file, or such a file's tables.
        out: The run folder; by default a free one under runs/.
        overrides: Settings by dotted key, such as `{"reducer.dimension": 8}`.
        seed: Draws the training.

    Example:
        >>> model = run("kolmogorov", overrides={"classifier": "svm"})  # doctest: +SKIP
    """
    from symred.app.pipeline.runs import execute

    setup = resolve(config, {**(overrides or {}), **({} if seed is None else {"seed": seed})})
    name = "run" if isinstance(config, dict) else Path(config).stem
    return _announced(execute(setup, None if out is None else Path(out), name).model)


@importing()
def fit(
    trajectories: Any,
    dt: float | None = None,
    axes: Sequence[str] | None = None,
    *,
    times: Any = None,
    periodic: Mapping[str, float] | None = None,
    coordinates: Mapping[str, Any] | None = None,
    points: Any = None,
    weights: Any = None,
    fields: Sequence[str] | None = None,
    units: str | Sequence[str] | None = None,
    parameters: Any = None,
    inputs: Any = None,
    between_samples: str | Mapping[str, str] | None = None,
    symmetry: Any = None,
    derivatives: Any = None,
    order: int | None = None,
    delays: int = 1,
    lag: float | None = None,
    observables: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **sections: Any,
) -> Model:
    """Fit an equivariant model to snapshots, and judge it.

    Labelled data brings its own times, axes, coordinates and units, and an argument that
    contradicts those is refused. A poor model is returned too, with a `ModelWarning`.

    Args:
        trajectories: An array, an xarray or pandas object, or a list of them.
        dt: The time between snapshots.
        axes: The names of an array's axes, by default ["time", "field"]. One more axis in front
            counts trajectories.
        times: The time of each snapshot, in place of `dt`. For equations in a few variables they
            may be uneven, and NaN may mark a missing value.
        periodic: The length of each periodic axis, such as `{"x": 22.0}`.
        coordinates: The positions of the points along some axes.
        points: For an axis of points on no grid: their coordinates, as in `{"x": xs, "y": ys}`.
        weights: Each point's quadrature weight; by default they follow from the coordinates.
        fields: Names for the entries of the axis "field".
        units: The unit of each field, or one for all.
        parameters: Constants that differ between trajectories, such as `{"mu": [0.1, 0.2]}` with
            one value for each; or the names of the columns, variables or coordinates with them.
        inputs: Forcings that vary in time, such as `{"u": values}` with one value for each snapshot
            and one row for each trajectory; or names likewise.
        between_samples: Whether the inputs are "held", "linear" or "smooth" from one sample to the
            next, for all or by name. By default it is settled from the data.
        symmetry: A `[symmetry]` section, such as `{"translate": ["x"]}`; or "auto", to find it.
        derivatives: The exact time derivatives, laid out as the trajectories are.
        order: At 2, a state is a value and its rate of change.
        delays: For data that shows only a part of the state: the snapshots in one state.
        lag: The time between those.
        observables: Quantities for the scores and the report, by name. Each is a formula such as
            "u^2/2", which is averaged over the points, or a function of one state.
        out: A run folder to write. With it, a fifth of the data is held out for its report.
            Without it, all the data is fitted and nothing is written.
        overrides: Settings by dotted key, such as `{"dynamics.training.steps": 500}`.
        **sections: Sections of a config, such as `seed=1`. A component is a name as in
            `reducer="pod"`, a class as in `dynamics=MyDynamics`, a table with either of those as
            its `name`, or an `Autoencoder`.

    Example:
        >>> x, t = np.linspace(0, 2 * np.pi, 32, endpoint=False), 0.1 * np.arange(200)[:, None]
        >>> wave = np.cos(x - t) + 0.3 * np.exp(-t / 5) * np.cos(2 * (x - t))
        >>> model = fit(
        ...     wave, 0.1, ["time", "x"], periodic={"x": 2 * np.pi}, symmetry={"translate": ["x"]},
        ...     reducer="pod", dynamics="linear",
        ... )
        >>> model.dimension, model.verdict.warnings
        (1, [])
    """
    from symred.app.pipeline.stages import Pipeline
    from symred.io.objects import recording_of
    from symred.library.fitting import announce, fit_model

    said = _described(axes, periodic, coordinates, points, fields, units, parameters, inputs)
    said |= {"dt": dt, "order": order, "delays": delays, "lag": lag, "observables": observables}
    said |= {"between_samples": between_samples}
    table = {"system": said | ({} if out else {"held_out": 0}), "symmetry": symmetry or {}}
    table = override(table, {**sections, **(overrides or {})})
    with torch_defaults(), available_threads():
        recording = recording_of(trajectories, table.pop("system"), derivatives, times, weights)
        if out:
            return _announced(_run_on(recording, table, Path(out)))
        setup = resolve(table, system=recording)
        splits = Pipeline(setup, cache=False)
        test = splits.trajectories("test") if recording.settings.held_out else None
        announce(setup.notes)
        method, job = setup.config.method, splits.job
        # A dynamics of whole fields finds its own law, and needs another only to test a symmetry.
        own_law = method.dynamics.component.on_grid and setup.symmetry.is_trivial
        given = (test, setup.summary, None if own_law else splits.found)
        return _announced(fit_model(splits.train, setup.symmetry, method, job, *given))


def reduce(
    data: Any,
    axes: Sequence[str] | None = None,
    *,
    symmetry: Any,
    periodic: Mapping[str, float] | None = None,
    coordinates: Mapping[str, Any] | None = None,
    points: Any = None,
    weights: Any = None,
    fields: Sequence[str] | None = None,
    units: str | Sequence[str] | None = None,
    dt: float | None = None,
    times: Any = None,
    parameters: Any = None,
    inputs: Any = None,
    chart: Any = None,
    seed: int = 0,
) -> "Reduction":
    """Take the symmetry out of snapshots, without fitting a model.

    Every snapshot is written as shift(element · pattern, phase), and all its symmetric copies have
    the same pattern. The arguments mean what they do in `fit`. Only the order of the snapshots
    counts, so `dt` and `times` are not needed. `chart` is by default "fundamental".

    Example:
        >>> x, t = np.linspace(0, 2 * np.pi, 32, endpoint=False), 0.1 * np.arange(100)[:, None]
        >>> line = {"axes": ["time", "x"], "periodic": {"x": 2 * np.pi}}
        >>> wave = reduce(np.cos(x - t), **line, symmetry={"translate": ["x"]})
        >>> np.allclose(wave.pattern, np.cos(x)), np.allclose(wave.phase, t)
        (True, True)
    """
    from symred.io.objects import recording_of
    from symred.io.timing import WHOLE
    from symred.library.fitting import announce
    from symred.library.reduction import fit_reduction

    said = _described(axes, periodic, coordinates, points, fields, units, parameters, inputs)
    with torch_defaults(), available_threads():
        recording = recording_of(
            data, said | {"dt": 1, "time": False, "order": 1}, None, None, weights
        )
        if is_auto(symmetry):
            described = {key: said[key] for key in ("points", "parameters", "inputs")}
            described |= {"periodic": periodic, "coordinates": coordinates, "weights": weights}
            symmetry = find_symmetry(
                data, dt, axes, times=times, fields=fields, order=1, **described
            )
            announce([symmetry.headline])
        group, choice = resolve_chart(recording, symmetry, chart)
        trajectories = recording.with_layout(group.layout).record(DataSettings(), WHOLE, Job())
        return fit_reduction(data, recording.settings.axes, trajectories, group, choice, Job(seed))


def find_symmetry(
    data: Any,
    dt: float | None = None,
    axes: Sequence[str] | None = None,
    *,
    times: Any = None,
    periodic: Mapping[str, float] | None = None,
    coordinates: Mapping[str, Any] | None = None,
    points: Any = None,
    weights: Any = None,
    fields: Sequence[str] | None = None,
    units: str | Sequence[str] | None = None,
    parameters: Any = None,
    inputs: Any = None,
    between_samples: str | Mapping[str, str] | None = None,
    order: int | None = None,
) -> "FoundSymmetry":
    """Find the symmetry of the dynamics behind some snapshots.

    Every map that a `[symmetry]` section can declare is a candidate, and is confirmed, refuted or
    left undecided. The arguments mean what they do in `fit`, but evenly spaced snapshots need no
    `dt`.

    Example:
        >>> front = system("kuramoto-sivashinsky")
        >>> data = front.simulate(front.starts(1, np.random.default_rng(0))[0], 600, 0.25)[200:]
        >>> group = find_symmetry(data, axes=["time", "x"], periodic={"x": 22.0})
        >>> group.order, [candidate.name for candidate in group.used]
        (2, ['any shift along x', 'u(x) → -u(-x)'])
    """
    from symred.io.objects import recording_of
    from symred.io.timing import UnknownStep

    said = _described(axes, periodic, coordinates, points, fields, units, parameters, inputs)
    said |= {"order": order, "held_out": 0, "between_samples": between_samples}
    with torch_defaults():
        try:
            recording = recording_of(data, said | {"dt": dt}, None, times, weights)
        except UnknownStep:
            recording = recording_of(data, said | {"dt": 1}, None, times, weights)
        return symmetry_of(recording, DataSettings())


def _described(
    axes: Sequence[str] | None,
    periodic: Mapping[str, float] | None,
    coordinates: Mapping[str, Any] | None,
    points: Any,
    fields: Sequence[str] | None,
    units: str | Sequence[str] | None,
    parameters: Any,
    inputs: Any,
) -> dict[str, Any]:
    """The arguments that say what the data is, as keys of a `[system]` section."""
    positions = {name: np.asarray(given).tolist() for name, given in (coordinates or {}).items()}
    said = {"axes": axes, "periodic": dict(periodic or {}), "coordinates": positions}
    said |= {"points": points, "fields": fields, "units": units}
    return said | {"parameters": parameters, "inputs": inputs}


def _run_on(recording: "Recording", table: dict[str, Any], out: Path) -> Model:
    from symred.app.pipeline.runs import execute
    from symred.app.pipeline.snapshots import kept_in
    from symred.library.fitting import announce

    announce(recording.sources.notes)
    in_memory = resolve(table, system=recording)
    with kept_in(out, recording) as section:
        # The run's config names the copy, and only the original knows functions and array layouts.
        setup = replace(resolve(table | {"system": section}), shown=in_memory.system)
        return execute(setup, out, "fit").model


def _announced(model: Model) -> Model:
    if model.verdict.warnings:
        warn(model.verdict.headline)
    return model


def load(folder: str | Path, plugins: Iterable[str | Path] = ()) -> Model:
    """The model that a run or `Model.save` left in a folder.

    Loading runs no code from the folder. If the model uses classes of your own, define or import
    them first, or name their files in `plugins`.

    Example:
        >>> model = load("runs/kolmogorov")  # doctest: +SKIP
    """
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

    Example:
        >>> orbits = find_orbits("runs/kolmogorov", guesses=50)  # doctest: +SKIP
        >>> periods = [orbit.period for orbit in orbits if orbit.exact]  # doctest: +SKIP
    """
    from symred.app.pipeline.orbits import find_orbits

    return find_orbits(load(run, plugins), Path(run), guesses, longest)


def find_branches(
    source: Model | str | Path | dict[str, Any],
    along: str,
    between: Sequence[float] | None = None,
    *,
    parameters: Mapping[str, float] | None = None,
    solver: bool = False,
    most: int = 20,
    plugins: Iterable[str | Path] = (),
) -> "Branches":
    """Follow equilibria, travelling waves and periodic orbits along a parameter.

    Args:
        source: A model with parameters; a run folder, which gets the result too; or a preset, a
            config file or its tables, whose system's own solver is then used.
        along: A parameter of the model, or a numeric setting of the system.
        between: The two ends of its range; by default, those of the model's training data.
        parameters: The values at which other parameters, and any inputs, are held.
        solver: For a run folder, whether to use its system's solver in place of its model.
        most: The most branches to follow.
        plugins: Files that define classes of your own.

    Example:
        >>> system = {"name": "equations", "equations": ["x' = mu - x^2"], "parameters": {"mu": 1}}
        >>> branches = find_branches({"system": system, "data": {"dt": 0.1}}, "mu", (-1, 2))
        >>> [(found.kind, round(abs(found.value), 6)) for found in branches.bifurcations]
        [('fold', 0.0)]
    """
    from symred.app.pipeline.branches import Request

    request = Request(along, between, parameters or {}, solver, most)
    for path in plugins:
        installed().add_file(Path(path))
    if isinstance(source, Model):
        return request.of_model(source)
    if isinstance(source, dict) or not Path(source).is_dir():
        return request.of_config(source)
    return request.of_run(load(source), Path(source))


def study(
    source: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Any:
    """Run a study preset, file or table, as `symred study` does; returns a pandas table.

    Example:
        >>> table = study("charts", out="studies/charts")  # doctest: +SKIP
    """
    from symred.app.studies.execute import StudyFolder, execute
    from symred.app.studies.plan import plan

    folder = StudyFolder.of(source, out)
    return execute(plan(source, folder.path), folder, jobs, scheduler)


def check(config: str | Path, overrides: Mapping[str, Any] | None = None) -> list[Finding]:
    """What `symred check` finds. In a test, assert that no finding's `holds` is False.

    Example:
        >>> assert all(found.holds is not False for found in check("lorenz"))  # doctest: +SKIP
    """
    from symred.app.pipeline.checks import all_findings

    return all_findings(resolve(config, overrides))
