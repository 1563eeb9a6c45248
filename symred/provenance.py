"""A hash of the source code behind a class or function, for keys that no edit leaves unchanged."""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

SOURCES = (".py", ".so", ".pyd", ".json", ".toml", ".yaml", ".yml", ".txt", ".csv", ".npy", ".npz")
"""A package's constants may be in its data files as well as in its code."""
LIBRARIES = ("numba", "numpy", "pysindy", "scikit-learn", "scipy", "torch")
"""Those whose arithmetic reaches a result."""
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)

first_seen: dict[str, str] = {}
"""By top-level module: the hash of its sources when this process first met it."""


@cache
def code_digest(code: Any) -> str:
    """Covers the packages of a class and its bases, what those import, and the libraries."""
    modules = {base.__module__ for base in getattr(code, "__mro__", [code])} | {__name__}
    tops = {name.partition(".")[0] for name in modules} - set(sys.stdlib_module_names)
    parts = [code.__qualname__, _library_versions()]
    for top in sorted(tops - {"pydantic"}):
        file = getattr(sys.modules.get(top), "__file__", None)
        # Code without a file, as in a notebook, can be told from no other: never reuse its results.
        now = files_digest(sources_of(Path(file))) if file else uuid4().hex
        # After an edit, the running code may be the old, the new or some of each.
        parts += sorted({first_seen.setdefault(top, now), now})
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def sources_of(module: Path) -> list[Path]:
    """A module's file or its package's files, and the user's own modules that those import."""
    found: dict[Path, None] = {}
    pending, seen = [module], {"symred"}
    while pending:
        root = pending.pop()
        folder = root.parent if root.name == "__init__.py" else root
        files = (
            sorted(f for f in folder.rglob("*") if f.suffix in SOURCES)
            if folder.is_dir()
            else [root]
        )
        for file in (file for file in files if file not in found and file.is_file()):
            found[file] = None
            for name in sorted(_imports(file) - seen):
                seen.add(name)
                pending += _own_module(name)
    return list(found)


def files_digest(files: Iterable[Path]) -> str:
    """A hash of the files' contents, in their order."""
    digest = hashlib.sha256()
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _imports(file: Path) -> set[str]:
    return _named_in(file.read_text("utf-8", "replace")) if file.suffix == ".py" else set()


@cache
def _named_in(text: str) -> set[str]:
    clauses = (part for pair in _IMPORT.findall(text) for part in "".join(pair).split(","))
    return {re.split(r"[. \t]", clause.strip())[0] for clause in clauses} - {""}


def _own_module(name: str) -> list[Path]:
    """Where a module is, unless it is Python's own or an installed library."""
    try:
        spec = None if name in sys.stdlib_module_names else find_spec(name)
    except ImportError, ValueError:
        return []
    places = (
        []
        if spec is None
        else [spec.origin]
        if spec.has_location
        else spec.submodule_search_locations
    )
    installed = {"site-packages", "dist-packages", Path(sysconfig.get_path("purelib")).name}
    return [
        Path(place) for place in places or () if place and not installed & set(Path(place).parts)
    ]


@cache
def _library_versions() -> str:
    return " ".join(map(version, LIBRARIES))
