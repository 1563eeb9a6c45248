"""A run's folder: whose it is, and the config that repeats the run."""

import json
import os
import re
import tomllib
from itertools import count
from pathlib import Path

import tomli_w

from symred.app.config.sources import Table, read_source, relative_to, without_paths
from symred.app.pipeline.stages import Pipeline
from symred.atomic import DRAFT_PREFIX
from symred.errors import UserError

CONFIG, METRICS = "config.toml", "metrics.json"
DATA = re.compile(r"data-[0-9a-f]{16}")
"""The name of the folder in which a run keeps data that came from memory."""


def config_text(pipeline: Pipeline, folder: Path) -> str:
    """Every setting, under keys that tell the run and its data from others with these settings."""
    table = relative_to(pipeline.config.as_table(), folder)
    return f"{_heading(pipeline)}\n{_data_line(pipeline)}\n{tomli_w.dumps(table)}"


def free_folder(name: str, pipeline: Pipeline) -> Path:
    """The first of runs/NAME, runs/NAME-2 and so on that is free for this run."""
    numbered = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
    return next(path for path in numbered if _is_free(path, pipeline))


def is_finished(folder: Path, pipeline: Pipeline) -> bool:
    """Whether the folder holds this very run, to its end. One with damaged scores is run again."""
    try:
        json.loads((folder / METRICS).read_bytes())
    except OSError, ValueError:
        return False
    return _is_free(folder, pipeline)


def data_sections(folder: Path, *more: str) -> Table:
    """The sections of a run's config that its data depends on. The model itself holds the rest.

    As in loading, a folder's local plugins are run only if the user names them.
    """
    if not (path := folder / CONFIG).is_file():
        raise UserError(f"{folder} has no {CONFIG}, which says where the run's data is.")
    if "system" not in (table := read_source(path)):
        raise UserError(f"{path} is damaged: it has no [system] section.")
    return {key: table[key] for key in ("system", "data", "evaluation", *more) if key in table}


def require_free(folder: Path, pipeline: Pipeline) -> None:
    """Refuse a folder that holds anything but this very run, or that cannot be written to."""
    if not _is_free(folder, pipeline):
        raise taken(folder)
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UserError(f"Cannot write to {folder}: {nearest} is not a writable folder.")


def taken(folder: Path) -> UserError:
    """The error for a folder that is not free."""
    holds = "another run" if (folder / CONFIG).exists() else "other files"
    state = f"holds {holds}" if folder.is_dir() else "is a file"
    return UserError(f"{folder} {state}, which stays as it is. Choose another --out.")


def is_empty(folder: Path) -> bool:
    """Whether it is new, or holds only what an interrupted run began to write."""
    if not folder.is_dir():
        return not folder.exists()
    return all(e.name.startswith(DRAFT_PREFIX) or DATA.fullmatch(e.name) for e in folder.iterdir())


def require_same_data(folder: Path, pipeline: Pipeline) -> None:
    """Refuse to go on with a run whose data has changed. Runs of format 1 did not note theirs."""
    noted = re.search(r"^# Data \w+", (folder / CONFIG).read_text("utf-8-sig"), re.MULTILINE)
    if noted and noted[0] != _data_line(pipeline):
        raise UserError(
            f"The data of {folder} has changed since its model was fitted, so its results stay as "
            "they are. Restore the data, or run its config into a new folder."
        )


def _heading(pipeline: Pipeline) -> str:
    return f"# Run {pipeline.key}, with every setting resolved."


def _data_line(pipeline: Pipeline) -> str:
    return f"# Data {pipeline.data_key}"


def _is_free(folder: Path, pipeline: Pipeline) -> bool:
    if not (folder / CONFIG).is_file():
        return is_empty(folder)
    text = (folder / CONFIG).read_text(encoding="utf-8-sig", errors="replace")
    try:
        same = without_paths(tomllib.loads(text)) == without_paths(pipeline.config.as_table())
    except tomllib.TOMLDecodeError:
        return False
    return same and text.startswith(_heading(pipeline))
