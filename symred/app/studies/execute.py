"""A whole study, and the folder that it fills."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

import pandas as pd

from symred.app.config.sources import path_from
from symred.app.pipeline.folders import is_empty
from symred.app.studies.plan import PlannedRun
from symred.app.studies.report import write_report
from symred.app.studies.results import tabulate, write_csv
from symred.app.studies.workers import run_all
from symred.atomic import write_text
from symred.errors import UserError
from symred.machine import available_cores
from symred.packing import digest
from symred.registry import installed

MARKER = ".study"


@dataclass(frozen=True)
class StudyFolder:
    """Where a study's results go. A marker in it says which study they are of."""

    name: str
    path: Path
    source: Path | Mapping[str, Any] | None
    """A file or a table; None for a preset."""

    @classmethod
    def of(cls, source: str | Path | Mapping[str, Any], out: str | Path | None) -> Self:
        """`out`, or else the first of runs/study-NAME, runs/study-NAME-2... that no other has."""
        origin: Path | Mapping[str, Any] | None
        if isinstance(source, Mapping):
            name, origin = "study", source
        else:
            name, origin = (
                Path(source).stem,
                None if str(source) in installed().studies else Path(source),
            )
        paths = (Path("runs", f"study-{name}" + f"-{n}" * (n > 1)) for n in count(1))
        folders = (cls(name, path, origin) for path in paths)
        return cls(name, Path(out), origin) if out else next(f for f in folders if f.is_free())

    def is_free(self, runs: Sequence[PlannedRun] = ()) -> bool:
        """A file's study may go on in its folder, edited or not; so may one with all its runs."""
        marker = self.path / MARKER
        if not marker.is_file():
            return is_empty(self.path)
        # Version 0.2 marked a folder with the name alone.
        own = [self._marker] if isinstance(self.source, Mapping) else [self._marker, self.name]
        earlier = {path.name for path in self.path.glob("runs/*")}
        extends = bool(runs) and earlier <= {run.folder.name for run in runs}
        return marker.read_text("utf-8", "replace") in own or extends

    def claim(self, runs: Sequence[PlannedRun]) -> None:
        """Mark the folder as this study's, unless it holds anything else."""
        if not self.is_free(runs):
            raise UserError(
                f"{self.path} holds other files, which stay as they are. Choose another --out."
            )
        write_text(self.path / MARKER, self._marker)

    @property
    def _marker(self) -> str:
        if isinstance(self.source, Mapping):
            return f"{self.name}\n{digest(json.dumps(self.source, sort_keys=True, default=str))}"
        return f"{self.name}\n{path_from(self.path, self.source) if self.source else 'preset'}"


def execute(
    runs: list[PlannedRun], folder: StudyFolder, jobs: int | None, scheduler: str | None
) -> pd.DataFrame:
    """Run what is not finished, and write the table and the report."""
    if jobs is not None and jobs < 1:
        raise UserError(f"`jobs` must be 1 or more, not {jobs}.")
    folder.claim(runs)
    for refusal, labels in {run.refusal: run.labels for run in runs if run.refusal}.items():
        logging.getLogger("symred").warning("Skipping %s and its like: %s", labels, refusal)
    table = tabulate(runs, run_all(runs, jobs or available_cores(), scheduler), folder.path)
    write_csv(table, folder.path / "results.csv")
    write_report(table, folder.name, folder.path)
    return table
