"""A whole run, from its config to its report."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from symred.analysis.evaluation import evaluate
from symred.app.config.resolve import ResolvedConfig
from symred.app.pipeline.ahead import working_ahead
from symred.app.pipeline.checks import require_symmetry, unused_symmetry
from symred.app.pipeline.folders import CONFIG, METRICS, config_text, free_folder, require_free
from symred.app.pipeline.stages import Pipeline
from symred.atomic import write_text
from symred.job import available_threads, torch_defaults
from symred.library.fitting import announce, judged
from symred.library.model import Model
from symred.library.scores import Scores
from symred.packing import pack
from symred.report.page import write_report


@dataclass(frozen=True)
class Run:
    """A finished run, and where it is kept."""

    model: Model
    scores: Scores
    folder: Path


@torch_defaults()
@available_threads()
def execute(setup: ResolvedConfig, out: Path | None, name: str) -> Run:
    """Fit, score and report into `out`; by default, into the first free folder runs/NAME[-2...]."""
    pipeline = Pipeline(setup)
    require_free(folder := out or free_folder(name, pipeline), pipeline)
    # A user's module that cannot be saved should show before the training, too.
    pack([v for c in setup.config.components for _, v in c.settings if isinstance(v, nn.Module)])

    started = time.perf_counter()
    confirmed = require_symmetry(pipeline)
    if not setup.system.solver:
        pipeline.trajectories("test")  # A fault in these should show before the training.
    announce(notes := [*pipeline.notes(), *unused_symmetry(pipeline)])
    pipeline.seconds["data"] = time.perf_counter() - started
    _ = pipeline.fit.charted  # This uses every core, and the training leaves one free.
    with working_ahead(pipeline):
        _ = pipeline.fit.model

        started = time.perf_counter()
        tests = {s: pipeline.trajectories(s) for s in ("test", *setup.system.extra_tests())}
        spectrum = pipeline.true_spectrum()
        pipeline.seconds["data"] += time.perf_counter() - started

    started = time.perf_counter()
    model, trial = judged(
        pipeline.fit, tests["test"], confirmed, setup.summary, setup.shown, pipeline.found
    )
    require_free(folder, pipeline)  # Another run may have taken it meanwhile.
    write_text(folder / CONFIG, config := config_text(pipeline, folder))
    model.save(folder)

    evaluation = evaluate(trial, model.verdict, tests, spectrum)
    pipeline.seconds["evaluation"] = time.perf_counter() - started
    pipeline.seconds["of which long forecasts"] = trial.rollouts.seconds
    scores = Scores(evaluation, model.summary, notes, pipeline.seconds)
    write_report(scores.page(config), scores.pictures, folder)
    write_text(folder / METRICS, json.dumps(dict(scores), indent=2, allow_nan=False) + "\n")
    return Run(model, scores, folder)
