"""From trajectories in memory to a model with its verdict."""

import logging
from collections.abc import Iterable

from symred.analysis.checks import confirms, upheld
from symred.analysis.checks.data import data_checks
from symred.analysis.checks.symmetry import group_checks
from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.verdict import Trial, Verdict, judge, trials
from symred.data.trajectories import Trajectories
from symred.fitted import fields_of
from symred.interfaces import Presentation, SymmetryGroup, System
from symred.job import Job, available_threads, torch_defaults
from symred.library.model import Model
from symred.library.summary import FitSummary
from symred.machine import HEAP
from symred.model.extent import Extent
from symred.model.fit import Fit, Method

EXTENT_SAMPLE = 2048
"""Snapshots that mark out the training data: eight for each landmark."""


@torch_defaults()
@available_threads()
def fit_model(
    data: Trajectories,
    symmetry: SymmetryGroup,
    method: Method,
    job: Job = Job(),  # noqa: B008 - it is immutable
    test: Trajectories | None = None,
    summary: FitSummary = FitSummary(),  # noqa: B008
    found: System | None = None,
    verdict: bool = True,
) -> Model:
    """Fit the components of `method` to `data`, and judge the result.

    This is `symred.fit` for those who have built the objects themselves. It touches no file.

    Args:
        data: The training trajectories, in the user's own numbers.
        symmetry: Their symmetry. One that the data refutes raises `UserError`.
        method: The components, each with its settings.
        job: The seed and the device.
        test: Held-out trajectories for the verdict; by default it is reached on `data`.
        summary: The evaluation settings, and whatever else the model is to remember.
        found: Equations that were found behind the data, to test the symmetry with.
        verdict: Whether to judge the model.
    """
    fit = Fit(data, symmetry, method, job)
    upheld(group_checks(symmetry))
    announce(fit.notes())
    confirmed = confirms(upheld(data_checks(data, symmetry, found)))
    if not verdict:
        return _unjudged(fit, summary)
    return judged(fit, test, confirmed, summary, Presentation(), found)[0]


def judged(
    fit: Fit,
    test: Trajectories | None,
    confirmed: bool,
    summary: FitSummary,
    presentation: Presentation,
    found: System | None = None,
) -> tuple[Model, Trial]:
    """The fit's model, and its trial on the held-out data, or on the training data if none is.

    `confirmed` says whether the symmetry is. The verdict mentions any system that was `found`.
    """
    HEAP.trim()
    settings = summary.evaluation
    train = EvaluationData(fit.model, presentation, fit.data, settings)
    held_out = EvaluationData(fit.model, presentation, test, settings) if test else None
    tried = trials(train, held_out, fit.baseline, fit.charted.time_scale)
    verdict = judge(tried, confirmed, test is not None, (found.title() or "") if found else "")
    model = _unjudged(fit, summary.replace(baseline=fit.baseline)).replace(verdict=verdict)
    HEAP.trim()
    return model, tried[-1]


def _unjudged(fit: Fit, summary: FitSummary) -> Model:
    """The fit's model, with what it is to remember of the training data."""
    summary = summary.replace(
        components=summary.components | fit.components(),
        snapshots=len(fit.data),
        noise=fit.charted.noise,
    )
    sample = fit.normalisation.of(fit.data).sample(EXTENT_SAMPLE).double()
    controls = fit.data.controls_at(fit.data.sample_indices(EXTENT_SAMPLE))
    extent = Extent.of(fit.model, sample, controls)
    return Model(**fields_of(fit.model), verdict=Verdict.unknown(), extent=extent, summary=summary)


def announce(notes: Iterable[str]) -> None:
    """Tell the user whatever was guessed or changed in reading and scaling the data."""
    for note in notes:
        logging.getLogger("symred").warning("%s", note)
