"""What each column of a table is for: the time, the trajectory, the state, or nothing."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from symred.errors import UserError
from symred.io.clock import time_rank
from symred.io.columns import Column, past_midnight
from symred.io.description import Description, Name, listed
from symred.io.grids import is_evenly_spaced
from symred.io.table import Table
from symred.io.variable import Coordinate, bare, position_of

_SUFFIX = r"([ _.]?(id|no\.?|nr\.?|num(ber)?|index|idx|#))?"
_COUNTER = re.compile(
    rf"|unnamed: \d+|#|[ijkn]|nr?\.|nr|no\.?|id|idx|index|(sample|row|frame|step|timestep|time step"
    rf"|iter(ation)?|record|point|obs(ervation)?|scan|line){_SUFFIX}"
)
IDENTIFIER = re.compile(
    rf"id|\w+[ _]id|(subject|run|trial|traj(ectory)?|episode|experiment|case|rep(licate)?|series"
    rf"|patient|participant|animal|individual|sim(ulation)?|member|ensemble|reali[sz]ation|track|session){_SUFFIX}"
)


@dataclass(frozen=True)
class Roles:
    """Columns by their index in `table`."""

    table: Table
    time: list[int]
    """One column, or dates and then clock times; none if the table has no times."""
    trajectory: list[int]
    state: list[int]
    derivative: list[int]
    left_out: dict[int, str]
    """The reason, for each column that no setting speaks of."""
    controls: dict[str, int]
    """The column of each parameter and input that the table holds."""
    parameters: list[int]

    @classmethod
    def of(cls, table: Table, said: Description, source: str, timed: bool = True) -> Self:
        """Guess whatever is not `said`. Unless the rows are `timed` snapshots, none is a time."""
        columns = table.columns
        time, trajectory, state, derivative = (
            [_index(name, table, source) for name in listed(names)]
            for names in (said.time, said.trajectory, said.variable, said.derivative)
        )

        controls = {n: _index(v, table, source) for n, v in said.control_variables.items()}
        parameters = [index for name, index in controls.items() if name in said.parameter_names]

        def free() -> dict[int, Column]:
            taken = {*time, *trajectory, *state, *derivative, *controls.values()}
            return {i: column for i, column in enumerate(columns) if i not in taken}

        if timed and said.trajectory is None:
            trajectory = [i for i, column in free().items() if _identifies_by_name(column)]
        if timed and said.time is None:
            time = _time_columns(free(), said.dt)
        if time and not trajectory and said.trajectory is None:
            trajectory = _separating(free(), columns[time[0]].values if len(time) == 1 else None)
        clock = columns[time[-1]] if time else None
        left_out = {
            i: why for i, c in free().items() if not state and (why := _unused(c, i, table, clock))
        }
        state = state or [i for i in free() if i not in left_out]
        if not state:
            raise UserError(f"{source} has no column of numbers besides the time.")
        for index in (*time, *state, *derivative, *controls.values()):
            _require_readable(columns[index], index, index in time, source)
        for index in (*time, *trajectory):
            if columns[index].gap:
                raise UserError(columns[index].gap)
        return cls(table, time, trajectory, state, derivative, left_out, controls, parameters)

    def times(self) -> Coordinate | None:
        """The time of each row."""
        if not self.time:
            return None
        first, *rest = sorted((self.table.columns[i] for i in self.time), key=lambda c: c.kind)
        if rest and (first.kind, rest[0].kind) != ("clock times", "dates"):
            raise UserError("Two columns of `time` must be one of dates and one of clock times.")
        if first.kind == "clock times":
            return Coordinate(
                rest[0].values + first.values if rest else past_midnight(first.values)
            )
        return (
            Coordinate(first.values.real, first.unit)
            if first.kind == "numbers"
            else Coordinate(first.values)
        )

    def trajectories(self) -> tuple[list[NDArray[Any]], list[str]]:
        """The rows of each trajectory in the order of time, and what it took to get them so."""
        groups, times = [np.arange(len(self.table.columns[0].values))], self.times()
        notes: list[str] = []
        for index in self.trajectory:
            groups = [
                part for rows in groups for part in _grouped(rows, self.table.columns[index].values)
            ]
        for index in self.parameters:
            groups = [part for rows in groups for part in self._at_each_value(rows, index)]
        if times is None:
            return groups, notes
        runs = [run for rows in groups for run in _between_restarts(rows, times.values[rows])]
        if len(runs) > len(groups):
            notes.append(f"The time starts anew, so the rows are {len(runs)} trajectories.")
        ordered = [rows[np.argsort(times.values[rows], kind="stable")] for rows in runs]
        if any((rows != others).any() for rows, others in zip(runs, ordered, strict=True)):
            notes.append("The rows are put in the order of their times.")
        return ordered, notes

    def _at_each_value(self, rows: NDArray[Any], parameter: int) -> list[NDArray[Any]]:
        """Each value of a parameter has its own runs, which are interleaved if their times are."""
        values, times = self.table.columns[parameter].values, self.times()
        if times and len(np.unique(times.values[rows])) < len(rows):
            parts = _grouped(rows, values)
        else:
            parts = np.split(rows, np.flatnonzero(np.diff(values[rows])) + 1)
        # One that changes all the time is no parameter, and is refused where it is read.
        return parts if 2 * len(parts) <= len(rows) else [rows]

    def describe(self, index: int) -> str:
        """What a column is taken for, as in "the time, in s"."""
        column = self.table.columns[index]
        roles = {
            "the time": self.time,
            "the name of each row's trajectory": self.trajectory,
            "a variable of the state": self.state,
            "a derivative": self.derivative,
            "a parameter": self.parameters,
            "an input": list(self.controls.values()),
        }
        role = next((role for role, indices in roles.items() if index in indices), None)
        if role is None:
            return f"left out, as {self.left_out.get(index, 'it is not asked for')}"
        reading = f", read as {column.reading}" if column.reading else ""
        return role + (f", in {column.unit}" if column.unit else "") + reading

    def notes(self, said: Description) -> list[str]:
        """A sentence for each guess that a user could not foresee."""
        columns = self.table.columns
        guessed = [*self.left_out, *(self.trajectory if said.trajectory is None else ())]
        guessed += [i for i in self.time if said.time is None and time_rank(columns[i].name) < 2]
        guessed += [i for i in (*self.time, *self.state) if columns[i].reading]
        sentences = [
            f"The column {title(columns[i], i)} is {self.describe(i)}."
            for i in sorted(set(guessed))
        ]
        return [*self.table.notes, *sentences]


def title(column: Column, index: int) -> str:
    """A column's name in quotes, or its index if it has none."""
    return f"'{column.name}'" if column.name else str(index)


def _index(name: Name, table: Table, source: str) -> int:
    names = [column.name for column in table.columns]
    if isinstance(name, int):
        if name >= len(names):
            raise UserError(f"{source} has no column {name}: it has {len(names)}, counted from 0.")
        return name
    if not any(names):
        raise UserError(f"{source} has no header, so give the column '{name}' by its index from 0.")
    return position_of(name, names, f"column in {source}")


def _require_readable(column: Column, index: int, is_time: bool, source: str) -> None:
    if column.fault:
        way_out = "" if is_time else " To go without this column, list the others in `variable`."
        raise UserError(column.fault + way_out)
    if column.kind != "numbers" and not (is_time and column.kind in ("dates", "clock times")):
        raise UserError(f"{source}: the column {title(column, index)} holds no numbers.")


def _is_plain(column: Column) -> bool:
    return column.kind == "numbers" and column.values.dtype.kind in "iuf"


def _is_whole(column: Column) -> bool:
    known = column.values[~np.isnan(column.values)] if _is_plain(column) else np.zeros(0)
    return _is_plain(column) and bool((known == known.round()).all())


def _step(column: Column) -> float | None:
    """The even step of a column's values, in whatever order and however often they come."""
    values = np.unique(column.values) if _is_plain(column) else np.zeros(0)
    values = values[~np.isnan(values)]
    if len(values) < 3 or not is_evenly_spaced(values):
        return None
    return float(values[-1] - values[0]) / (len(values) - 1)


def _mostly_one_way(column: Column) -> bool:
    steps = np.diff(column.values.astype(float)) if _is_plain(column) else np.zeros(1)
    return bool(len(steps) and max((steps > 0).mean(), (steps < 0).mean()) >= 0.75)


def _counts(column: Column) -> bool:
    return _is_whole(column) and _mostly_one_way(column)


def _identifies_by_name(column: Column) -> bool:
    named = IDENTIFIER.fullmatch(bare(column.name)) and column.kind != "empty"
    labels = named and (_is_whole(column) or not _is_plain(column))
    return bool(labels) and 2 * len(np.unique(column.values)) <= len(column.values)


def _time_columns(columns: dict[int, Column], dt: float | None) -> list[int]:
    """A sure name comes first, then dates, then a likely name, then any even steps."""
    dated = {c.kind: i for i, c in reversed(columns.items()) if c.kind in ("dates", "clock times")}
    ranks = {i: time_rank(c.name) for i, c in columns.items() if c.kind == "numbers"}
    even = {i: step for i in ranks if _mostly_one_way(columns[i]) and (step := _step(columns[i]))}
    by_rank = sorted(ranks, key=lambda i: (-ranks[i], i not in even))
    named = [i for i in by_rank if ranks[i] > 1 or (ranks[i] and (i in even or _step(columns[i])))]
    if named and not (dated and ranks[named[0]] == 1 and named[0] not in even):
        return named[:1]
    if dated:
        return sorted(dated.values())
    has_header = any(column.name for column in columns.values())
    unnamed = [
        i
        for i, step in even.items()
        if len(columns) > 1
        and not (has_header and _COUNTER.fullmatch(bare(columns[i].name)) and _is_whole(columns[i]))
        and (math.isclose(step, dt, rel_tol=1e-3) if dt else True)
    ]
    return (
        unnamed[:1]
        or [i for i, c in columns.items() if c.is_index and _is_plain(c) and not _is_whole(c)][:1]
    )


def _separating(columns: dict[int, Column], times: NDArray[Any] | None) -> list[int]:
    """Where times repeat, a column of labels within each of which they do not."""
    if times is None or len(distinct := np.unique(times)) == len(times):
        return []
    moments = np.searchsorted(distinct, times)
    for index, column in columns.items():
        if column.kind == "words" or _is_whole(column):
            names, labels = np.unique(column.values, return_inverse=True)
            apart = len(np.unique(labels * len(distinct) + moments)) == len(times)
            if apart and len(names) == np.bincount(moments).max():
                return [index]
    return []


def _unused(column: Column, index: int, table: Table, clock: Column | None) -> str:
    """Why a column is no variable of the state, or nothing if it is one."""
    if column.kind != "numbers":
        return "it is empty" if column.kind == "empty" else f"it holds {column.kind}"
    if column.is_index:
        return "it is the index"
    unnamed_first = index == 0 and any(other.name for other in table.columns)
    named = (column.name or unnamed_first) and _COUNTER.fullmatch(bare(column.name))
    # A population called n also rises in whole numbers, but not in even steps.
    if named and _counts(column) and (len(column.name) != 1 or _step(column)):
        return "it numbers the rows"
    if clock and time_rank(column.name) and _mostly_one_way(column) and _step(column):
        return "it is another measure of the time"
    if clock and time_rank(column.name) > 2:
        return "it is another measure of the time"
    return ""


def _grouped(rows: NDArray[Any], labels: NDArray[Any]) -> list[NDArray[Any]]:
    """The rows of each label, in the order in which the labels first come."""
    _, firsts, owners = np.unique(labels[rows], return_index=True, return_inverse=True)
    order = np.argsort(firsts[owners], kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(owners[order])) + 1)


def _between_restarts(rows: NDArray[Any], times: NDArray[Any]) -> list[NDArray[Any]]:
    """Rows whose times repeat are several runs, if each of them rises for a while."""
    if len(np.unique(times)) == len(times):
        return [rows]
    runs = np.split(rows, np.flatnonzero(times[1:] < times[:-1]) + 1)
    return runs if min(map(len, runs)) > 2 else [rows]
