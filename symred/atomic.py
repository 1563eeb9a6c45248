"""Writes that either happen whole or not at all."""

import glob
import os
import platform
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil

from symred.errors import UserError

DRAFT_PREFIX = ".draft-"
_HERE = f"{DRAFT_PREFIX}{zlib.crc32(platform.node().encode()):08x}-"
"""How the drafts of this machine begin. Another that shares the disk has processes of its own."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft beside `path`, which takes its place if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path)
    draft = path.with_name(f"{_HERE}{os.getpid()}-{uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_abandoned(path: Path) -> None:
    """Drafts for this file, or beside one, whose process was killed. They may be large."""
    for draft in path.parent.glob(f"{_HERE}*-{glob.escape(path.stem)}*"):
        process = draft.name.removeprefix(_HERE).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            with suppress(OSError):
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def require_space(path: Path, size: int) -> None:
    """Refuse to start on a file of `size` bytes that the disk under `path` cannot hold."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    free = shutil.disk_usage(folder).free
    if size > free:
        raise UserError(
            f"This needs {size / 1e9:,.1f} GB on disk, and {folder} has {free / 1e9:,.1f} GB free. "
            "Ask for fewer snapshots or steps, or use another disk."
        )
