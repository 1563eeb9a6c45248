"""From the cells of a column to numbers, dates or words."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from symred.io.clock import DAY, elapsed, time_unit
from symred.io.grids import is_evenly_spaced
from symred.io.variable import UNIT_IN_NAME, Coordinate

MISSING = frozenset(["", "-", "--", "?", "na", "n/a", "#n/a", "nan", "-nan", "nat", "null", "none"])
SAMPLE = 200

_GROUPING = " '’\u00a0\u2009\u202f"
"""What may stand between thousands: apostrophes, and spaces of several widths."""
LEAST_FILLED = 0.1
"""A column with a smaller share of numbers holds remarks, and no series with gaps."""
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+|\d+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eEdD][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_UNIT_AFTER = re.compile(r"(?<=\d)(?![eEdD][+-]?\d)\s*([%‰°]\w*|[^\W\d_][\w/^²³·*-]*)$")
_CLOCK = re.compile(r"\d+:\d\d(:\d\d)?([.,]\d+)?( ?[AP]M)?", re.IGNORECASE)
_DATE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}-\d\d|\d{1,2}[-/ ][A-Za-z]{3,9}[-/ ]\d{2,4}"
    r"|[A-Za-z]{3,9}[- ](\d\d?,? )?\d{4})([T ,]+\d\d?:[\d:.,]+( ?[AP]M)? ?(Z|UTC|[+-][\d:]+)?)?"
)
_COMPLEX = re.compile(r"\(?[-+\d.eE ]*\d ?[ij]\)?")
_STARTS_LIKE_A_NUMBER = re.compile(r"[(\[<>~$€£ ]*[-+−]?[$€£]?[.,]?\d")


@dataclass(frozen=True)
class Column:
    """One column of a table. With a `fault`, its `values` are its cells."""

    name: str
    kind: Literal["numbers", "dates", "clock times", "words", "empty"]
    values: NDArray[Any]
    unit: str = ""
    fault: str = ""
    """Why the column cannot be used, which matters only if it is wanted."""
    gap: str = ""
    """The first of its missing values, which are NaN, in a sentence."""
    reading: str = ""
    """How its cells were read, if not as plain numbers."""
    is_index: bool = False
    """Whether it is the index of a DataFrame."""

    def titled(self, name: str, unit: str = "") -> Column:
        """With a name, and the unit from a row of units, from the name or from the cells."""
        found = UNIT_IN_NAME.search(name)
        in_name = found and (found["bracketed"] or found["divided"])
        by_name = self.kind == "numbers" and len(name) > 1 and time_unit(name.split("_")[-1])
        unit = unit.strip("[]() ").strip("-") or in_name or self.unit or by_name or ""
        return replace(self, name=name, unit=unit)


class _Unreadable(Exception):
    """Holds the row at fault and the reason."""


def is_value(cell: str) -> bool:
    """Whether a cell is a number of any spelling, a date or a clock time."""
    plain = _UNIT_AFTER.sub("", cell).replace("−", "-")
    if " " not in plain and any(pattern.fullmatch(plain) for pattern in _NUMBER.values()):
        return True
    return any(pattern.fullmatch(cell) for pattern in (_DATE, _CLOCK, _COMPLEX))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some of these cells must have as their decimal one: 1,049 could be either."""
    marks: set[str] = set()
    for cell in cells:
        plain = _UNIT_AFTER.sub("", cell).replace("−", "-")
        fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(plain)]
        marks.update(fitting if len(fitting) == 1 else ())
    return marks


def read_column(
    cells: Sequence[str], place: Callable[[int], str], marks: AbstractSet[str], dates: str | None
) -> Column:
    """`place(row)` names a cell in messages, and `marks` are the table's `decimal_marks`."""
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    if not filled:
        return Column("", "empty", np.full(len(cells), np.nan))
    sample = filled[:: 1 + len(filled) // SAMPLE]

    def mostly(test: Callable[[str], Any]) -> bool:
        return 2 * sum(bool(test(cell)) for cell in sample) > len(sample)

    kind: Any = "dates" if mostly(_DATE.fullmatch) else "numbers"
    kind = "clock times" if mostly(_CLOCK.fullmatch) else kind
    if kind == "numbers" and not any(map(_STARTS_LIKE_A_NUMBER.match, filled)):
        return Column("", "words", np.array(cells))
    if len(filled) < len(cells):
        return _with_gaps(cells, place, kind, marks, dates)
    try:
        if kind == "numbers":
            return _complex(cells) if mostly(_COMPLEX.fullmatch) else _numbers(cells, marks)
        return _dates(cells, dates) if kind == "dates" else _clock_times(cells, dates)
    except _Unreadable as error:
        row, reason = error.args
        return Column("", kind, np.array(cells), fault=f"{place(row)}: {reason}.")


def _with_gaps(
    cells: Sequence[str],
    place: Callable[[int], str],
    kind: Any,
    marks: AbstractSet[str],
    dates: str | None,
) -> Column:
    missing = np.array([cell.lower() in MISSING for cell in cells])
    first, rows = int(missing.argmax()), np.flatnonzero(~missing)
    found = f"'{cells[first]}' is missing" if cells[first] else "the cell is empty"
    gap = f"{place(first)}: {found}."
    if kind != "numbers" or len(rows) < max(2, LEAST_FILLED * len(cells)):
        return Column("", kind, np.array(cells), fault=gap)
    known = read_column([cells[int(row)] for row in rows], lambda i: place(rows[i]), marks, dates)
    if known.fault:
        return replace(known, values=np.array(cells))
    values = np.full(len(cells), np.nan, known.values.dtype)
    values[rows] = known.values
    return replace(known, values=values, gap=gap)


def _numbers(cells: Sequence[str], table_marks: AbstractSet[str]) -> Column:
    if "," not in table_marks and not any("_" in cell for cell in cells):
        with suppress(ValueError):
            return Column("", "numbers", np.array(cells, dtype=object).astype(float))
    unit = found[1] if (found := _UNIT_AFTER.search(cells[0])) else ""
    plain = [cell.removesuffix(unit).rstrip().replace("−", "-") for cell in cells]
    marks = table_marks if len(table_marks) == 1 else decimal_marks(plain)
    commas = [row for row, cell in enumerate(plain) if "," in cell and _NUMBER[","].fullmatch(cell)]
    if commas and not marks:
        raise _Unreadable(
            commas[0],
            f"the comma in '{cells[commas[0]]}' may be a decimal mark or group thousands. Say "
            'which mark is decimal, with system.table.decimal = "." or ","',
        )
    mark, other = ",." if marks == {","} else ".,"
    for row, cell in enumerate(plain):
        if not (_NUMBER[mark].fullmatch(cell) and cells[row].endswith(unit)):
            raise _Unreadable(row, f"'{cells[row]:.40}' is not a plain number")
    spelling = str.maketrans(f"{mark}dD", ".ee", other + _GROUPING)
    readings = {
        "a decimal comma": mark == "," and any("," in cell for cell in plain),
        f"'{other}' between thousands": any(other in cell for cell in plain),
        f"'{unit}' as their unit": bool(unit),
    }
    values = np.array([float(cell.translate(spelling)) for cell in plain])
    reading = " and ".join(text for text, applies in readings.items() if applies)
    return Column("", "numbers", values, unit, reading=reading and f"numbers with {reading}")


def _complex(cells: Sequence[str]) -> Column:
    values = np.empty(len(cells), complex)
    for row, cell in enumerate(cells):
        try:
            values[row] = complex(cell.replace(" ", "").replace("i", "j").replace("+-", "-"))
        except ValueError:
            raise _Unreadable(row, f"'{cell:.40}' is not a complex number") from None
    return Column("", "numbers", values, reading="complex numbers")


def _dates(cells: Sequence[str], form: str | None) -> Column:
    """Where day and month could be swapped, the reading with even steps is the right one."""
    import pandas as pd

    texts = pd.Series(cells).str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    tried: dict[str, dict[str, Any]]
    if form:
        tried = {form: {"format": form}}
    elif re.match(r"\d{4}", cells[0]):
        tried = {"year first": {"format": "ISO8601" if cells[0][4] == "-" else "mixed"}}
    elif re.match(r"\d+\.", cells[0]):  # Only those who put the day first write dates with points.
        tried = {"day first": {"format": "mixed", "dayfirst": True}}
    else:
        orders = {"day first": True, "month first": False}
        tried = {name: {"format": "mixed", "dayfirst": first} for name, first in orders.items()}
    with warnings.catch_warnings(action="ignore"):
        readings = {
            name: pd.to_datetime(texts, errors="coerce", utc=True, **options).dt.tz_localize(None)
            for name, options in tried.items()
        }
    steps = [dates.diff() for dates in readings.values()]
    if not steps[0].equals(steps[-1]):
        # pandas falls back on the other order where one is impossible, which rules that one out.
        leading = pd.to_numeric(texts.str.extract(r"^(\d+)")[0])
        parts = {"day first": readings["day first"].dt.day}
        parts["month first"] = readings["month first"].dt.month
        readings = {n: dates for n, dates in readings.items() if (parts[n] == leading).all()}
        if len(readings) > 1:
            readings = {n: dates for n, dates in readings.items() if _has_even_steps(dates)}
        if len(readings) != 1:
            raise _Unreadable(
                0,
                f"in dates like '{cells[0]}', either the day or the month may come first. Give "
                'their format, as in system.table.dates = "%d/%m/%Y"',
            )
    name, dates = next(iter(readings.items()))
    if dates.isna().any():
        raise _Unreadable(row := int(dates.isna().argmax()), f"'{cells[row]:.40}' is not a date")
    return Column("", "dates", dates.to_numpy(), reading=f"dates ({name})")


def _has_even_steps(dates: Any) -> bool:
    return is_evenly_spaced(elapsed(Coordinate(np.unique(dates.to_numpy())))[0])


def _clock_times(cells: Sequence[str], form: str | None) -> Column:
    """Two parts are hours and minutes, unless the second has a fraction, as seconds do."""
    seconds = np.empty(len(cells))
    in_minutes = (form or "").startswith("%M") or any(
        cell.count(":") == 1 and re.search("[.,]", cell) for cell in cells
    )
    for row, cell in enumerate(cells):
        if not _CLOCK.fullmatch(cell):
            raise _Unreadable(row, f"'{cell:.40}' is not a clock time")
        parts = [float(part) for part in cell.upper().rstrip(" APM").replace(",", ".").split(":")]
        hours, minutes, rest = (
            ([0, *parts] if in_minutes else [*parts, 0])[-3:] if len(parts) < 3 else parts
        )
        if cell[-1] in "Mm":
            hours = hours % 12 + 12 * (cell[-2] in "Pp")
        seconds[row] = 3600 * hours + 60 * minutes + rest
    durations = (1e9 * seconds).round().astype("m8[ns]")
    reading = "clock times" + (" (minutes and seconds)" if in_minutes else "")
    return Column("", "clock times", durations, reading=reading)


def past_midnight(clock_times: NDArray[Any]) -> NDArray[Any]:
    """Clock times without dates, counted on where they pass from one day to the next."""
    seconds = clock_times / np.timedelta64(1, "s")
    days = np.round((np.unwrap(seconds, period=DAY) - seconds) / DAY).astype("m8[D]")
    return np.asarray(clock_times + days)
