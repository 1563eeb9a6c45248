"""From a pipeline to a model with its verdict: the one way that `fit` and `run` both take."""

import logging
from collections.abc import Sequence

from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.verdict import Trial, judge, trials
from symred.app.pipeline.stages import Pipeline
from symred.data.trajectories import Trajectories
from symred.interfaces import Finding
from symred.library.model import Model
from symred.model.extent import Extent

EXTENT_SAMPLE = 2048


def announce(pipeline: Pipeline) -> list[str]:
    """Log whatever was guessed or changed in reading and scaling the data, and return that."""
    notes = [*pipeline.setup.system.notes(), *pipeline.fit.notes()]
    for note in notes:
        logging.getLogger("symred").warning("%s", note)
    return notes


def judged(
    pipeline: Pipeline, test: Trajectories | None, symmetry: Sequence[Finding]
) -> tuple[Model, Trial]:
    """The model, and its trial on the held-out data, or on the training data if none is."""
    fit, system, settings = pipeline.fit, pipeline.setup.system, pipeline.config.evaluation
    train = EvaluationData(fit.model, system, fit.data, settings)
    held_out = EvaluationData(fit.model, system, test, settings) if test else None
    tried = trials(train, held_out, pipeline.baseline(), fit.charted.time_scale)
    parts = {name: getattr(fit.model, name) for name in type(fit.model).model_fields}
    extent = Extent.of(fit.model, train.test.sample(EXTENT_SAMPLE).double())
    return Model(**parts, verdict=judge(tried, symmetry), extent=extent), tried[-1]
