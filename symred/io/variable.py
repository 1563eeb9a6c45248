"""What the readers of arrays return."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from symred.errors import UserError, unknown

if TYPE_CHECKING:  # A worker that only reads needs no torch.
    from symred.data.points import Points

UNIT_IN_NAME = re.compile(r"\s*(?:[\[(](?P<bracketed>[^\[\]]*)[\])]|\s/\s*(?P<divided>\S+))\s*$")
ZERO = "it is zero"
"""How the reason begins for which a component of a vector is `unused`."""


@dataclass(frozen=True)
class Coordinate:
    """Positions, times or names along one axis."""

    values: NDArray[Any]
    unit: str = ""
    along: str = ""
    """The axis, if that has another name."""


@dataclass(frozen=True)
class Variable:
    """A named array with whatever its format says about it."""

    parts: list[Any]
    """One array, or one for each cell. Each has `shape` and `dtype`, and can be sliced."""
    dims: tuple[str, ...] = ()
    """The names of its axes if the format has them, with "" for an axis that has none."""
    coordinates: dict[str, Coordinate] = field(default_factory=dict)
    """By the name of the axis. A lone snapshot's time is here too, though it has no axis."""
    unit: str = ""
    auxiliary: dict[str, Coordinate] = field(default_factory=dict)
    """Further coordinates by their own names, such as x and y along an axis of points."""
    mesh: Points | None = None
    """The points along its last axis, if it comes from a mesh."""
    vector: str = ""
    """The array of which it is one component, if any."""
    unused: str = ""
    """Why it is no part of the state unless it is named; "" if it may be."""


Variables = dict[str, Variable]


def is_numeric(array: Any) -> bool:
    """Whether an array holds any numbers."""
    return array.dtype.kind in "iufc" and array.shape is not None and 0 not in array.shape


def bare(name: str) -> str:
    """A name as it is compared: "/Speed [m/s]" is "speed"."""
    return UNIT_IN_NAME.sub("", name).strip("/ ").casefold()


def position_of(name: str, known: Sequence[str], what: str) -> int:
    """Where the name itself is, or else the one that differs only in letter case or a unit."""
    matches = [i for i, other in enumerate(known) if other == name] or [
        i for i, other in enumerate(known) if bare(other) == bare(name)
    ]
    if len(matches) > 1:
        raise UserError(f"More than one {what} is named '{name}'.")
    if not matches:
        raise unknown(what, name, known)
    return matches[0]


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Each library has errors of its own for a damaged file: say which file, and that it is."""
    try:
        yield
    except UserError:
        raise
    except MemoryError:
        raise UserError(
            f"{path} does not fit in memory. Save it as .npy, HDF5 or NetCDF."
        ) from None
    except (PermissionError, FileNotFoundError) as error:
        raise UserError(f"Cannot open {path}: {error.strerror}.") from None
    except Exception as error:
        raise UserError(
            f"Cannot read {path}: it is truncated, damaged, or not a {Path(path).suffix} file of "
            f"plain numbers ({str(error) or type(error).__name__:.200})."
        ) from None
