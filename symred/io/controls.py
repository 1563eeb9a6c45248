"""Parameters and inputs of recorded data: from its variables or columns, or given beside it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.data.controls import SAME_WITHIN
from symred.errors import UserError, unknown
from symred.io.clock import SECONDS, elapsed, time_rank
from symred.io.description import TIME, TRAJECTORY, Description, Name
from symred.io.files import read_file
from symred.io.grids import EVEN_WITHIN, is_even
from symred.io.labelled import is_pandas, is_xarray
from symred.io.picking import Picked, pick
from symred.io.series import Series
from symred.io.table import Table
from symred.io.variable import Coordinate, position_of, reading


def real_values(given: Any, what: str) -> NDArray[Any]:
    """Finite real numbers, in double precision. An axis that is named as time comes last."""
    if is_xarray(given) and hasattr(given, "dtype"):
        given = given.transpose(*sorted(given.dims, key=lambda dim: time_rank(str(dim))))
    try:
        array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except ValueError:
        array = np.zeros(0, object)
    if array.dtype.kind not in "biuf":
        raise UserError(f"{what} must be an array of real numbers.")
    if not np.isfinite(array).all():
        raise UserError(f"{what} has a missing or infinite value. Fill it in, or split the data.")
    return array.astype(float)


def all_of(
    kind: str, names: Collection[str], given: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Each of a model's parameters, or each of its inputs, as it is given or else by default."""
    for name in given:
        if not names:
            raise UserError(f"This model has no {kind}s, so '{name}' would have no effect.")
        if name not in names:
            raise unknown(kind, name, names)
    known = {**defaults, **given}
    if missing := [name for name in names if name not in known]:
        example = ", ".join(f'"{name}": ...' for name in missing)
        raise UserError(
            f"This model depends on the {kind}{'s' * (len(missing) > 1)} {' and '.join(missing)}. "
            f"Give {kind}s={{{example}}}."
        )
    return {name: known[name] for name in names}


def parameters_of(states: Any, names: Collection[str], batch: Sequence[str]) -> dict[str, Any]:
    """Those of the parameters that labelled states carry. `batch` names an xarray's batch axes."""
    if is_pandas(states):
        return {name: states[name] for name in names if name in states}
    if not is_xarray(states):
        return {}
    held = {**states.coords, **getattr(states, "data_vars", {})}
    found = {name: held[name].variable.set_dims(batch).values for name in names if name in held}
    return {name: states.attrs[name] for name in names if name in states.attrs} | found


def controls_in(
    picked: Picked,
    said: Description,
    place: tuple[int, int],
    extent: tuple[int, int],
    names: list[str],
    source: str,
) -> dict[str, NDArray[Any]]:
    """The controls that a file or an object holds, at each snapshot of one trajectory.

    `place` is its cell and its run in that, `extent` the cell's runs and their length, and `names`
    those of the state's axes.
    """
    (cell, run), (count, length), found = place, extent, {}
    for name, variable in said.control_variables.items():
        is_input = name in said.input_names
        what = f"{source}: the {'input' if is_input else 'parameter'} {name}"
        values = real_values(_held_by(picked, name, variable, cell, source), what).squeeze()
        cells = len(picked.fields[0].parts)
        if count > 1 and values.shape in ((count, length), (length, count)):
            runs_first = names.index(TRAJECTORY) < names.index(TIME)
            runs_first = runs_first if count == length else len(values) == count
            values = values[run] if runs_first else values[:, run]
        elif not is_input and not picked.is_table and values.shape == (max(count, cells),):
            values = values[run if count > 1 else cell]
        if values.shape != (length,) and (values.ndim or (is_input and length > 1)):
            needed = f"each of {length} snapshots" if is_input else f"each of {count} trajectories"
            raise UserError(f"{what} has the shape {values.shape}, and needs a value for {needed}.")
        found[name] = np.broadcast_to(values, length)
    return found


def with_given(
    every: Sequence[Series], said: Description, given: Mapping[str, Any]
) -> list[Series]:
    """The series with all their controls in order: their own, and those `given` as numbers."""
    given = {**said.control_values, **given}
    columns = {
        name: (_input if name in said.input_names else _parameter)(name, values, every)
        for name, values in given.items()
    }
    found = []
    for index, series in enumerate(every):
        own = series.controls | {name: values[index] for name, values in columns.items()}
        for name in series.controls.keys() & columns.keys():
            if not np.allclose(own[name], series.controls[name], SAME_WITHIN, 0):
                raise UserError(
                    f"{series.source} holds its own {name}, with other values than those that are "
                    "given. Give the name alone, or use another name."
                )
        for name in said.parameter_names:
            if np.ptp(own[name]) > SAME_WITHIN * abs(own[name]).max():
                raise UserError(
                    f"{series.source}: the parameter {name} changes within the trajectory. If it "
                    "is meant to, list it under `inputs`."
                )
            own[name] = np.full(series.length, own[name][0])
        names = (*said.parameter_names, *said.input_names)
        found.append(replace(series, controls={name: own[name] for name in names}))
    return found


def read_inputs(
    path: Path, variables: Mapping[str, Name], dt: float, time_unit: str
) -> dict[str, NDArray[Any]]:
    """Each input from its variable or column in a file, whose times, if any, must be `dt` apart.

    A lone array, or a lone column without a header, needs no name.
    """
    if not variables:
        raise UserError(f"This model has no inputs, so {path} would have no effect.")
    contents = read_file(path)
    is_table = isinstance(contents, Table)
    held = [c.name for c in contents.columns] if isinstance(contents, Table) else list(contents)
    wanted = [name if name in held else variable for name, variable in variables.items()]
    if len(held) == len(wanted) == 1 and not (held[0] if is_table else time_rank(held[0])):
        wanted = [0 if is_table else held[0]]
    # Of a table's nameless columns that rise evenly, only one in steps of dt is the time.
    picked = pick(contents, Description(variable=wanted, dt=dt if is_table else None), str(path))
    for times in filter(None, picked.times):
        _require_steps(times, dt, time_unit, path)
    with reading(path):
        arrays = [np.array([part[...] for part in field.parts]) for field in picked.fields]
    columns = np.moveaxis(arrays[0], -1, 0) if is_table else arrays
    return {
        name: real_values(values, f"{path}: the input {name}").squeeze()
        for name, values in zip(variables, columns, strict=True)
    }


def _require_steps(times: Coordinate, dt: float, time_unit: str, path: Path) -> None:
    values, unit = elapsed(replace(times, values=times.values.ravel()))
    if len(values) < 2:
        return
    step = float(values[-1] - values[0]) / (len(values) - 1)
    step *= SECONDS[unit] / SECONDS[time_unit] if unit and time_unit in SECONDS else 1
    if not (is_even(values) and math.isclose(step, dt, rel_tol=10 * EVEN_WITHIN)):
        spacing = f"{step:g} apart" if is_even(values) else "not in even steps"
        raise UserError(
            f"The times in {path} are {spacing}, and the model needs its inputs at each step of "
            f"{dt:g}. Resample them or, if those times are wrong, leave them out."
        )


def _held_by(picked: Picked, name: str, variable: Name, cell: int, source: str) -> Any:
    if picked.is_table:
        return picked.others[name].parts[cell]
    if variable in picked.fields[0].coordinates:
        return picked.fields[0].coordinates[str(variable)].values
    known = list(picked.others)
    parts = picked.others[known[position_of(str(variable), known, f"variable in {source}")]].parts
    with reading(source):
        return np.asarray(parts[cell if cell < len(parts) else 0][...])


def _parameter(name: str, given: Any, every: Sequence[Series]) -> list[NDArray[Any]]:
    values = real_values(given, f"The parameter {name}").squeeze()
    if values.shape not in ((), (len(every),)):
        raise UserError(
            f"The parameter {name} has {values.size} values, and needs one for each of "
            f"{len(every)} trajectories. A quantity that varies in time belongs under `inputs`."
        )
    pairs = zip(every, np.broadcast_to(values, len(every)), strict=True)
    return [np.full(series.length, value) for series, value in pairs]


def _input(name: str, given: Any, every: Sequence[Series]) -> list[NDArray[Any]]:
    """From one array for each trajectory, one for all of them, or one for the rows of a table."""
    what, lengths = f"The input {name}", [series.length for series in every]
    if isinstance(given, list | tuple) and len(given) == len(every) and np.iterable(given[0]):
        return _in_order_of_time([real_values(own, what).squeeze() for own in given], every, what)
    values = real_values(given, what).squeeze()
    if values.ndim == 0:
        return [np.full(length, values) for length in lengths]
    if values.ndim == 1:
        is_one_table = len({series.source.partition(",")[0] for series in every}) == 1
        if is_one_table and every[0].places is not None and len(values) == sum(lengths):
            return [values[series.places] for series in every]
        return _in_order_of_time([values] * len(every), every, what)
    is_turned = len(values) != len(every) == values.shape[1]
    arrays = list(values.T if is_turned else values)
    if len(arrays) != len(every):
        raise UserError(
            f"{what} has the shape {values.shape}, and there are {len(every)} trajectories. Give "
            "each input its own name, and one row of values for each trajectory."
        )
    return _in_order_of_time(arrays, every, what)


def _in_order_of_time(
    arrays: Sequence[NDArray[Any]], every: Sequence[Series], what: str
) -> list[NDArray[Any]]:
    """From the order in which each series' source holds its snapshots."""
    for array, series in zip(arrays, every, strict=True):
        if array.shape != (series.length,):
            raise UserError(
                f"{what} needs one value for each snapshot, and has {array.size} for the "
                f"{series.length} of {series.source[0].lower()}{series.source[1:]}."
            )
    return [
        array if series.places is None else array[series.places.argsort().argsort()]
        for array, series in zip(arrays, every, strict=True)
    ]
