"""A study's table: one row a run, in measures that do not depend on a system's units."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from symred.app.pipeline.folders import METRICS
from symred.app.studies.plan import PlannedRun
from symred.atomic import write_text

MEASURES = {
    "dimension": "dimension",
    "estimate_low": "estimate, low",
    "estimate_high": "estimate, high",
    "mse": "MSE",
    "relative_mse": "MSE / variance",
    "error_early": "early tracking error",
    "error_late": "late tracking error",
    "distribution_distance": "distribution distance",
    "equivariance_error": "equivariance error",
    "exit_agreement": "agreement on exits",
    "diverged": "share diverged",
    "frozen": "share frozen",
    "fit_seconds": "seconds to fit",
    "forecast_seconds": "seconds to forecast",
    "evaluation_seconds": "seconds to score",
}
FITTED_STAGES = ("chart", "basis", "reducer", "dynamics", "classifier")


def tabulate(runs: list[PlannedRun], failures: Mapping[Path, str], out: Path) -> pd.DataFrame:
    """One row for each run, with its status and its measures."""
    rows = []
    for run in runs:
        if run.refusal:
            row: dict[str, Any] = {"status": f"skipped: {run.refusal}"}
        elif run.finished:
            row = {"status": "ok", "folder": run.folder.relative_to(out).as_posix()}
            row |= _measures(json.loads((run.folder / METRICS).read_text(encoding="utf-8")))
        else:
            row = {"status": f"failed: {failures.get(run.folder, 'it left no results')}"}
        rows.append(run.labels | row)
    table = pd.DataFrame(rows, columns=[*runs[0].labels, "status", *MEASURES, "folder"])
    return table.astype(dict.fromkeys(MEASURES, float))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the table so that a spreadsheet shows every label as text."""

    def as_text(cell: Any) -> Any:
        """A spreadsheet would run a cell that begins like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    write_text(
        path, table.map(as_text).rename(columns=as_text).to_csv(index=False, lineterminator="\n")
    )


def _measures(metrics: Mapping[str, Any]) -> dict[str, Any]:
    errors, forecasts = list(metrics["tracking"]["aligned"].values()), metrics["forecasts"]
    estimate, seconds = metrics["dimension_estimate"] or {}, metrics["seconds"]
    asymmetry = [found["error"] for found in metrics["equivariance"].values()]
    return {
        "dimension": metrics["dimension"],
        "estimate_low": None if estimate.get("bound_only") else estimate.get("low"),
        "estimate_high": estimate.get("high"),
        "mse": metrics["reconstruction"]["mse"],
        "relative_mse": metrics["reconstruction"]["relative"],
        "error_early": errors[0],
        "error_late": errors[-1],
        "distribution_distance": next(
            (d["model"] for d in metrics["distributions"].values()), None
        ),
        "equivariance_error": None if None in asymmetry else max(asymmetry, default=None),
        "exit_agreement": (metrics["classifier_agreement"] or {}).get("exits"),
        "diverged": forecasts["diverged"] / forecasts["count"],
        "frozen": forecasts["frozen"] / forecasts["count"],
        "fit_seconds": sum(seconds.get(stage, 0) for stage in FITTED_STAGES),
        "forecast_seconds": seconds.get("of which long forecasts"),
        "evaluation_seconds": seconds["evaluation"],
    }
