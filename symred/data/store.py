"""A .npy file of trajectories that is written and read a piece at a time."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from symred.atomic import require_space


@dataclass(frozen=True)
class Store:
    """An array of shape (trajectory, time, *state). Only its header is read through a map:
    scattered reads would pull much of the file into the process's memory."""

    path: Path
    batched: bool = True
    """False for one trajectory without a trajectory axis."""

    @classmethod
    def create(
        cls, path: Path, shape: tuple[int, ...], dtype: DTypeLike = np.float32, batched: bool = True
    ) -> Self:
        """A new file of this shape, if the disk has room for it."""
        require_space(path, math.prod(shape) * np.dtype(dtype).itemsize)
        np.lib.format.open_memmap(path, "w+", dtype, shape)
        return cls(path, batched)

    def write(self, trajectory: int, time: int, block: NDArray[Any]) -> None:
        """Store a block of shape (trajectories, times, *state) from that corner on."""
        array = self._open()
        per_run, per_time = array.strides[:2] if self.batched else (0, array.strides[0])
        # Plain writes report a full disk as an error, where a write to a map kills the process.
        with self.path.open("r+b") as file:
            for row, run in enumerate(block, trajectory):
                file.seek(array.offset + row * per_run + time * per_time)
                file.write(np.ascontiguousarray(run, array.dtype).data)

    def read(self, indices: Tensor) -> Tensor:
        """Snapshots by their number, counted straight through the trajectories."""
        array = self._open()
        rows, states = indices.numpy(), np.empty((len(indices), *array.shape[2:]), array.dtype)
        firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
        with self.path.open("rb", buffering=0) as file:
            for first, stop in pairwise([*firsts, len(rows)]):
                file.seek(array.offset + int(rows[first]) * array.strides[1])
                if file.readinto(states[first:stop].data) != states[first:stop].nbytes:
                    raise IndexError(f"{self.path} has no snapshot {rows[stop - 1]}.")
        return torch.from_numpy(states)

    def _open(self) -> np.memmap[Any, Any]:
        return np.lib.format.open_memmap(self.path, "r")
