"""Data from memory, kept in a run's folder so that its config can repeat the run."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from symred.app.pipeline.folders import CONFIG, is_empty, taken
from symred.atomic import replacing, require_space
from symred.data.layout import FIELD_AXIS, Layout
from symred.io.description import TIME, TRAJECTORY
from symred.io.recording import Recording
from symred.io.series import Series

KEPT_SETTINGS = {
    "periodic",
    "fields",
    "order",
    "delays",
    "lag",
    "past",
    "stride",
    "held_out",
    "observables",
    "between_samples",
}
"""Those that do not speak of the objects that the data came in."""


@contextmanager
def kept_in(folder: Path, recording: Recording) -> Iterator[dict[str, Any]]:
    """Gives the `[system]` section that reads the data back. A failed run leaves none behind."""
    layout, data = recording.layout, folder / f"data-{recording.fingerprint[0][:16]}"
    if not (is_empty(folder) or data.is_dir()):
        raise taken(folder)
    groups = [list(runs) for _, runs in groupby(recording.given, lambda series: series.length)]
    paths, had_folder = [data / f"{index}.h5" for index in range(len(groups))], folder.exists()
    rates, weights = recording.settings.derivative is not None, recording.weights is not None
    points = layout.points
    try:
        for path, runs in zip(paths, groups, strict=True):
            if not path.exists():
                _write(path, runs, recording, rates)
        yield recording.settings.model_dump(include=KEPT_SETTINGS) | {
            "name": "files",
            "path": list(map(str, paths)),
            "variable": layout.name,
            "axes": [TRAJECTORY, TIME, *groups[0][0].names],
            "dt": recording.step,
            "time": "the times" if recording.irregularity else None,
            "time_unit": layout.time_unit or None,
            "units": list(layout.as_measured().units) or None,
            "derivative": "the derivatives" if rates else None,
            "points": points and {name: f"the points/{name}" for name in points.names},
            "weights": "the weights" if weights or points else None,
            "parameters": {name: _stored(layout, name) for name in layout.parameters},
            "inputs": {name: _stored(layout, name) for name in layout.inputs},
        }
    except Exception:
        if not (folder / CONFIG).exists():
            shutil.rmtree(data if had_folder else folder, ignore_errors=True)
        raise


def _stored(layout: Layout, control: str) -> str:
    """A user's own name may hold a slash, or be that of another variable."""
    return f"the control {layout.controls.index(control)}"


def _write(path: Path, runs: list[Series], recording: Recording, rates: bool) -> None:
    import h5py

    first, layout = runs[0], recording.layout
    shape, kind = (len(runs), first.length, *first.shape), first.read(0, 1, False).dtype
    require_space(path, (1 + rates) * int(np.prod(shape)) * kind.itemsize)
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        for name in [layout.name] + ["the derivatives"] * rates:
            states = file.create_dataset(name, shape, kind)
            for index, series in enumerate(runs):
                states[index] = series.read(0, series.length, name != layout.name)
            labels = [TRAJECTORY, TIME, *(axis.alias or axis.name for axis in first.axes)]
            for dim, label in zip(states.dims, labels, strict=True):
                dim.label = label
        for name in layout.controls:
            file[_stored(layout, name)] = np.stack([series.controls[name] for series in runs])
        if recording.irregularity:
            times = {id(run.series): run.times for run in recording.measured}
            file["the times"] = np.stack([times[id(series)] for series in runs])
        for index, axis in enumerate(first.axes, 2):
            if values := list(axis.labels or axis.coordinates):
                scale = file.create_dataset(f"the axes/{index}", data=values)
                scale.attrs["units"] = axis.unit
                scale.make_scale()
                file[layout.name].dims[index].attach_scale(scale)
        if points := layout.points:
            file["the weights"] = points.weights.numpy()
            for name, row in zip(points.names, points.positions.numpy().T, strict=True):
                file.create_dataset(f"the points/{name}", data=row).attrs["units"] = points.unit
        if (weights := recording.weights) is not None:
            plain = layout.model_copy(update={"order": 1})
            given = plain.write(weights, ()).real
            picks = tuple(0 if a.name == FIELD_AXIS or a.lag else slice(None) for a in layout.axes)
            file["the weights"] = given[picks]
