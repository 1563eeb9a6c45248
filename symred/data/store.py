"""A .npy file of trajectories that is written and read a piece at a time."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from symred.atomic import require_space


@dataclass(frozen=True)
class Store:
    """An array of shape (trajectory, time, *state). It is mapped anew for each use, so that
    pages already read do not stay in the process's memory."""

    path: Path
    batched: bool = True
    """False for one trajectory without a trajectory axis."""

    @classmethod
    def create(
        cls, path: Path, shape: tuple[int, ...], dtype: DTypeLike = np.float32, batched: bool = True
    ) -> Self:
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
        return torch.from_numpy(np.asarray(array.reshape(-1, *array.shape[2:])[indices.numpy()]))

    def _open(self) -> "np.memmap[Any, Any]":
        return np.lib.format.open_memmap(self.path, "r")
