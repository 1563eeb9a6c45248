"""Further data for a model: read as `fit` reads it, and matched to the model's layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.arrays import as_numbers
from symred.data.layout import FIELD_AXIS, Axis, Layout, is_real
from symred.errors import UserError
from symred.io.controls import all_of
from symred.io.description import ORDER, TIME, TRAJECTORY, by_name
from symred.io.grids import is_counter
from symred.io.labelled import is_pandas, is_xarray, label_names
from symred.io.objects import as_list, is_list, sources_of
from symred.io.recording import Recording
from symred.io.series import Series, like
from symred.io.sources import Sources
from symred.io.states import given_states
from symred.io.variable import bare


def recording_for(
    layout: Layout,
    data: Any,
    reading: Mapping[str, Any],
    derivatives: Any = None,
    times: Any = None,
) -> Recording:
    """`reading` holds `axes`, `dt` and `observables`, which serve where the data has no labels.

    It also holds the `parameters` and `inputs` as the user gave them, the variables that held such
    `controls` in the training data, and the value of each that was `constant` there.
    """
    first, delays = as_list(data)[0], layout.axes[0] if layout.axes[0].lag else None
    axes = [axis for axis in layout.as_measured().axes if not axis.lag]
    said: dict[str, Any] = {"order": layout.order, "time_unit": layout.time_unit or None}
    said |= {"delays": delays.size, "lag": delays.lag} if delays else {}
    said |= {"past": layout.past} if layout.past else {}
    said |= _controls_of(first, layout, reading)
    if not (is_xarray(first) or is_pandas(first)):
        said["axes"] = _axes_of(as_numbers(first).shape, axes, layout.order, reading.get("axes"))
    elif is_pandas(first) or hasattr(first, "data_vars"):
        labels = next((axis.labels for axis in axes if axis.name == FIELD_AXIS), (layout.name,))
        held = first.keys() if getattr(first, "ndim", 0) != 1 else ()
        said["variable"] = list(labels) if labels and set(labels) <= set(held) else None

    sources = _Matched(sources_of(data, said, derivatives, times), layout.as_measured())
    timed = any(s.times and (s.times.unit or not is_counter(s.times.values)) for s in sources.found)
    changes = {"dt": None if timed else reading["dt"], "held_out": 0}
    recording = Recording(sources.said.model_copy(update=changes), sources)
    recording.layout = layout
    recording.more_observables = reading.get("observables") or {}
    return recording


def in_the_form_of(data: Any, states: Sequence[NDArray[Any]], recording: Recording) -> Any:
    """States (time, *state) for each series of the recording, in the form of its `data`."""
    results, pairs = [], list(zip(recording.given, states, strict=True))
    for name, own in zip(recording.sources.names, as_list(data), strict=True):
        runs = [pair for pair in pairs if pair[0].source.partition(",")[0] == name]
        if is_pandas(own):
            array = np.full((len(own), *states[0].shape[1:]), np.nan, states[0].dtype)
            for series, values in runs:
                array[series.places] = values
        else:
            array = np.stack([run if s.places is None else run[s.places] for s, run in runs])
            array = array[0] if len(array) == 1 else array
        results.append(_shaped(own, array, recording.settings.axes, recording.layout))
    return results if is_list(data) else results[0]


def _shaped(like: Any, states: NDArray[Any], axes: Sequence[str] | None, layout: Layout) -> Any:
    if layout.past or (layout.order == 2 and ORDER not in (axes or getattr(like, "dims", ()))):
        return states
    if is_xarray(like) or is_pandas(like):
        given = given_states(like, layout)
        turned = len(given.batch_names) == 2 and given.batch_names[0] == TIME
        return given.label(
            (states.swapaxes(0, 1) if turned else states).reshape(given.array.shape), None
        )
    assert axes
    own = [name for name in (TRAJECTORY, TIME, *layout.names) if name in axes]
    shape = dict(zip(axes, np.shape(like), strict=True))
    return states.reshape([shape[name] for name in own]).transpose([own.index(n) for n in axes])


def _controls_of(data: Any, layout: Layout, reading: Mapping[str, Any]) -> dict[str, Any]:
    """The layout's parameters and inputs in its order: as given, or else from the data's labels."""
    variables = {name: str(reading.get("controls", {}).get(name, name)) for name in layout.controls}
    known = dict(reading.get("constant", {}))
    known |= {n: v for n, v in variables.items() if bare(v) in map(bare, label_names(data))}
    return {
        f"{kind}s": all_of(kind, names, by_name(reading.get(f"{kind}s")), known)
        for kind, names in (("parameter", layout.parameters), ("input", layout.inputs))
    }


class _Matched(Sources):
    """Sources whose series have the axes, fields and points of a layout, in its order."""

    def __init__(self, sources: Sources, layout: Layout) -> None:
        vars(self).update(vars(sources))
        self.found = [_matched(series, layout) for series in sources.series()]

    def series(self) -> list[Series]:
        return self.found


def _matched(series: Series, layout: Layout) -> Series:
    names = {axis.alias: axis.name for axis in layout.axes if axis.alias}
    own = [a.model_copy(update={"name": names.get(a.alias or a.name, a.name)}) for a in series.axes]
    wanted = [axis for axis in own if axis.name == ORDER] + [
        axis.as_given() for axis in layout.axes if not axis.lag
    ]
    if not (layout.complex or is_real(series.read(0, min(series.length, 64), False) + 0j)):
        raise UserError("The data is complex, and this model's states are real.")
    model = replace(series, source="the model", axes=tuple(wanted), units=layout.units)
    return like(model, replace(series, axes=tuple(own)))


def _axes_of(
    shape: tuple[int, ...], axes: Sequence[Axis], order: int, usual: Sequence[str] | None
) -> list[str]:
    """The names of an array's axes: as the training data had them, or else as forecasts do."""
    sizes = {axis.name: axis.user_size for axis in axes}
    options = [list(usual or ()), [name for name in usual or () if name != TRAJECTORY]]
    options += [[TIME, ORDER, *sizes]] * (order == 2) + [[TIME, *sizes], [TIME]]
    for names in [*options, *([TRAJECTORY, *names] for names in options)]:
        found = dict(zip(names, shape, strict=False))
        whole = len(names) == len(found) == len(shape) and found.pop(TIME, 0)
        found.pop(TRAJECTORY, None)
        if whole and found.pop(ORDER, 2) == 2 and (found or {FIELD_AXIS: 1}) == sizes:
            return names
    raise UserError(
        f"The data has shape {shape}, and this model takes trajectories of shape "
        f"(time, {', '.join(map(str, sizes.values()))}), indexed [time, {', '.join(sizes)}]."
    )
