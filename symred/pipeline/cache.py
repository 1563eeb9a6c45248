"""A stage is a function of its inputs and its code, kept under their hash."""

import hashlib
import inspect
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import platformdirs
from filelock import FileLock

from symred.job import Job
from symred.parts import Part, digest, load_tree, save_tree

RESULT = "result.safetensors"

Result = TypeVar("Result", bound=Part)


def cache_folder() -> Path:
    return Path(
        os.environ.get("SYMRED_CACHE") or platformdirs.user_cache_dir("symred")
    ).expanduser()


def cache_entries() -> list[Path]:
    """The folders that symred made in the cache, and nothing else that may be there."""
    entries = (path for path in cache_folder().glob("*") if path.is_dir())
    return [path for path in entries if re.fullmatch(r".+-[0-9a-f]{24}|symred-arrays", path.name)]


@dataclass(frozen=True)
class Stage:
    name: str
    key: str

    @classmethod
    def of(cls, name: str, inputs: Any, code: Iterable[Any]) -> "Stage":
        """`inputs` are JSON values; `code` lists the classes and functions that do the work."""
        return cls(name, digest(name, inputs, sorted(map(_source_hash, code)))[:24])

    def is_kept(self) -> bool:
        return (cache_folder() / f"{self.name}-{self.key}" / RESULT).exists()

    @contextmanager
    def working(self, job: Job) -> Iterator[Job]:
        """Move a job from the cache's folder into this stage's. Other processes wait their turn."""
        assert job.folder
        folder = job.folder / f"{self.name}-{self.key}"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            for abandoned in folder.glob(".*"):  # Drafts, ours and those of libraries.
                abandoned.unlink()
            yield replace(job, folder=folder)

    def result(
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


@cache
def _source_hash(code: Any) -> str:
    """A hash of the code's module and all it imports from its own package and from symred."""
    packages = {"symred", code.__module__.partition(".")[0]}
    pending = {base.__module__ for base in getattr(code, "__mro__", [code])}
    packages |= {name.partition(".")[0] for name in pending if "symred" in name}
    sources: dict[str, str] = {}
    while pending:
        name = pending.pop()
        if name not in sources and name.partition(".")[0] in packages and name in sys.modules:
            module = sys.modules[name]
            file = Path(getattr(module, "__file__", None) or "")
            sources[name] = hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
            pending |= _imported_by(module)
    return digest(code.__qualname__, sorted(sources.values()))


def _imported_by(module: ModuleType) -> set[str]:
    values = list(vars(module).values())
    # A package gains its submodules as attributes whenever anyone imports them: skip those.
    modules = {v.__name__ for v in values if inspect.ismodule(v)}
    modules = {name for name in modules if not name.startswith(f"{module.__name__}.")}
    return modules | {v.__module__ for v in values if inspect.isclass(v) or inspect.isfunction(v)}
