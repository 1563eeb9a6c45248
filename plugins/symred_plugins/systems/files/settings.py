"""Where a user's snapshots are, and how they are laid out."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

import symred
from symred.data.layout import DELAY_AXIS

Name = str | NonNegativeInt
TIME, TRAJECTORY, ORDER = "time", "trajectory", "order"


class FileSettings(symred.Settings):
    path: str | list[str]
    """A file, a glob or a list of them, relative to the config. Numbers in names sort by value."""
    variable: Name | list[Name] | None = None
    """The array, or a list of them for several fields. In a table: columns by name or index, by
    default all but time. Each cell of a MATLAB cell array is read like a file."""
    axes: list[str] | None = None
    """The array's axes in order, if the file does not name them. "time", "trajectory", "field" and
    "order" (value, then rate) are known names. Without "time", each file is one snapshot."""
    time: Name | None = None
    """The variable or column that holds the times, which must be evenly spaced."""
    dt: PositiveFloat | None = None
    """The time between snapshots, instead of `time`."""
    periodic: dict[str, PositiveFloat] = {}
    """The length of each periodic axis. A repeated end point is noticed."""
    fields: list[str] | None = None
    """Names for the entries of the field axis."""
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
    stride: PositiveInt = 1
    """Use every so-manieth snapshot."""
    held_out: float = Field(default=0.2, ge=0, le=0.9)
    """The share kept for scoring: the last whole trajectories, or else a later block."""

    @model_validator(mode="after")
    def _is_clear(self) -> Self:
        axes = self.axes or []
        if "?" in axes:
            raise symred.UserError(
                'Replace each "?" in `axes` by "time" or by the name of that axis.'
            )
        if len(set(axes)) < len(axes):
            raise symred.UserError(f"`axes` names an axis twice: {axes}.")
        if self.time is not None and self.dt:
            raise symred.UserError("Give `time` or `dt`, not both.")
        if ORDER in axes and self.order != 2:
            raise symred.UserError('An axis named "order" holds value and rate, so set order = 2.')
        if self.delays > 1 and (self.order == 2 or DELAY_AXIS in axes):
            raise symred.UserError('`delays` goes with neither order = 2 nor an axis "delay".')
        if self.lag and self.delays == 1:
            raise symred.UserError("`lag` is the time between delays, so set `delays` too.")
        if [] in (self.path, self.variable, self.derivative):
            raise symred.UserError("`path`, `variable` and `derivative` cannot be empty lists.")
        return self
