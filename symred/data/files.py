"""The arrays in a user's file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.errors import UserError


def read_states(path: Path) -> NDArray[Any]:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    try:
        if path.suffix.lower() in (".nc", ".h5"):
            import h5py

            with h5py.File(path) as file:
                return np.asarray(file["state"])
        loaded = np.load(path, allow_pickle=False)
        return np.asarray(loaded if isinstance(loaded, np.ndarray) else loaded["state"])
    except Exception as error:
        raise UserError(f"Cannot read {path}: {error}") from None
