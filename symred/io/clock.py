"""Times and their units."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.errors import UserError
from symred.io.variable import UNIT_IN_NAME, Coordinate

DAY = 86_400.0
SECONDS = {
    **{"fs": 1e-15, "ps": 1e-12, "ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0},
    **{"h": 3600.0, "d": DAY, "week": 7 * DAY, "month": 30.436875 * DAY, "year": 365.2425 * DAY},
}
"""The length of each unit of time."""
_SPELLINGS = {
    "ns": "nanosecond",
    "µs": "us μs usec microsecond",
    "ms": "msec milli millisecond",
    "s": "sec second",
    "min": "minute",
    "h": "hr hour",
    "d": "day",
    "year": "yr",
}
_UNITS = {word: unit for unit in SECONDS for word in (unit, *_SPELLINGS.get(unit, "").split())}
CALENDAR_DAYS = {"month": (28, 31), "year": (365, 366)}
"""Steps of these units differ in length, and count as even all the same."""

_TIME_NAMES = (
    r"(?i:(\w+[ _])?(time|date)|(t|time|elapsed)[ _].*|elapsed|ts|zeit|temps|tiempo|tempo|datum)",
    r"t|tt|tspan|tout",
    r"(?i:times?|(sim|date)[ _]?time|time[ _]?stamp|date)",
)
"""From the least sure to the surest. A capital T is as often a temperature."""


def time_rank(name: str) -> int:
    """How surely a name is that of the time: 0 not at all, 1 perhaps, 2 likely and 3 surely."""
    last = re.split(r"[./](?=[^\W\d])", UNIT_IN_NAME.sub("", name))[-1].strip()
    ranks = [rank for rank, names in enumerate(_TIME_NAMES, 1) if re.fullmatch(names, last)]
    return max(ranks, default=int(last == "T" or (len(last) > 1 and bool(time_unit(last)))))


def time_unit(text: str) -> str:
    """The unit in a text such as "Hours" or "days since 2000-01-01"; "" if it names none."""
    word = text.lower().partition(" since ")[0].strip(" []()")
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s"), "") if len(word) > 2 else "")


def is_dated(times: Coordinate) -> bool:
    """Whether these are dates or durations, whose unit is free to choose, and not numbers."""
    return times.values.dtype.kind in "mMO"


def elapsed(times: Coordinate) -> tuple[NDArray[Any], str]:
    """Times as numbers, and their unit. Dates count from the first, by default in seconds."""
    values, unit = times.values, time_unit(times.unit)
    if is_dated(times):
        try:
            seconds = np.array(values - values[0], "m8[us]" if values.dtype == object else None)
            values = seconds / np.timedelta64(1, "s") / SECONDS[unit := unit or "s"]
        except TypeError:
            raise UserError(f"The times must be numbers or dates, not {values[0]!r}.") from None
    elif values.dtype.kind not in "iuf":
        raise UserError(f"The times must be numbers or dates, not {values[0]!r}.")
    if unit and len(values) > 2:
        days = np.diff(values) * SECONDS[unit] / DAY
        for name, (least, most) in CALENDAR_DAYS.items():
            if least <= days.min() < days.max() - 0.25 and days.max() <= most:
                return np.arange(len(values), dtype=float), name
    return values, unit


def joined(times: Sequence[Coordinate]) -> Coordinate:
    """The times of separate snapshots, each of which may count from its own date."""
    if len({time.unit for time in times}) == 1 or all(map(is_dated, times)):
        return Coordinate(np.concatenate([np.ravel(t.values) for t in times]), times[0].unit)
    import pandas as pd

    def date(time: Coordinate) -> Any:
        if not (unit := time_unit(time.unit)):
            raise UserError(f"The snapshots' times are in '{times[0].unit}' and '{time.unit}'.")
        origin = pd.to_datetime(time.unit.partition(" since ")[2] or 0, utc=True)
        return (origin + pd.Timedelta(seconds=time.values.item() * SECONDS[unit])).to_datetime64()

    return Coordinate(np.array([date(time) for time in times]), times[0].unit)


def times_since_start(given: Any, unit: str) -> NDArray[Any]:
    """The times that a forecast is asked for, as numbers in the model's `unit`."""
    times = np.atleast_1d(given)
    if times.dtype.kind == "m" and unit:
        times = times / np.timedelta64(1, "s") / SECONDS[unit]
    if times.dtype.kind not in "iuf" or times.ndim > 1 or not times.size:
        raise UserError("`times` must be a list of numbers: the times since the start.")
    if not (np.isfinite(times) & (times >= 0)).all():
        raise UserError("`times` count from the start, so they must be finite and not negative.")
    return np.asarray(times, float)
