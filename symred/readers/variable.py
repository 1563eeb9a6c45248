"""What all readers return."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symred.errors import UserError

TIME_NAME = re.compile(r"(.*[./])?(t|tt|ts|tspan|tout|times?)([ _(\[].*)?", re.IGNORECASE)
TABLE = "table"
"""The name of a text file's one variable."""


@dataclass(frozen=True)
class Variable:
    parts: list[Any]
    """One array, or one for each cell. Each has `shape` and `dtype`, and can be sliced."""
    dims: tuple[str, ...] = ()
    """The names of its axes, if the format has them."""
    columns: tuple[str, ...] = ()
    """A table's header. A column of words reads as NaN."""


def is_numeric(array: Any) -> bool:
    return array.dtype.kind in "iufc" and array.shape is not None and 0 not in array.shape


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Each library has errors of its own for a damaged file: say which file, and that it is."""
    try:
        yield
    except UserError:
        raise
    except MemoryError:
        raise UserError(
            f"{path} does not fit in memory. Save it as .npy, HDF5 or NetCDF."
        ) from None
    except Exception as error:
        raise UserError(
            f"Cannot read {path}: it is truncated, damaged, or not a {path.suffix} file of plain "
            f"numbers ({str(error) or type(error).__name__:.200})."
        ) from None
