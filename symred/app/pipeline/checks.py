"""Running the laws on a config: the cheap ones before any run, and all for `symred check`."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from symred.analysis.checks import confirms, upheld
from symred.analysis.checks.data import data_checks
from symred.analysis.checks.model import chart_checks, model_checks
from symred.analysis.checks.symmetry import group_checks, stepper_checks
from symred.app.config.resolve import ResolvedConfig
from symred.app.pipeline.stages import Pipeline
from symred.errors import UserError
from symred.interfaces import Finding
from symred.job import torch_defaults
from symred.library.detection import left_out, search_symmetry
from symred.library.fitting import announce

REHEARSAL_SNAPSHOTS, REHEARSAL_LENGTH, REHEARSAL_STEPS = 2000, 250, 3
"""Just enough for every stage to run. No check depends on how good the fit is."""


def symmetry_findings(pipeline: Pipeline) -> Iterator[Finding]:
    """What the system's solver, or else its data, says of the declared symmetry."""
    system, symmetry, dt = pipeline.setup.system, pipeline.setup.symmetry, pipeline.config.data.dt
    yield from (proofs := system.proofs(symmetry))
    if not system.solver:
        found = None if symmetry.is_trivial else pipeline.found
        yield from data_checks(pipeline.train, symmetry, found)
    elif dt and not proofs:
        yield from stepper_checks(system.solver, symmetry, dt)


def require_symmetry(pipeline: Pipeline) -> bool:
    """Refuse a symmetry that is no group, or is refuted. Returns whether it is confirmed."""
    upheld(group_checks(pipeline.setup.symmetry))
    return confirms(upheld(symmetry_findings(pipeline)))


def unused_symmetry(pipeline: Pipeline) -> list[str]:
    """A sentence on any symmetry that a quick look confirms, and that the config leaves out."""
    system, data, names = pipeline.setup.system, pipeline.train, []
    with suppress(UserError):  # Data that the search cannot take may still give a model.
        found = search_symmetry(system, data, system if system.solver else pipeline.found, False)
        names = [one.name for one in left_out(found, pipeline.setup.symmetry, system, data)]
    sentence = (
        f"The data has a symmetry that this run leaves out: {'; '.join(names)}. A model that uses "
        'it needs less data. Set symmetry = "auto", or see `symred symmetry`.'
    )
    return [sentence] * bool(names)


@torch_defaults()
def all_findings(setup: ResolvedConfig) -> list[Finding]:
    """Rehearses the whole fit on little data and a few training steps, in a cache of its own."""
    data = setup.config.data
    if setup.system.solver:
        snapshots = min(data.snapshots or REHEARSAL_SNAPSHOTS, REHEARSAL_SNAPSHOTS)
        data = data.model_copy(
            update={"snapshots": snapshots, "length": min(data.length, REHEARSAL_LENGTH)}
        )
    small = replace(setup, config=setup.config.model_copy(update={"data": data}))
    with tempfile.TemporaryDirectory() as cache:
        pipeline = Pipeline(small, Path(cache), REHEARSAL_STEPS)
        announce(pipeline.notes())
        findings = [*group_checks(setup.symmetry), *symmetry_findings(pipeline)]
        if all(finding.holds is not False for finding in findings):
            fit = pipeline.fit
            findings += [
                *chart_checks(fit.chart, fit.normalised),
                *model_checks(fit.model, fit.normalised),
            ]
    return findings
