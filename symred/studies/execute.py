"""A whole study, and the folder that it fills."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from symred.atomic import DRAFT_PREFIX, write_text
from symred.errors import UserError
from symred.studies.plan import PlannedRun
from symred.studies.report import write_report
from symred.studies.results import tabulate, write_csv
from symred.studies.workers import run_all

MARKER = ".study"


def name_and_folder(
    source: str | Path | Mapping[str, Any], out: str | Path | None
) -> tuple[str, Path]:
    name = "study" if isinstance(source, Mapping) else Path(source).stem
    return name, Path(out) if out else Path("runs", f"study-{name}")


def execute(
    runs: list[PlannedRun], name: str, out: Path, jobs: int | None, scheduler: str | None
) -> pd.DataFrame:
    if jobs is not None and jobs < 1:
        raise UserError(f"`jobs` must be 1 or more, not {jobs}.")
    _claim(out, name)
    for refusal, labels in {run.refusal: run.labels for run in runs if run.refusal}.items():
        logging.getLogger("symred").warning("Skipping %s and its like: %s", labels, refusal)
    table = tabulate(runs, run_all(runs, jobs or os.cpu_count() or 1, scheduler), out)
    write_csv(table, out / "results.csv")
    write_report(table, name, out)
    return table


def _claim(out: Path, name: str) -> None:
    """A study may go on in its own folder, edited or not. It never takes over another's."""
    marker = out / MARKER
    if marker.is_file() and marker.read_text(encoding="utf-8") == name:
        return
    if out.is_file() or any(not path.name.startswith(DRAFT_PREFIX) for path in out.glob("*")):
        raise UserError(f"{out} holds other files, which stay as they are. Choose another --out.")
    write_text(marker, name)
