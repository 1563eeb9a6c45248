"""What a user can say about data, where its own labels do not."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from symred.data.controls import Between
from symred.errors import UserError, unknown
from symred.io.clock import SECONDS, time_unit
from symred.settings import Settings

Name = str | NonNegativeInt
TIME, TRAJECTORY, ORDER = "time", "trajectory", "order"
GIVEN = "the argument"
"""Stands for the variable of a parameter or an input that is given beside the data."""


class TableFormat(Settings):
    """How a text table or a workbook is written. Whatever is left out is found from the file."""

    header: PositiveInt | bool | None = None
    """The line that holds the columns' names, counted from 1; false if none does."""
    units: bool | None = None
    """Whether the row below the names holds units."""
    separator: Literal["\t", ";", "|", ",", " "] | None = None
    """What stands between cells. A space means any run of spaces and tabs."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other one then groups thousands."""
    dates: str | None = None
    """The format of dates or clock times, such as "%d/%m/%Y" or "%M:%S"."""
    encoding: str | None = None
    """The text's encoding, such as "cp1251", if it is not UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """The sheet of a workbook, if several hold numbers."""


class Description(Settings):
    """How snapshots are laid out, and which of them to use."""

    variable: Name | list[Name] | None = None
    """The array, or a list of them for several fields. In a table: columns by name or index, by
    default all that hold a changing quantity. Each cell of a MATLAB cell array is read like a
    file."""
    axes: list[str] | None = None
    """The array's axes in order, if the data does not name them. "time", "trajectory", "field" and
    "order" (value, then rate) are known names. Without "time", each file is one snapshot."""
    time: Name | list[Name] | bool | None = None
    """The variable or column that holds the times, or a column of
    dates and one of clock times. False ignores the data's own times."""
    dt: PositiveFloat | None = None
    """The time between snapshots. If the data has even times, it must agree with them. If they are
    uneven, it is the model's step."""
    time_unit: str | None = None
    """The unit of the model's time, such as "ms" or "days". By default it is that of the first
    file, and seconds for dates."""
    trajectory: Name | list[Name] | bool | None = None
    """In a table, the columns that say which trajectory a row belongs to; false if none does."""
    periodic: dict[str, PositiveFloat] = {}
    """The length of each periodic axis. A repeated end point is noticed."""
    coordinates: dict[str, str | list[float]] = {}
    """For an axis, its positions or the variable that holds them. By default they are the data's
    own, or else the variable of the axis's name."""
    points: dict[str, str] | str | bool | None = None
    """For points on no grid: the variable that holds each coordinate, as in `{ x = "xs", y = "ys"
    }`, or one of shape (point, coordinate). By default they are a mesh's own, or the coordinates x,
    y and z along one axis; false ignores those."""
    weights: str | bool | None = None
    """The variable that holds each point's quadrature weight. By default the weights follow from
    the coordinates; false makes them equal."""
    fields: list[str] | None = None
    """Names for the entries of the field axis."""
    units: str | list[str] | None = None
    """The unit of each field, or one for all. Fields in one unit keep their relative sizes."""
    parameters: str | list[str] | dict[str, str | float | list[float]] = []
    """Constants that differ between trajectories: the variables or columns that hold them; or for
    each name, such a variable or one number for each trajectory."""
    inputs: str | list[str] | dict[str, Name] = []
    """Forcings that vary in time: the variables or columns that hold them; or for each name, such a
    variable."""
    between_samples: Between | dict[str, Between] | None = None
    """What the inputs do from one sample to the next, for all or by name: "held", "linear" or
    "smooth". By default it is settled from the data."""
    derivative: Name | list[Name] | None = None
    """The time derivative of `variable`, laid out like it."""
    order: int | None = Field(default=None, ge=1, le=2)
    """At 2 a state is a value and its rate: along the axis "order", from `derivative`, or else
    estimated. By default 1, unless the data is one variable that oscillates."""
    delays: int = Field(default=1, ge=1, le=256)
    """For data that shows only a part of the state: a state is this many snapshots, the present
    first, along a leading axis."""
    lag: PositiveFloat | None = None
    """The time between those; by default, it follows the data's autocorrelation."""
    past: int | None = Field(default=None, ge=0, le=32)
    """For one output with inputs: a state holds the present and so many earlier samples of each. By
    default, validation chooses between such states and those of `order` 1 and 2; at 0, between
    those two."""
    stride: PositiveInt = 1
    """Use every so-manieth snapshot."""
    held_out: float = Field(default=0.2, ge=0, le=0.9)
    """The share kept for scoring: the last whole trajectories, or else a later block. Of four
    or more values of the parameters, it is whole values from inside their range."""
    observables: dict[str, str] = {}
    """Quantities for the scores and the report, each a formula such as "(u^2 + v^2)/2" that is
    averaged over the points. It may use the fields, coordinates, and derivatives like u_x."""
    table: TableFormat = TableFormat()
    """How a text table or a workbook is written."""

    @property
    def point_variables(self) -> list[str]:
        """The variables that `points` names."""
        if isinstance(self.points, dict):
            return list(self.points.values())
        return [self.points] if isinstance(self.points, str) else []

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names of the parameters."""
        return tuple(by_name(self.parameters))

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of the inputs."""
        return tuple(by_name(self.inputs))

    @property
    def control_values(self) -> dict[str, float | list[float]]:
        """The parameters that are given as numbers."""
        return {n: v for n, v in by_name(self.parameters).items() if not isinstance(v, str)}

    @property
    def control_variables(self) -> dict[str, Name]:
        """The parameters and inputs that the data holds, each with its variable or column."""
        every = by_name(self.parameters) | by_name(self.inputs)
        return {n: v for n, v in every.items() if n not in self.control_values and v != GIVEN}

    @property
    def between(self) -> dict[str, Between]:
        """`between_samples` by name."""
        if isinstance(kind := self.between_samples, str):
            return dict.fromkeys(self.input_names, kind)
        return kind or {}

    @model_validator(mode="after")
    def _controls_are_clear(self) -> Self:
        if both := set(self.parameter_names) & set(self.input_names):
            raise UserError(f"'{both.pop()}' cannot be both a parameter and an input.")
        if self.between_samples and not self.inputs:
            raise UserError("`between_samples` speaks of inputs, and there are none.")
        for name in self.between:
            if name not in self.input_names:
                raise unknown("input in `between_samples`", name, self.input_names)
        return self

    @model_validator(mode="after")
    def _is_clear(self) -> Self:
        axes = self.axes or []
        if "?" in axes:
            raise UserError('Replace each "?" in `axes` by "time" or by the name of that axis.')
        if len(set(axes)) < len(axes):
            raise UserError(f"`axes` names an axis twice: {axes}.")
        if any(value is True for value in (self.time, self.trajectory, self.points, self.weights)):
            raise UserError(
                "`time`, `trajectory`, `points` and `weights` take names or false, not true."
            )
        if self.time_unit and not time_unit(self.time_unit):
            raise unknown("unit of time", self.time_unit, SECONDS)
        if ORDER in axes and self.order != 2:
            raise UserError('An axis named "order" holds value and rate, so set order = 2.')
        if self.delays > 1 and (self.order == 2 or "delay" in axes):
            raise UserError('`delays` goes with neither order = 2 nor an axis "delay".')
        if self.past and (self.order == 2 or self.delays > 1 or self.derivative is not None):
            raise UserError("`past` goes with none of order = 2, `delays` and `derivative`.")
        if self.lag and self.delays == 1:
            raise UserError("`lag` is the time between delays, so set `delays` too.")
        if [] in (self.variable, self.derivative, self.time, self.trajectory):
            raise UserError("A list of variables or columns cannot be empty.")
        return self


def listed(names: Name | list[Name] | bool | None) -> list[Name]:
    """A setting that takes one name or several, as a list."""
    if names is None or isinstance(names, bool):
        return []
    return names if isinstance(names, list) else [names]


def by_name(controls: Any) -> dict[str, Any]:
    """Parameters or inputs as a mapping. A name alone stands for the variable of that name."""
    if isinstance(controls, str):
        return {controls: controls}
    if isinstance(controls, Mapping) or hasattr(controls, "columns"):
        return dict(controls)
    if controls is None:
        return {}
    if isinstance(controls, list | tuple) and all(isinstance(name, str) for name in controls):
        return {name: name for name in controls}
    raise UserError('Give parameters and inputs by name, as in parameters={"mu": values}.')
