"""Each run in a process of its own, started here or on a Dask worker.

So a run that crashes takes no other with it, and always has one thread, however many run at once.
"""

import subprocess
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from symred.app.pipeline.cache import cache_folder
from symred.app.pipeline.folders import CONFIG, config_text
from symred.app.pipeline.lifeline import start
from symred.app.studies.plan import PlannedRun
from symred.atomic import write_text
from symred.errors import UserError
from symred.job import progress

TRIES = 2
"""A run that is killed twice most likely lacks memory, and would be killed again."""

_running: set[Any] = set()


def run_all(runs: list[PlannedRun], jobs: int, scheduler: str | None) -> dict[Path, str]:
    """Run whatever is not finished. Returns the reason for each folder whose run failed."""
    waiting = [run for run in runs if run.pipeline and not run.finished]
    if not waiting:
        return {}
    with _executor(jobs, scheduler) as executor:
        futures = {}
        for run in _apart(waiting):
            assert run.pipeline
            write_text(run.folder / CONFIG, config_text(run.pipeline, run.folder))
            paths = (str(path.absolute()) for path in (run.folder, cache_folder()))
            futures[executor.submit(run_folder, *paths)] = run.folder
        with progress("study", len(runs), len(runs) - len(waiting)) as bar:
            for _ in as_completed(futures):
                bar.update()
    reasons = {
        folder: repr(future.exception()) if future.exception() else future.result()
        for future, folder in futures.items()
    }
    return {folder: reason for folder, reason in reasons.items() if reason}


def run_folder(folder: str, cache: str) -> str:
    """Run the config in a folder, into it. Returns why that failed, or nothing."""
    environment = {"SYMRED_CACHE": cache, "TQDM_DISABLE": "1"}
    streams = {
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.PIPE,
        "text": True,
        "errors": "replace",
    }
    for _ in range(TRIES):  # A killed run resumes from its checkpoint.
        with start("symred.app.cli.worker", folder, environment=environment, **streams) as worker:
            _running.add(worker)
            errors, status = worker.stderr.read(), worker.wait()
            _running.discard(worker)
        if status >= 0:
            break
    if status < 0:
        return f"killed by signal {-status}, perhaps for lack of memory"
    last = errors.strip().rpartition("\n")[2].removeprefix("Error: ")
    return (last or f"exit status {status}") if status else ""


def _apart(runs: list[PlannedRun]) -> list[PlannedRun]:
    """Runs that share a reducer wait for each other, so start one of each first."""
    groups: dict[str, list[PlannedRun]] = {}
    for run in runs:
        assert run.pipeline
        groups.setdefault(run.pipeline.stages["reducer"].key, []).append(run)
    return [run for row in zip_longest(*groups.values()) for run in row if run]


@contextmanager
def _executor(jobs: int, scheduler: str | None) -> Iterator[Executor]:
    if not scheduler:
        pool = ThreadPoolExecutor(jobs)
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in list(_running):  # After an interrupt, the runs under way end too.
                worker.stdin.close()
        return
    try:
        from distributed import Client
    except ImportError:
        raise UserError(
            '--scheduler needs Dask: pip install ".[cluster]" in a clone of symred.'
        ) from None
    with Client(scheduler, set_as_default=False) as client:
        yield client.get_executor(pure=False)
