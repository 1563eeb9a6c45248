"""Missing and packed values, as the CF conventions for NetCDF mark them in attributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEFAULT_FILL = np.float32(9.969209968386869e36)
"""What NetCDF leaves in floating-point entries that were never written."""
DEFAULT_INTEGER_FILLS = {"i2": -32767, "i4": -2147483647, "u2": 65535, "u4": 4294967295}
"""What NetCDF writes for a missing integer, by type, where a file names no fill value."""


@dataclass(frozen=True)
class Decoded:
    """An array whose slices are unpacked, with NaN for what is missing.

    xarray's own decoding skips the default fill and the valid range, and may unpack in single
    precision, which loses a small signal on a large offset.
    """

    stored: Any
    attributes: Mapping[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        stored = np.dtype(self.stored.dtype)
        exact = stored.kind in "fc" and not self._packed
        return np.result_type(stored.newbyteorder("="), np.float32 if exact else np.float64)

    def __getitem__(self, index: Any) -> NDArray[Any]:
        stored = np.asarray(self.stored[index])
        missing = self._marked(stored)
        if stored.dtype.kind == "i" and text(self.attributes.get("_Unsigned")).lower() == "true":
            stored = stored.astype(f"u{stored.itemsize}")
        values = stored.astype(self.dtype)
        if self._packed:
            values *= self._numbers("scale_factor", 1)[0]
            values += self._numbers("add_offset", 0)[0]
        values[missing | self._invalid(stored, values)] = np.nan
        return values

    @property
    def _packed(self) -> bool:
        return "scale_factor" in self.attributes or "add_offset" in self.attributes

    def _numbers(self, name: str, default: Any = ()) -> NDArray[Any]:
        return np.ravel(self.attributes.get(name, default)).astype(float)

    def _marked(self, stored: NDArray[Any]) -> NDArray[Any]:
        marks = [*self._numbers("_FillValue"), *self._numbers("missing_value")]
        if stored.dtype.kind == "f" and stored.itemsize >= 4:
            marks.append(DEFAULT_FILL)
        elif self._packed and not marks and stored.dtype.str[1:] in DEFAULT_INTEGER_FILLS:
            marks.append(DEFAULT_INTEGER_FILLS[stored.dtype.str[1:]])
        missing = np.zeros(stored.shape, bool)
        for mark in marks:
            missing |= stored == (stored.dtype.type(mark) if stored.dtype.kind == "f" else mark)
        return missing

    def _invalid(self, stored: NDArray[Any], values: NDArray[Any]) -> Any:
        """A range has the type of the numbers that it bounds: stored ones, or unpacked ones."""
        names = [n for n in ("valid_range", "valid_min", "valid_max") if n in self.attributes]
        if not names:
            return False
        limits = self._numbers("valid_min", -np.inf), self._numbers("valid_max", np.inf)
        low, high = self._numbers("valid_range", limits)
        whole = np.asarray(self.attributes[names[0]]).dtype.kind in "iu"
        bounded = stored if whole or stored.dtype.kind == "f" else values
        return (bounded < low) | (bounded > high)


def text(attribute: Any) -> str:
    """An attribute as a string, however it was stored; "" if there is none."""
    values = [] if attribute is None else np.ravel(attribute).tolist()
    first = values[0] if values else ""
    return (first.decode(errors="replace") if isinstance(first, bytes) else str(first)).strip()
