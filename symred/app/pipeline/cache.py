"""A stage is a function of its inputs and its code, kept under their hash."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from symred.fitted import Fitted
from symred.job import Job
from symred.packing import digest, load_tree, save_tree
from symred.provenance import code_digest

RESULT, LOCK = "result.safetensors", "lock"

_MARKS = (RESULT, LOCK, "states.npy")


def cache_folder() -> Path:
    """`SYMRED_CACHE`, or the user's own; or one for this process alone, if that is read-only."""
    if named := os.environ.get("SYMRED_CACHE"):
        return Path(named).expanduser()
    usual = Path(platformdirs.user_cache_dir("symred"))
    try:
        usual.mkdir(parents=True, exist_ok=True)
    except OSError:
        return Path(_temporary().name)
    return usual if os.access(usual, os.W_OK) else Path(_temporary().name)


def cache_entries() -> list[Path]:
    """The stages in the cache, and nothing else that may be there.

    Version 0.2 kept the arrays of `fit` in symred-arrays. Its runs need those, so they stay.
    """
    entries = (
        path for path in cache_folder().glob("*") if any((path / name).exists() for name in _MARKS)
    )
    return [path for path in entries if re.fullmatch(r".+-[0-9a-f]{24}", path.name)]


@cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="symred-")


@dataclass(frozen=True)
class Stage:
    """One step of a run, and the key of its folder in the cache."""

    name: str
    key: str

    @classmethod
    def of(cls, name: str, inputs: Any, code: Iterable[Any] = ()) -> Stage:
        """`inputs` are JSON values; `code` lists the plugins' classes that do the work."""
        return cls(
            name,
            digest(name, inputs, sorted(code_digest(part) for part in dict.fromkeys([Job, *code])))[
                :24
            ],
        )

    def is_kept(self) -> bool:
        """Whether the cache holds its result."""
        return (cache_folder() / f"{self.name}-{self.key}" / RESULT).exists()

    @contextmanager
    def working(self, job: Job) -> Iterator[Job]:
        """Move a job from the cache's folder into this stage's. Other processes wait their turn."""
        assert job.folder
        folder = job.folder / f"{self.name}-{self.key}"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            for abandoned in folder.glob(".*"):  # Drafts, ours and those of libraries.
                abandoned.unlink()
            yield replace(job, folder=folder)

    def result[Result: Fitted](
        self, kind: type[Result], compute: Callable[[Job], Result], job: Job
    ) -> tuple[Result, float]:
        """The stage's result, computed unless it is kept; and the seconds that computing took."""
        with self.working(job) as own:
            assert own.folder
            path = own.folder / RESULT
            if not path.exists():
                started = time.perf_counter()
                save_tree([compute(own), time.perf_counter() - started], path)
                for checkpoint in own.folder.glob("*.checkpoint"):
                    checkpoint.unlink()
            # A fresh result is read back too, so that it cannot differ from a cached one.
            value, seconds = load_tree(path)
        return kind.model_validate(value), seconds
