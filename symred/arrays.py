"""Whatever a user gives as an array, as a NumPy array of numbers."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.errors import UserError


def as_numbers(values: Any) -> NDArray[Any]:
    """Any array or tensor as a NumPy array, with NaN where a masked array hides a value."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        values = values.float() if values.dtype == torch.bfloat16 else values
        return np.asarray(values.numpy(force=True))
    if isinstance(values, list | tuple) and values and hasattr(values[0], "shape"):
        values = [as_numbers(part) for part in values]
    try:
        array = np.asarray(values)
    except ValueError:
        raise UserError("The states differ in shape: give one rectangular array.") from None
    if array.dtype.kind not in "iufc":
        raise UserError(f"The states must be numbers, not {array.dtype}.")
    return np.where(np.ma.getmaskarray(values), np.nan, array) if np.ma.is_masked(values) else array
