"""A whole run, from its config to its report."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symred.analysis.evaluation import evaluate
from symred.app.config.resolve import ResolvedConfig
from symred.app.pipeline.ahead import working_ahead
from symred.app.pipeline.checks import require_symmetry
from symred.app.pipeline.folders import CONFIG, METRICS, config_text, free_folder, require_free
from symred.app.pipeline.judging import announce, judged
from symred.app.pipeline.stages import Pipeline
from symred.atomic import write_text
from symred.job import available_threads, torch_defaults
from symred.library.model import Model
from symred.report.page import write_report


@dataclass(frozen=True)
class Run:
    model: Model
    metrics: dict[str, Any]
    folder: Path


@torch_defaults()
@available_threads()
def execute(setup: ResolvedConfig, out: Path | None, name: str) -> Run:
    """Fit, score and report into `out`; by default, into the first free folder runs/NAME[-2...]."""
    pipeline = Pipeline(setup)
    require_free(folder := out or free_folder(name, pipeline), pipeline)

    started = time.perf_counter()
    findings = require_symmetry(pipeline)
    if not setup.system.solver:
        pipeline.trajectories("test")  # A fault in these should show before the training.
    with working_ahead(pipeline):
        notes = announce(pipeline)
        pipeline.seconds["data"] = time.perf_counter() - started
        _ = pipeline.fit.model

        started = time.perf_counter()
        tests = {s: pipeline.trajectories(s) for s in ("test", *setup.system.extra_tests())}
        spectrum = pipeline.true_spectrum()
        pipeline.seconds["data"] += time.perf_counter() - started

    started = time.perf_counter()
    model, trial = judged(pipeline, tests["test"], findings)
    require_free(folder, pipeline)  # Another run may have taken it meanwhile.
    write_text(folder / CONFIG, config := config_text(pipeline, folder))
    model.save(folder)

    evaluation = evaluate(trial, model.verdict, tests, spectrum)
    pipeline.seconds["evaluation"] = time.perf_counter() - started
    pipeline.seconds["of which long forecasts"] = trial.rollouts.seconds
    metrics = evaluation.metrics() | {
        "components": {key: choice.name for key, choice in setup.config.choices.items()},
        "notes": notes,
        "noise": pipeline.fit.charted.noise,
        "seconds": pipeline.seconds,
    }
    write_report(evaluation, metrics, config, folder)
    write_text(folder / METRICS, json.dumps(metrics, indent=2, allow_nan=False) + "\n")
    return Run(model, metrics, folder)
