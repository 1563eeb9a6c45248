"""What a long piece of work gets from its surroundings."""

import math
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from symred.machine import available_cores
from symred.packing import load_tree, save_tree

CPU = torch.device("cpu")
WORTH_THREADS = 5e7
"""Operations in a call from which a second thread pays: about a millisecond of work."""
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
"""The environment of a process that is to use one core."""


@dataclass(frozen=True)
class Job:
    """A seed, a device, and a `folder` for checkpoints that outlives an interrupt.

    Example:
        >>> Job(seed=1).rng("weights").random() == Job(seed=1).rng("weights").random()
        True
    """

    seed: int = 0
    device: torch.device = CPU
    folder: Path | None = None
    most_steps: int | None = None
    """A cap on every training, for a rehearsal."""

    def rng(self, purpose: str, *counters: int) -> np.random.Generator:
        """A random stream that depends on the seed and these arguments, and on nothing else."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *counters])

    def checkpoint(self, name: str, tree: Any) -> None:
        """Keep a tree of tensors and JSON values for `resume`, if the job has a folder."""
        if self.folder:
            save_tree(tree, self.folder / f"{name}.checkpoint")

    def resume(self, name: str) -> Any:
        """The last checkpoint of this name, or None."""
        if self.folder and (path := self.folder / f"{name}.checkpoint").exists():
            return load_tree(path)
        return None


@contextmanager
def threads_for(operations: float) -> Iterator[None]:
    """Use one thread if each call in a loop makes only so many floating-point operations.

    A second one gains little there, and on a busy machine the threads wait on each other so
    often that everything runs several times slower.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1 if operations < WORTH_THREADS else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Work as if the caller had not changed PyTorch's default precision, or its gradient mode."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False):
            yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def available_threads() -> Iterator[None]:
    """Use no more threads than this process has cores. PyTorch does not see a container's quota."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, available_cores()))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def progress(label: str, total: int, done: int = 0, quiet: bool = False) -> tqdm[Any]:
    """A bar with the time left. Quick work shows none, and a log file gets few updates.

    Example:
        >>> with progress("fitting", total=3, quiet=True) as bar:
        ...     for _ in range(3):
        ...         _ = bar.update()
    """
    return tqdm(
        desc=f"{label:<24}",
        total=total,
        initial=done,
        delay=math.inf if quiet else 1,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        bar_format="{desc} {percentage:3.0f}% |{bar:24}| {elapsed}, {remaining} left",
    )
