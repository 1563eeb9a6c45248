"""A text table or a workbook as rows of cells, which are still text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Any

from symred.errors import UserError
from symred.io.columns import is_value
from symred.io.description import TableFormat

MOST_BYTES = 1_000_000_000
"""A table is read whole. Larger data belongs in a binary format."""
MOST_WORKBOOK_BYTES = 200_000_000
"""A workbook is compressed, and grows about fivefold when it is read."""
SAMPLE_LINES = 200
"""Lines from which the separator is told: well beyond any title and comments."""
ENCODINGS = ("utf_8", "utf_16", "cp1252")
"""In the order of preference. One accented letter in a header says too little to choose among
all the code pages."""
SEPARATORS = "\t;|, "
# A spreadsheet's error values, such as #DIV/0!, are damaged cells and no comments.
_COMMENT = re.compile(r'[ \t]*("?)(?!#N/A|#[A-Z]+(?:/0)?[!?])(?:#|%|//|!)+ *')


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of a line that is not empty, up to the last that is filled."""

    line: int
    cells: list[str]
    commented: bool = False
    width: int = 0
    """How many cells the line has, with the empty ones at its end."""
    unfinished: bool = False
    """Whether the file ends in its last cell, without a line break."""


def text_rows(path: Path, form: TableFormat) -> list[Row]:
    """The rows of a file of separated values."""
    import charset_normalizer

    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is a text table of over 1 GB. Save it as .npy, HDF5 or NetCDF.")
    allowed = [form.encoding] if form.encoding else list(ENCODINGS)
    readings = charset_normalizer.from_path(path, cp_isolation=allowed, threshold=10)
    preferred = sorted(readings, key=lambda reading: reading.encoding == ENCODINGS[-1])
    if not preferred or "\0" in (text := str(preferred[0])):
        raise UserError(
            f"{path} is not text in {', '.join(allowed)}. Save it as CSV (UTF-8), or name its "
            "encoding in system.table.encoding."
        )
    lines = list(StringIO(text, newline=None))
    rows = list(_rows(lines, form.separator or _separator(lines)))
    if rows and text.endswith(rows[-1].cells[-1]):
        rows[-1] = replace(rows[-1], unfinished=True)
    return rows


def workbook_rows(path: Path, form: TableFormat) -> list[Row]:
    """The rows of the one sheet that holds numbers."""
    from python_calamine import CalamineWorkbook

    if path.stat().st_size > MOST_WORKBOOK_BYTES:
        raise UserError(f"{path} is a workbook of over 200 MB. Save it as CSV, .npy or NetCDF.")
    book, sheets = CalamineWorkbook.from_path(path), {}
    if form.sheet and form.sheet not in book.sheet_names:
        raise UserError(f"{path} has no sheet '{form.sheet}': it has {book.sheet_names}.")
    for name in [form.sheet] if form.sheet else book.sheet_names:
        values = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        rows = (_row(line, map(_as_text, row)) for line, row in enumerate(values, 1))
        sheets[name] = [row for row in rows if row.cells]
    counts = {n: sum(any(map(is_value, r.cells)) for r in rows) for n, rows in sheets.items()}
    # A sheet of notes may hold a few numbers too.
    tables = [name for name, count in counts.items() if 4 * count >= max(counts.values())]
    if len(tables) > 1:
        raise UserError(f"{path} has several sheets, {tables}. Choose one as system.table.sheet.")
    return sheets[tables[0]]


def _as_text(value: Any) -> str:
    """An exponent keeps a number such as 1.049 from being taken for grouped thousands."""
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.17e}"
    return str(value)


def _row(line: int, cells: Iterable[str], commented: bool = False) -> Row:
    stripped = [cell.strip() for cell in cells]
    width = len(stripped)
    while stripped and not stripped[-1]:
        stripped.pop()
    return Row(line, stripped, commented, width)


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    def parsed(texts: Iterable[str]) -> Any:
        if separator == " ":
            texts = (text.replace("\t", " ").rstrip() for text in texts)
        return csv.reader(texts, delimiter=separator, skipinitialspace=True)

    marks = [_COMMENT.match(line) for line in lines]
    # A comment is parsed alone, since a stray quote in it would swallow the lines after it.
    reader = parsed("\n" if mark else line for line, mark in zip(lines, marks, strict=True))
    for cells in reader:
        if mark := marks[reader.line_num - 1]:
            cells = next(parsed([mark[1] + mark.string[mark.end() :]]), [])
        if (row := _row(reader.line_num, cells, bool(mark))).cells:
            yield row


def _separator(lines: list[str]) -> str:
    """The one that leaves most cells readable, and then most rows of one width."""
    sample = lines[:SAMPLE_LINES] + lines[SAMPLE_LINES:][-SAMPLE_LINES:]

    def merit(separator: str) -> tuple[float, int, int]:
        try:
            rows = [row.cells for row in _rows(sample, separator) if not row.commented]
        except csv.Error:  # A wide row under the wrong separator is one cell beyond its limit.
            rows = []
        shares = [
            sum(map(is_value, cells[:SAMPLE_LINES])) / sum(map(bool, cells[:SAMPLE_LINES]))
            for cells in rows
            if any(cells[:SAMPLE_LINES])
        ]
        width, count = max(Counter(map(len, rows)).most_common(1), default=(0, 0))
        return round(sum(shares), 6), count, width

    return max(SEPARATORS, key=merit)
