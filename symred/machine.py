"""The cores and the memory that this process may use, which can be far less than the host has."""

import ctypes
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from symred.errors import UserError

CONTROL_GROUPS, MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
SLACK = 200_000_000
"""Bytes. The temporaries of one chunk of states take less, and so are not returned each time."""
SEARCHES_PUT_OFF = 200
"""Of the middle generation, before a full one. That is more than torch and numba cause together."""


def available_cores() -> int:
    """As limited by the processor affinity, a container's quota or a Slurm allocation."""
    import loky

    return int(min(loky.cpu_count(), _slurm("SLURM_CPUS_PER_TASK") or loky.cpu_count()))


def available_memory() -> int:
    """In bytes, as limited by a container or a Slurm allocation."""
    return min([psutil.virtual_memory().total, *_memory_limits()])


def require_memory(size: int, what: str) -> None:
    """Refuse a request of `size` bytes that cannot fit."""
    # Small requests are the most frequent, and no limit is so low that symred starts within it.
    if size > 10**8 and size > (total := available_memory()):
        raise UserError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and this process may use "
            f"{total / 1e9:,.1f} GB. Ask for less at a time."
        )


@contextmanager
def importing() -> Iterator[None]:
    """Put off Python's full searches for garbage, in work that imports large libraries.

    Their objects all stay, and searching them again and again takes a tenth of a small fit's time.
    """
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, max(old, SEARCHES_PUT_OFF))
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)


class Heap:
    """Gives freed memory back to the system, once much of it may have piled up.

    Small results that are kept between large temporaries cut the heap of the GNU C library into
    gaps, which it neither uses again nor returns. A pass over large states would grow by gigabytes.
    """

    def __init__(self) -> None:
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if os.name == "posix" else None
        self._least = 0

    def trim(self) -> None:
        """Call it between two stages."""
        if self._trim:
            self._trim(0)
            self._least = psutil.Process().memory_info().rss

    def tidy(self) -> None:
        """Call it between two chunks: it trims only if the process has grown."""
        if self._trim and psutil.Process().memory_info().rss > self._least + SLACK:
            self.trim()


HEAP = Heap()


def _slurm(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdigit() else 0


def _memory_limits() -> list[int]:
    """Those of the process's control groups and of all above them, in either version."""
    lines = MEMBERSHIPS.read_text(encoding="utf-8").splitlines() if MEMBERSHIPS.exists() else []
    groups = [Path(line.split(":", 2)[-1].lstrip("/")) for line in lines]
    folders = {folder for group in groups for folder in (group, *group.parents)}
    files = [CONTROL_GROUPS / folder / "memory.max" for folder in folders]
    files += [CONTROL_GROUPS / "memory" / folder / "memory.limit_in_bytes" for folder in folders]
    texts = [file.read_text(encoding="utf-8").strip() for file in files if os.access(file, os.R_OK)]
    megabytes = _slurm("SLURM_MEM_PER_NODE") or _slurm("SLURM_MEM_PER_CPU") * _slurm(
        "SLURM_CPUS_ON_NODE"
    )
    return [int(text) for text in texts if text.isdigit()] + [megabytes * 2**20] * bool(megabytes)
