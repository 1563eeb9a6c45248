"""The functions that Python users call on arrays and on labelled data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from symred.app.config.auto import is_auto, symmetry_of
from symred.app.config.resolve import resolve, resolve_chart
from symred.app.config.sources import override
from symred.app.pipeline.snapshots import kept_in
from symred.app.pipeline.stages import Pipeline
from symred.errors import UserError
from symred.interfaces import DataSettings
from symred.io.objects import recording_of
from symred.io.recording import Recording
from symred.io.timing import WHOLE, UnknownStep
from symred.job import Job, available_threads, torch_defaults
from symred.library.fitting import announce, fit_model
from symred.library.model import Model, with_warning
from symred.library.reduction import Reduction, fit_reduction
from symred.machine import importing
from symred.symmetry.detection.found import FoundSymmetry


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
    verdict: bool = True,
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
        verdict: False leaves out the trial forecasts, which are most of the time of a fit of
            equations. Nothing then warns of a poor model; `Model.score` judges it later.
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
    if out and not verdict:
        raise UserError("The report in `out` needs the verdict. Leave out one of the two.")
    said = _described(axes, periodic, coordinates, points, fields, units, parameters, inputs)
    said |= {"dt": dt, "order": order, "delays": delays, "lag": lag, "observables": observables}
    said |= {"between_samples": between_samples}
    table = {"system": said | ({} if out else {"held_out": 0}), "symmetry": symmetry or {}}
    table = override(table, {**sections, **(overrides or {})})
    with torch_defaults(), available_threads():
        recording = recording_of(trajectories, table.pop("system"), derivatives, times, weights)
        if out:
            return with_warning(_run_on(recording, table, Path(out)))
        setup = resolve(table, system=recording)
        splits = Pipeline(setup, cache=False)
        test = splits.trajectories("test") if recording.settings.held_out else None
        announce(setup.notes)
        method, job = setup.config.method, splits.job
        # Equations behind the data test a symmetry, and the verdict tells of them unless the model
        # is such a law itself.
        told = verdict and not method.dynamics.component.on_grid
        found = splits.found if told or not setup.symmetry.is_trivial else None
        given = (test, setup.summary, found, verdict)
        model = fit_model(splits.train, setup.symmetry, method, job, *given)
        return with_warning(model) if verdict else model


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
) -> Reduction:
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
) -> FoundSymmetry:
    """Find the symmetry of the dynamics behind some snapshots.

    Every map that a `[symmetry]` section can declare is a candidate, and is confirmed, refuted or
    left undecided. The arguments mean what they do in `fit`, but evenly spaced snapshots need no
    `dt`.

    Example:
        >>> import symred
        >>> front = symred.system("kuramoto-sivashinsky")
        >>> data = front.simulate(front.starts(1, np.random.default_rng(0))[0], 600, 0.25)[200:]
        >>> group = find_symmetry(data, axes=["time", "x"], periodic={"x": 22.0})
        >>> group.order, [candidate.name for candidate in group.used]
        (2, ['any shift along x', 'u(x) → -u(-x)'])
    """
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


def _run_on(recording: Recording, table: dict[str, Any], out: Path) -> Model:
    from symred.app.pipeline.runs import execute  # Only a report needs matplotlib.

    announce(recording.sources.notes)
    in_memory = resolve(table, system=recording)
    with kept_in(out, recording) as section:
        # The run's config names the copy, and only the original knows functions and array layouts.
        setup = replace(resolve(table | {"system": section}), shown=in_memory.system)
        return execute(setup, out, "fit").model
