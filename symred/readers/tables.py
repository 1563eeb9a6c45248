"""Text tables as people save them: any usual separator, decimal commas, titles and comments."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from symred.errors import UserError
from symred.readers.variable import TABLE, Variable

MOST_BYTES = 1_000_000_000
SAMPLE_LINES = 200
COMMENTS = ("#", "%", "//", "!")
_NUMBER_SPELLINGS = str.maketrans({"−": "-", "D": "e", "d": "e", "_": "?"})


@dataclass(frozen=True)
class _Dialect:
    separator: str | None
    """None is any white space."""
    decimal: str

    def cells(self, line: str) -> list[str]:
        if self.separator is None:
            return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
        cells = [
            c.strip()
            for c in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        ]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def number(self, cell: str) -> float | None:
        if ",."[self.decimal == ","] in cell:
            return None
        try:
            return float(cell.translate(_NUMBER_SPELLINGS).replace(",", "."))
        except ValueError:
            return None

    def is_data(self, cells: list[str]) -> bool:
        return any(cells) and all(self.number(cell) is not None for cell in cells if cell)


_DIALECTS = [
    _Dialect(separator, decimal) for decimal in ".," for separator in (",", ";", "\t", "|", None)
]


def read_table(path: Path) -> dict[str, Variable]:
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is a text table of over 1 GB. Save it as .npy, HDF5 or NetCDF.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise UserError(f"{path} is binary or UTF-16, not UTF-8 text. Save it as CSV (UTF-8).")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"\u00a0')]
    body = [(n, line) for n, line in lines if not line.lstrip(' \t"').startswith(COMMENTS)]
    dialect, width = _dialect(path, [line for _, line in body[-SAMPLE_LINES:]])
    rows = [(n, dialect.cells(line)) for n, line in body]

    first = next(i for i, (_, cells) in enumerate(rows) if _starts_data(dialect, cells, width))
    # A spreadsheet's table may begin some columns in.
    margin = min(next((i for i, cell in enumerate(cells) if cell), 0) for _, cells in rows[first:])
    values = np.array(
        [_numbers(path, n, dialect, cells, margin, width) for n, cells in rows[first:]]
    )
    above = [line for n, line in lines if n < rows[first][0]]
    header = _header(dialect, above, margin, width)
    if header and not header[0] and (values[:, 0] == np.arange(len(values))).all():
        values, header = values[:, 1:], header[1:]  # The row numbers that pandas writes.
    return {TABLE: Variable([values], columns=tuple(header))}


def _dialect(path: Path, lines: list[str]) -> tuple[_Dialect, int]:
    """The way of reading in which most lines are rows of numbers of one width; and that width."""
    readings = []
    for dialect in _DIALECTS:
        widths = Counter(
            len(cells) for cells in map(dialect.cells, lines) if dialect.is_data(cells)
        )
        readings += [(count, dialect, width) for width, count in widths.most_common(1)]
    if not readings:
        shown = f" Its last line is: {lines[-1].strip():.80}" if lines else ""
        raise UserError(f"{path} has no row that holds only numbers.{shown}")
    _, dialect, width = max(readings, key=lambda reading: reading[0])
    return dialect, width


def _starts_data(dialect: _Dialect, cells: list[str], width: int) -> bool:
    """A row that begins with a number and holds several is data, even if it is damaged."""
    numbers = [dialect.number(cell) is not None for cell in cells if cell]
    return (
        bool(numbers)
        and numbers[0]
        and 2 * sum(numbers) >= len(numbers)
        and (len(numbers) > 1 or len(cells) == width)
    )


def _numbers(
    path: Path, line: int, dialect: _Dialect, cells: list[str], margin: int, width: int
) -> list[float]:
    numbers = [dialect.number(cell) for cell in cells[margin:]]
    if None in numbers:
        column = numbers.index(None)
        cell = cells[margin + column]
        fault = f"'{cell:.40}' is not a plain number" if cell else "the cell is empty"
        raise UserError(f"{path}, line {line}, column {column}: {fault}. Mend or delete that line.")
    if len(cells) != width:
        raise UserError(
            f"{path}, line {line}: {len(numbers)} values, where other rows have {width - margin}."
        )
    return [number for number in numbers if number is not None]


def _header(dialect: _Dialect, above: list[str], margin: int, width: int) -> list[str]:
    """The last full row above the data, or the one before it if that holds units."""
    for commented in (False, True):
        lines = [line for line in above if line.lstrip().startswith(COMMENTS) == commented]
        rows = [
            dialect.cells(line.lstrip("".join(COMMENTS) + " ") if commented else line)
            for line in lines
        ]
        full = [
            cells[margin:] for cells in rows if len(cells) == width and all(cells[margin + 1 :])
        ]
        named = [
            cells for cells in full if not all(re.fullmatch(r"[\[(].*[\])]|-|", c) for c in cells)
        ]
        if named:
            return named[-1]
    return []
