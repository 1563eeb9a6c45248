"""Text tables as people save them: any usual separator, decimal commas, titles and comments."""

import csv
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from symred.errors import UserError
from symred.readers.variable import TABLE, TIME_NAME, Variable

MOST_BYTES = 1_000_000_000
SAMPLE_LINES = 200
# A spreadsheet's error values, such as #DIV/0!, are damaged cells and no comments.
_COMMENT = re.compile(r'[ \t"]*(?!#N/A|#[A-Z]+(/0)?[!?])(#|%|//|!)+ *')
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

    def numeric_share(self, cells: list[str]) -> float:
        filled = [self.number(cell) is not None for cell in cells if cell]
        return sum(filled) / max(1, len(filled))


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
    body = [(n, line) for n, line in lines if not _COMMENT.match(line)]
    dialect, width = _dialect(path, [line for _, line in body[-SAMPLE_LINES:]])
    rows = [(n, dialect.cells(line)) for n, line in body]

    starts = (i for i, (_, cells) in enumerate(rows) if _starts_data(dialect, cells, width))
    if (first := next(starts, None)) is None:
        raise UserError(f"{path} has no row of numbers below its header.")
    # A spreadsheet's table may begin some columns in.
    margin = min(next((i for i, cell in enumerate(cells) if cell), 0) for _, cells in rows[first:])
    wordy = _wordy_columns(dialect, [cells for _, cells in rows[first:]], margin, width)
    values = np.array(
        [_numbers(path, row, dialect, range(margin, width), wordy) for row in rows[first:]]
    )
    above = [line for n, line in lines if n < rows[first][0]]
    header = _header(dialect, above, margin, width)
    if header and not header[0] and (values[:, 0] == np.arange(len(values))).all():
        values, header = values[:, 1:], header[1:]  # The row numbers that pandas writes.
    return {TABLE: Variable([values], columns=tuple(header))}


def _dialect(path: Path, lines: list[str]) -> tuple[_Dialect, int]:
    """The way of reading that gives the most numbers in rows of one width; and that width."""
    readings = []
    for dialect in _DIALECTS:
        scores: defaultdict[int, float] = defaultdict(float)
        for cells in map(dialect.cells, lines):
            if (share := dialect.numeric_share(cells)) >= 0.5:
                scores[len(cells)] += share**2
        readings += [(score, dialect, width) for width, score in scores.items()]
    if not readings:
        shown = f" Its last line is: {lines[-1].strip():.80}" if lines else ""
        raise UserError(f"{path} has no row of numbers.{shown}")
    _, dialect, width = max(readings, key=lambda reading: reading[0])
    return dialect, width


def _starts_data(dialect: _Dialect, cells: list[str], width: int) -> bool:
    """A row of mostly numbers is data, even if damaged, unless it heads a column of times."""
    filled = [cell for cell in cells if cell]
    if dialect.numeric_share(cells) < 0.5 or TIME_NAME.fullmatch(filled[0]):
        return False
    return len(cells) == width or sum(dialect.number(cell) is not None for cell in filled) > 1


def _wordy_columns(dialect: _Dialect, rows: list[list[str]], margin: int, width: int) -> set[int]:
    """Columns of labels or notes, which hold no number at all."""
    return {
        column
        for column in range(margin, width)
        if all(dialect.number("".join(cells[column : column + 1])) is None for cells in rows)
    }


def _numbers(
    path: Path, row: tuple[int, list[str]], dialect: _Dialect, columns: range, wordy: set[int]
) -> list[float]:
    (line, cells), numbers = row, []
    for column in columns:
        number = (
            math.nan if column in wordy else dialect.number("".join(cells[column : column + 1]))
        )
        if number is None and column < len(cells):
            fault = (
                f"'{cells[column]:.40}' is not a plain number"
                if cells[column]
                else "the cell is empty"
            )
            raise UserError(f"{path}, line {line}, column {column - columns.start}: {fault}.")
        if number is None or len(cells) > columns.stop:
            found = len(cells) - columns.start
            raise UserError(
                f"{path}, line {line}: {found} values, where other rows have {len(columns)}."
            )
        numbers.append(number)
    return numbers


def _header(dialect: _Dialect, above: list[str], margin: int, width: int) -> list[str]:
    """The last full row above the data, or the one before it if that holds units."""
    for commented in (False, True):
        lines = [line for line in above if bool(_COMMENT.match(line)) == commented]
        rows = [dialect.cells(_COMMENT.sub("", line, 1) if commented else line) for line in lines]
        # A header may go on over empty columns; a commented one must fit, or it is only a remark.
        fitting = [
            c
            for c in rows
            if len(c) == width or (len(c) > width and not commented and dialect.separator)
        ]
        full = [cells[margin:width] for cells in fitting if all(cells[margin + 1 : width])]
        named = [
            cells for cells in full if not all(re.fullmatch(r"[\[(].*[\])]|-|", c) for c in cells)
        ]
        if named:
            return named[-1]
    return []
