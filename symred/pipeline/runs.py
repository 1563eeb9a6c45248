"""A whole run, and the folder that it fills."""

import json
import os
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from symred.atomic import DRAFT_PREFIX, write_text
from symred.config.resolve import Setup
from symred.errors import UserError
from symred.evaluation import evaluate
from symred.interfaces import SimulatedSystem
from symred.model import Model
from symred.pipeline.ahead import working_ahead
from symred.pipeline.checks import require_symmetry
from symred.pipeline.stages import Pipeline
from symred.report.page import write_report

CONFIG, METRICS = "config.toml", "metrics.json"


@dataclass(frozen=True)
class Run:
    model: Model
    metrics: dict[str, Any]
    folder: Path


def execute(setup: Setup, out: Path | None, name: str) -> Run:
    """Fit, score and report into `out`; by default, into the first free folder runs/NAME[-2...]."""
    pipeline = Pipeline(setup)
    config = config_text(pipeline)
    numbered = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
    folder = out or next(path for path in numbered if _is_free(path, config))
    _require_free(folder, config)

    started = time.perf_counter()
    require_symmetry(pipeline)
    if not isinstance(setup.system, SimulatedSystem):
        pipeline.trajectories("test")  # A fault in these should show before the training.
    with working_ahead(pipeline):
        train = pipeline.train
        pipeline.seconds["data"] = time.perf_counter() - started
        model = pipeline.model

        started = time.perf_counter()
        tests = {s: pipeline.trajectories(s) for s in ("test", *setup.system.extra_tests())}
        spectrum = pipeline.true_spectrum()
        pipeline.seconds["data"] += time.perf_counter() - started

    _require_free(folder, config)  # Another run may have taken it meanwhile.
    write_text(folder / CONFIG, config)
    model.save(folder)

    started = time.perf_counter()
    evaluation = evaluate(model, pipeline.baseline(), setup, train, tests, spectrum)
    pipeline.seconds["evaluation"] = time.perf_counter() - started
    pipeline.seconds["of which long forecasts"] = evaluation.long_time.seconds
    metrics = evaluation.metrics() | {"noise": pipeline.charted.noise, "seconds": pipeline.seconds}
    write_report(evaluation, metrics, folder)
    write_text(folder / METRICS, json.dumps(metrics, indent=2, allow_nan=False) + "\n")
    return Run(model, metrics, folder)


def config_text(pipeline: Pipeline) -> str:
    """Its key tells this run from one with the same settings but other data files or code."""
    return f"# Run {pipeline.key}, with every setting resolved.\n{pipeline.config.as_toml()}"


def is_finished(folder: Path, config: str) -> bool:
    return (folder / METRICS).is_file() and _is_free(folder, config)


def _is_free(folder: Path, config: str) -> bool:
    """Whether the folder is new, empty, or this very run's from an earlier try."""
    if (folder / CONFIG).is_file():
        return (folder / CONFIG).read_bytes().splitlines() == config.encode().splitlines()
    if folder.is_dir():
        return all(entry.name.startswith(DRAFT_PREFIX) for entry in folder.iterdir())
    return not folder.exists()


def _require_free(folder: Path, config: str) -> None:
    if not _is_free(folder, config):
        holds = "another run" if (folder / CONFIG).exists() else "other files"
        state = f"holds {holds}" if folder.is_dir() else "is a file"
        raise UserError(f"{folder} {state}, which stays as it is. Choose another --out.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UserError(f"Cannot write to {folder}: {nearest} is not a writable folder.")
