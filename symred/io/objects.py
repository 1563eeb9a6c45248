"""Arrays, xarray and pandas objects as a recording, by the same way that files take."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from symred.arrays import as_numbers
from symred.data.points import POINT_AXIS
from symred.errors import UserError
from symred.io.description import GIVEN, ORDER, TIME, TRAJECTORY, Description, TableFormat, by_name
from symred.io.files import Contents
from symred.io.labelled import (
    STATE,
    from_array,
    from_xarray,
    is_pandas,
    is_xarray,
    label_names,
    labels_of,
)
from symred.io.picking import FIELD, main_variables, time_dim
from symred.io.recording import Recording
from symred.io.sources import Sources
from symred.io.table import Table, table_of_frame
from symred.io.variable import Variable, Variables

DERIVATIVE, TIMES, WEIGHTS, POINTS = "the derivatives", "the times", "the weights", "the points"
"""Names for the arguments among a trajectory's variables."""


def recording_of(
    data: Any,
    said: Mapping[str, Any],
    derivatives: Any = None,
    times: Any = None,
    weights: Any = None,
) -> Recording:
    """One trajectory or a list of them. `said` holds the keys of `Description`."""
    observables = dict(said.get("observables") or {})
    formulas = {name: how for name, how in observables.items() if isinstance(how, str)}
    sources = sources_of(data, {**said, "observables": formulas}, derivatives, times, weights)
    recording = Recording(sources.said, sources)
    recording.more_observables = observables
    return recording


def sources_of(
    data: Any,
    said: Mapping[str, Any],
    derivatives: Any = None,
    times: Any = None,
    weights: Any = None,
) -> Sources:
    """The objects, opened as files are."""
    form = TableFormat.parse(said.get("table", {}), "system.table")
    runs = [_opened(run, form) for run in as_list(data)]
    several, first, said = is_list(data), runs[0], dict(said)
    extras: list[Variables] = [{} for _ in runs]
    numbers: dict[str, Any] = {}
    for key in ("parameters", "inputs"):
        controls = by_name(said.get(key))
        numbers |= {name: value for name, value in controls.items() if not isinstance(value, str)}
        # Numbers that the data holds too are read from it as well, and must agree.
        own = {
            n: n if n in label_names(as_list(data)[0]) else GIVEN for n in controls if n in numbers
        }
        said[key] = controls | own
    variables = [*said["parameters"].values(), *said["inputs"].values()]
    if derivatives is not None:
        rates = [_opened(rate, form) for rate in _one_each(derivatives, runs, "derivatives")]
        runs = [_with_rates(run, rate) for run, rate in zip(runs, rates, strict=True)]
        said["derivative"] = [name for name in _names(runs[0]) if name.startswith(DERIVATIVE)]
    if times is not None:
        given = _one_each(times, runs, "times") if is_list(times) else [times] * len(runs)
        extras = [{TIMES: Variable([np.asarray(values)])} for values in given]
        said["time"] = TIMES
    if weights is False or isinstance(weights, str):
        said["weights"] = weights
    elif weights is not None:
        (variable,) = (from_xarray if is_xarray(weights) else from_array)(weights).values()
        extras[0][WEIGHTS], said["weights"] = variable, WEIGHTS
    if said.get("points") is not None:
        said["points"], coordinates = _coordinates(said["points"])
        extras = [extra | coordinates for extra in extras]
    if isinstance(first, Table):
        if any(extras):
            raise UserError(
                "A DataFrame takes its times from a column or its index, and no weights or points."
            )
    else:
        extras = [
            e | labels_of(run, variables) for e, run in zip(extras, as_list(data), strict=True)
        ]
        main = first[main_variables({n: v for n, v in first.items() if n not in variables})[0][0]]
        if not main.dims:
            axes = said.get("axes") or ([TIME, POINT_AXIS] if said.get("points") else None)
            said["axes"] = _all_axes(main.parts[0].shape, axes, said.get("order"), several)
        elif not (time_dim(main, said.get("time")) or TIME in (said.get("axes") or ())):
            raise UserError(f'None of the axes {list(main.dims)} is the time. Name one "time".')
    contents = [
        run if isinstance(run, Table) else run | extra
        for run, extra in zip(runs, extras, strict=True)
    ]
    names = [f"The data (number {i})" if several else "The data" for i in range(len(runs))]
    settings = Description.parse(said, "system")
    openers = {name: partial(contents.__getitem__, index) for index, name in enumerate(names)}
    sources = Sources(openers, settings)
    sources.given_controls = numbers
    return sources


def is_list(data: Any) -> bool:
    """Whether it is a list of trajectories, and not one of a trajectory's rows."""
    first = data[0] if isinstance(data, list | tuple) and data else None
    return is_xarray(first) or bool(getattr(first, "shape", ()))


def as_list(data: Any) -> Sequence[Any]:
    """The trajectories, or the one."""
    return list(data) if is_list(data) else [data]


def _coordinates(points: Any) -> tuple[Any, Variables]:
    """The argument `points` with names in place of its arrays, and those arrays by name."""
    if isinstance(points, str | bool):
        return points, {}
    if not isinstance(points, Mapping):
        return POINTS, {POINTS: Variable([as_numbers(points)])}
    arrays = {name: row for name, row in points.items() if not isinstance(row, str)}
    variables = {f"{POINTS} {name}": Variable([as_numbers(row)]) for name, row in arrays.items()}
    return dict(points) | dict(zip(arrays, variables, strict=True)), variables


def _one_each(given: Any, runs: Sequence[Contents], what: str) -> Sequence[Any]:
    if len(parts := as_list(given)) != len(runs):
        raise UserError(f"There are {len(runs)} trajectories, and {what} for {len(parts)}.")
    return parts


def _opened(run: Any, form: TableFormat) -> Contents:
    if is_pandas(run):
        if run.empty:
            raise UserError("The trajectories hold no snapshots.")
        return table_of_frame(run, form)
    if not (variables := from_xarray(run) if is_xarray(run) else from_array(run)):
        raise UserError("The data holds no numeric array.")
    return variables


def _names(run: Contents) -> list[str]:
    return [column.name for column in run.columns] if isinstance(run, Table) else list(run)


def _with_rates(run: Contents, rates: Contents) -> Contents:
    """The derivatives beside the values: in the values' order, if they have the same names."""
    if isinstance(run, Table):
        if isinstance(rates, Table):
            own = {column.name: column for column in rates.columns if not column.is_index}
            names = [c.name for c in run.columns if c.name in own and not c.is_index]
            columns = (
                [own[n] for n in names]
                if len(names) == len(own) > 1
                else [c for c in rates.columns if not c.is_index]
            )
        else:
            values = as_numbers(rates[STATE].parts[0][...])
            columns = [
                replace(run.columns[-1], kind="numbers", values=v)
                for v in values.reshape(len(values), -1).T
            ]
        if len(columns[0].values) != len(run.columns[0].values):
            raise UserError("The derivatives must have the shapes of the trajectories.")
        named = [replace(c, name=f"{DERIVATIVE} {i}") for i, c in enumerate(columns)]
        return replace(run, columns=[*run.columns, *named])
    if isinstance(rates, Table):
        raise UserError("The derivatives are a table, and the trajectories are not.")
    names = [name for name in run if name in rates] if set(rates) <= set(run) else list(rates)
    return run | {f"{DERIVATIVE} {i}": rates[name] for i, name in enumerate(names)}


def _all_axes(
    shape: tuple[int, ...], axes: Sequence[str] | None, order: int | None, listed: bool
) -> list[str]:
    """`axes`, with the two that may be left unnamed: trajectory in front, and order after time."""
    names = list(axes or [TIME, FIELD][: len(shape)])
    if TIME not in names:
        raise UserError(f'One of the axes must be named "time": got {names}.')
    spare = len(shape) - len(names)
    after_time = names.index(TIME) + max(spare, 1)
    if (
        order == 2
        and ORDER not in names
        and spare > 0
        and shape[after_time : after_time + 1] == (2,)
    ):
        names.insert(names.index(TIME) + 1, ORDER)
    if len(shape) == len(names) + 1 and TRAJECTORY not in names and not listed:
        names.insert(0, TRAJECTORY)
    if len(shape) != len(names):
        raise UserError(
            f"The array has shape {shape}, but `axes` names {len(names)} axes: {names}."
        )
    return names
