"""Tables from files and from pandas: which rows are data, and what the columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from symred.errors import UserError
from symred.io.cells import Row
from symred.io.clock import time_rank, time_unit
from symred.io.columns import MISSING, Column, decimal_marks, is_value, read_column
from symred.io.description import TableFormat

SAMPLE = 200
FEWEST_COMPARED, DROPPED_ZEROS = 50, 2
"""So many cells show how a column is printed. If they differ in length, the last may well lack
two more digits than any of them."""
_UNIT = (
    r"(?:[fpnuµμmcdhkMG]?(?:m|s|g|A|K|V|W|J|N|Pa|Hz|T|C|F|L|l|M|Ω|eV|Wh|bar|mol|rad|Nm|ohm|Ohm)"
    r"|°[CF]?|deg(?:rees?)? ?[CF]?|%|rpm|pp[mb]|psi|atm|dB|in|ft|px|counts?|a\.u\.|1|min|h|sec)"
    r"(?:\^?-?\d|[²³])?"
)
_UNITS = re.compile(rf"|-|[\[(].*[\])]|{_UNIT}(?:[/*·. ]{_UNIT})*")


@dataclass(frozen=True)
class Table:
    """Columns of one length."""

    columns: list[Column]
    notes: tuple[str, ...] = ()
    """What was done to the rows, in sentences."""


def table_of_rows(path: Path, rows: list[Row], form: TableFormat) -> Table:
    """The table in a file's rows, without the titles above it and the remarks below."""
    below = 0 if isinstance(form.header, bool) else form.header or 0
    body = [row for row in rows if not row.commented and row.line > below]
    data = _data_rows(path, body, form)
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in data)
    width = Counter(len(row.cells) for row in data).most_common(1)[0][0]
    header, units = _header([row for row in rows if row.line < data[0].line], margin, width, form)
    notes = []
    if passed := [row.line for row in body if row.line > data[-1].line]:
        notes.append(f"The remarks from line {passed[0]} on are not read.")
    if header:  # Files that were joined repeat their header.
        data = [row for row in data if row.cells not in (header.cells, units and units.cells)]
    names = _names(path, header, data, width) if header else []
    width = max(width, len(names))
    for row in data:
        if len(row.cells) > width:
            found, usual = len(row.cells) - margin, width - margin
            raise UserError(
                f"{path}, line {row.line}: {found} values, where other rows have {usual}."
            )

    sample = data[:: 1 + len(data) // SAMPLE]
    marks = {form.decimal} if form.decimal else decimal_marks(c for r in sample for c in r.cells)
    cells = list(zip_longest(*(row.cells for row in data), fillvalue=""))
    titles = list(zip_longest(names, units.cells if units else (), fillvalue=""))

    def column(index: int) -> Column:
        name, unit = titles[index] if index < len(titles) else ("", "")
        label = f"column {index - margin}" + (f" ('{name}')" if name else "")
        read = read_column(
            cells[index], lambda row: f"{path}, line {data[row].line}, {label}", marks, form.dates
        )
        # In a row that is cut short, nobody can tell which value is missing or what else is.
        if short := [row.line for row in data if row.width <= index][:1] if read.gap else []:
            read = replace(read, fault=f"{path}, line {short[0]}, {label}: the cell is empty.")
        if data[-1].unfinished and index == data[-1].width - 1 and _ends_cut(cells[index]):
            cause = (
                f"the file seems cut off in '{cells[index][-1]}'. If it is whole, end that line."
            )
            read = replace(read, fault=f"{path}, line {data[-1].line}, {label}: {cause}")
        return read.titled(name, unit)

    return Table([column(index) for index in range(margin, len(cells))], tuple(notes))


def table_of_frame(frame: Any, form: TableFormat) -> Table:
    """The columns of a DataFrame or a Series, after its index unless that only numbers the rows."""
    import pandas as pd

    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    numbered = list(frame.columns) == list(range(frame.shape[1]))
    named = [("" if numbered else str(name), values) for name, values in frame.items()]
    index = [
        (str(level.name or ""), pd.Series(level))
        for level in map(frame.index.get_level_values, range(frame.index.nlevels))
        if level.name is not None or level.dtype.kind not in "iu"
    ]

    def column(name: str, values: Any) -> Column:
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        if values.dtype.kind in "mM":
            dates = pd.to_datetime(values, utc=True) if values.dtype.kind == "M" else None
            times = values if dates is None else dates.dt.tz_localize(None)
            return Column(name, "clock times" if dates is None else "dates", times.to_numpy())
        if values.dtype.kind in "iufc":
            exact = values.dtype if isinstance(values.dtype, np.dtype) else float
            return Column(name, "numbers", values.to_numpy(exact)).titled(name)
        cells = ["" if pd.isna(value) else str(value).strip() for value in values]
        marks = {form.decimal} if form.decimal else decimal_marks(cells[:SAMPLE])
        read = read_column(cells, lambda row: f"Row {row} of column '{name}'", marks, form.dates)
        return read.titled(name)

    # The index is no part of the state, whatever else it is.
    labels = [replace(column(*pair), is_index=True) for pair in index]
    return Table([*labels, *(column(*pair) for pair in named)])


def _data_rows(path: Path, body: list[Row], form: TableFormat) -> list[Row]:
    tail = body[-SAMPLE:]
    counts = Counter(i for row in tail for i, cell in enumerate(row.cells) if is_value(cell))
    if not counts:
        shown = f" Its last row is: {' '.join(body[-1].cells):.80}" if body else ""
        raise UserError(f"{path} has no row of numbers.{shown}")
    valued = [i for i, count in counts.items() if 2 * count > max(counts.values())]

    def share(row: Row) -> float:
        if any(time_rank(cell) > 1 for cell in row.cells[: max(valued) + 1]):
            return 0  # A header may go on with numbers, such as positions.
        return sum(is_value(row.cells[i]) for i in valued if i < len(row.cells)) / len(valued)

    first = next((i for i, row in enumerate(body) if share(row) == 1), None)
    if first is None:
        raise UserError(f"{path} has no whole row of numbers below its header.")
    # A damaged or gappy row is data all the same.
    while first and (share(body[first - 1]) >= 0.5 or _is_gappy(body[first - 1], body[first])):
        first -= 1
    last = next(i for i in reversed(range(len(body))) if share(body[i]))
    data = body[first : last + 1]
    numbered = form.header is True or (form.header is None and _numbers_the_columns(data))
    return data[1:] if numbered and not first and len(data) > 1 else data


def _ends_cut(cells: Sequence[str]) -> bool:
    """Whether the last is shorter than numbers that are printed as the others are would be."""
    *others, last = (len(cell.lstrip("+-")) for cell in cells[-SAMPLE:])
    if len(others) < FEWEST_COMPARED:
        return False
    return min(others) - last >= (1 if min(others) == max(others) else DROPPED_ZEROS + 1)


def _is_gappy(row: Row, following: Row) -> bool:
    """Whether it is as wide as the next, and holds only values and marks of missing ones."""
    plain = all(is_value(cell) or cell.lower() in MISSING for cell in row.cells)
    return plain and row.width == following.width and any(map(is_value, row.cells))


def _numbers_the_columns(data: list[Row]) -> bool:
    """Whether the first row is 0, 1, 2 and so on, and the next ones do not go on from there."""
    first = [cell for cell in data[0].cells if cell]
    if len(data) < 5 or first != list(map(str, range(len(first)))):
        return False
    try:
        values = np.array([row.cells[-len(first) :] for row in data[:SAMPLE]], dtype=float)
    except ValueError:
        return True
    bends = abs(np.diff(values, 2, axis=0))
    smooth = bends[1:].mean(0) < abs(np.diff(values[1:], axis=0)).mean(0)
    goes_on = smooth.any() and (bends[0] <= 3 * bends[1:].max(0) + 1e-9).all()
    return not (goes_on or (values == values.round()).all())


def _header(
    above: list[Row], margin: int, width: int, form: TableFormat
) -> tuple[Row | None, Row | None]:
    """The rows of names and of units: the last above the data that fit it."""
    if form.header is False:
        return None, None
    if not isinstance(form.header, bool) and form.header:
        rows = [row for row in above if row.line >= form.header][:2]
        if not rows or rows[0].line != form.header:
            raise UserError(f"system.table.header names line {form.header}, which is empty.")
        return rows[0], rows[1] if len(rows) > 1 and form.units is not False else None
    for commented in (False, True):
        rows = [row for row in above if row.commented == commented]
        # A comment must fit exactly, or it is only a remark. R writes no name for its row names.
        widths = [width] if commented else range(max(width - 1, 1), 4 * width + 8)
        for names, after in reversed(list(zip_longest(rows, rows[1:]))):
            before = rows[: rows.index(names)][-1:]
            if any(_holds_units(names, row, widths, form) for row in before):
                continue
            if len(names.cells) in widths and all(names.cells[margin + 1 : width - 1]):
                return names, after if after and _holds_units(after, names, widths, form) else None
    return None, None


def _holds_units(row: Row, names: Row, widths: Sequence[int], form: TableFormat) -> bool:
    if len(names.cells) not in widths or len(row.cells) > len(names.cells):
        return False
    if form.units is not None:
        return form.units and not any(map(time_rank, row.cells)) and len(names.cells) > 1
    pairs = zip(names.cells, row.cells, strict=False)
    return any(time_rank(name) and time_unit(cell) for name, cell in pairs) or (
        all(map(_UNITS.fullmatch, row.cells))
        and (
            len(row.cells) == len(names.cells) > 1
            or not row.cells[0].isalpha()
            or len(row.cells) < len(names.cells)
        )
    )


def _names(path: Path, header: Row, data: list[Row], width: int) -> list[str]:
    names = header.cells
    filled = [name for name in names if name]
    if filled == list(map(str, range(len(filled)))):  # As pandas heads columns without names.
        return ["" if name else "index" for name in names]
    if len(names) != width - 1:
        return names
    firsts = [row.cells[0] for row in data]
    if len(set(firsts)) == len(firsts) and not any(re.fullmatch(r"-?\d*[.,].*", c) for c in firsts):
        return ["", *names]
    raise UserError(
        f"{path}, line {header.line}: {len(names)} names for {width} columns. Name each column, "
        "or set system.table.header = false."
    )
