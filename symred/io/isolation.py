"""Reading in a worker process, since some libraries crash on damaged files."""

import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path


def read_apart[Result](read: Callable[[Path], Result], path: Path) -> Result:
    """`read(path)`, or a `ValueError` in place of a crash.

    A process that is itself a worker may not be allowed to start another, and reads for itself.
    """
    import loky

    if multiprocessing.parent_process():
        return read(path)
    worker = loky.get_reusable_executor(1, env={"PYTHONFAULTHANDLER": ""})
    try:
        result: Result = worker.submit(read, path.absolute()).result()
    except loky.BrokenProcessPool:
        raise ValueError("reading it, or a file that it names, crashed") from None
    return result


def rehearse(read: Callable[[Path], object], path: Path) -> None:
    """Refuse a file that crashes `read`, for a result that cannot pass between processes."""
    if not multiprocessing.parent_process():
        _rehearsed(read, path.absolute(), path.stat().st_mtime_ns)


@cache
def _rehearsed(read: Callable[[Path], object], path: Path, _version: int) -> None:
    read_apart(partial(_attempt, read), path)


def _attempt(read: Callable[[Path], object], path: Path) -> None:
    with suppress(Exception):  # The caller is about to meet the same error.
        read(path)
