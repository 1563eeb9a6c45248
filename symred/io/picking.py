"""Which arrays of a file or an object are the state, and what their axes are."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.errors import UserError
from symred.io.clock import time_rank
from symred.io.description import TIME, TRAJECTORY, Description, Name, listed
from symred.io.files import Contents
from symred.io.roles import IDENTIFIER, Roles
from symred.io.table import Table
from symred.io.variable import ZERO, Coordinate, Variable, Variables, bare, position_of, reading

FIELD = "field"
FIELD_AXIS_NAMES = ("field", "fields", "variable", "variables", "var", "component", "channel")
FEW_FIELDS = 12
"""An axis without a name counts fields if it is no longer than this, and points otherwise."""


@dataclass(frozen=True)
class Picked:
    """The arrays of the state, one for each field, and all that describes them."""

    fields: list[Variable]
    rates: list[Variable]
    """Their time derivatives, if given."""
    names: list[str]
    """Of the variables, or of a table's columns."""
    units: list[str]
    times: list[Coordinate | None]
    """For each cell."""
    others: Variables = field(default_factory=dict)
    """Where coordinates, weights, parameters and inputs may be found by name."""
    notes: list[str] = field(default_factory=list)
    is_table: bool = False
    rows: list[NDArray[Any]] = field(default_factory=list)
    """For each trajectory of a table, its rows in the order of time."""


def pick(contents: Contents, said: Description, source: str) -> Picked:
    """Take what is `said`, and guess the rest."""
    if isinstance(contents, Table):
        return _from_table(contents, said, source)
    rates = variables_named(said.derivative, contents, source)
    names, notes = variables_named(said.variable, contents, source), []
    if not names:
        spoken_for = [*listed(said.time), *said.coordinates.values(), said.weights, *rates]
        spoken_for += said.point_variables
        controls = {bare(str(name)) for name in said.control_variables.values()}
        spoken_for += [name for name in contents if bare(name) in controls]
        names, passed = main_variables({n: v for n, v in contents.items() if n not in spoken_for})
        if len(names) > 1 and not contents[names[0]].dims:
            raise UserError(f"Set `variable` to one of the arrays in {source}: {', '.join(names)}.")
        notes = [f"The variable '{name}' is left out, as its axes differ." for name in passed]
        notes += [
            f"The variable '{name}' is left out, as {variable.unused}."
            for name, variable in contents.items()
            if variable.unused
        ]
    fields = [contents[name] for name in names]
    return Picked(
        fields,
        [contents[name] for name in rates],
        names,
        [variable.unit for variable in fields],
        _times(fields[0], contents, said, source),
        contents,
        notes,
    )


def variables_named(
    names: Name | list[Name] | None, variables: Variables, source: str
) -> list[str]:
    """Their exact names. That of a vector stands for its components, less any that is zero."""
    found: list[str] = []
    for name in listed(names):
        parts = [n for n, v in variables.items() if v.vector == name and name not in variables]
        moving = [n for n in parts if not variables[n].unused.startswith(ZERO)]
        found += moving or [_named(name, variables, source)]
    return found


def main_variables(variables: Variables) -> tuple[list[str], list[str]]:
    """The largest variable with those of the same axes; and others that change in time too."""

    def size(name: str) -> int:
        return sum(math.prod(part.shape) for part in variables[name].parts)

    def describes_an_axis(name: str) -> bool:
        return time_rank(name) > 1 or variables[name].dims == (name.rpartition("/")[2],)

    variables = {name: variable for name, variable in variables.items() if not variable.unused}
    if not variables:
        raise UserError("No variable is left for the state.")
    names = [name for name in variables if not describes_an_axis(name)] or list(variables)
    timed = [name for name in names if time_dim(variables[name])]
    main = variables[max(timed or names, key=size)]
    if not main.dims:
        arrays = [n for n in names if sum(size > 1 for size in variables[n].parts[0].shape) > 1]
        return sorted(
            arrays or [n for n in names if size(n) > 1] or names, key=size, reverse=True
        ), []
    alike = [name for name in timed or names if sorted(variables[name].dims) == sorted(main.dims)]
    return alike, [name for name in timed if name not in alike]


def time_dim(variable: Variable, wanted: Any = None) -> str | None:
    """The axis that is the time, by the name that is `wanted`, its own, or its coordinate."""

    def rank(dim: str) -> int:
        times = variable.coordinates.get(dim)
        dated = times and (times.values.dtype.kind in "mM" or " since " in times.unit)
        return 5 if dim == wanted else time_rank(dim) + 2 * bool(dated)

    best = max(variable.dims, key=rank, default="")
    return best if best and rank(best) else None


def axis_names(variable: Variable, said: Description, several: bool) -> list[str]:
    """What symred calls the axes that a variable names itself. `several` fields take "field"."""
    time, names = time_dim(variable, said.time), list[str]()
    swept = [said.control_variables.get(name) for name in said.parameter_names]
    for dim, size in zip(variable.dims, variable.parts[0].shape, strict=True):
        labels = variable.coordinates.get(dim)
        worded = labels is not None and labels.values.dtype.kind in "OSU"
        counts_fields = (
            dim.lower() in FIELD_AXIS_NAMES or worded or (not dim and size <= FEW_FIELDS)
        )
        options = [TIME] * (dim == time)
        options += [TRAJECTORY] * bool(
            (IDENTIFIER.fullmatch(dim.lower()) or dim in swept) and said.trajectory is None
        )
        options += [FIELD] * (counts_fields and not several)
        free = [name for name in options if name not in names and name not in variable.dims]
        spare = (
            n for n in ("x", "y", "z", f"axis{len(names)}") if n not in (*names, *variable.dims)
        )
        names.append(dim if dim in options else next(iter(free), dim or next(spare)))
    return names


def renaming(variable: Variable, said: Description, several: bool, source: str) -> dict[str, str]:
    """From a variable's own names for its axes to those in `axes`, which must agree."""
    if not (said.axes and variable.dims) or len(said.axes) > len(variable.dims):
        return {}
    own = axis_names(variable, said, several)
    given = [TRAJECTORY] * (own[0] == TRAJECTORY and TRAJECTORY not in said.axes) + said.axes
    given = said.axes if len(said.axes) == len(own) else given
    for dim, name, other in zip(variable.dims, own, given, strict=False):
        if dim and name != other and (other in variable.dims or (name == TIME and TIME in given)):
            raise UserError(
                f"`axes` is {said.axes}, but the axes of {source} are named "
                f"{list(variable.dims)}. Leave `axes` out, or follow that order."
            )
    return dict(zip(own, given, strict=True)) if len(own) == len(given) else {}


def names_of_axes(
    variable: Variable, said: Description, several: bool, renamed: Mapping[str, str]
) -> list[str] | None:
    """By the variable's own labels where it has any, and by their position in `axes` otherwise."""
    if not variable.dims:
        return said.axes
    own = axis_names(variable, said, several)
    return (
        [renamed.get(n, n) for n in own] if not said.axes or set(own) == set(renamed) else said.axes
    )


def values_of(name: str, picked: Picked, source: str) -> Coordinate:
    """A small variable or a coordinate, whole."""
    if own := (picked.fields[0].coordinates | picked.fields[0].auxiliary).get(name):
        return own
    variable = picked.others[_named(name, picked.others, source)]
    with reading(source):
        return Coordinate(np.asarray(variable.parts[0][...]).real, variable.unit)


def _named(name: Name, variables: Variables, source: str) -> str:
    names = list(variables)
    return names[position_of(str(name), names, f"variable in {source}")]


def _times(
    main: Variable, variables: Variables, said: Description, source: str
) -> list[Coordinate | None]:
    cells, name = len(main.parts), next(iter(listed(said.time)), None)
    own = name or time_dim(main) or max(main.coordinates, key=time_rank, default="")
    if said.time is False:
        return [None] * cells
    if (times := main.coordinates.get(str(own))) and (
        own in (name, time_dim(main)) or time_rank(str(own)) > 1
    ):
        return [times] * cells
    if name is None and not said.dt:
        name = time_variable(main, variables)
    if name is None:
        return [None] * cells
    variable = variables[_named(name, variables, source)]
    with reading(source):
        parts = [Coordinate(np.asarray(part[...]).real, variable.unit) for part in variable.parts]
    return [parts[cell if cell < len(parts) else 0] for cell in range(cells)]


def time_variable(main: Variable, variables: Variables) -> str | None:
    """The variable that is named as times are, and is as long as an axis or is one number."""
    lengths = (1, *main.parts[0].shape)
    fitting = [
        name
        for name, variable in variables.items()
        if time_rank(name) > 1
        and variable is not main
        and math.prod(variable.parts[0].shape) in lengths
    ]
    return max(
        fitting,
        key=lambda n: (math.prod(variables[n].parts[0].shape) > 1, time_rank(n)),
        default=None,
    )


def _from_table(table: Table, said: Description, source: str) -> Picked:
    roles = Roles.of(table, said, source, timed=(said.axes or [TIME])[0] == TIME)
    (groups, notes), times = roles.trajectories(), roles.times()

    def variable(indices: list[int]) -> list[Variable]:
        if not indices:
            return []
        values = np.stack([table.columns[index].values for index in indices], 1)
        return [Variable([values[rows] for rows in groups])]

    state = [table.columns[index] for index in roles.state]
    return Picked(
        variable(roles.state),
        variable(roles.derivative),
        [column.name for column in state],
        [column.unit for column in state],
        [times and Coordinate(times.values[rows], times.unit) for rows in groups],
        {name: variable([index])[0] for name, index in roles.controls.items()},
        notes=[*roles.notes(said), *notes],
        is_table=True,
        rows=groups,
    )
