"""Writes that either happen whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from symred.errors import UserError

DRAFT_PREFIX = ".draft-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft beside `path`, which takes its place if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT_PREFIX}{uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
