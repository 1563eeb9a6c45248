"""The states that best explain a series, under equations that are given."""

from dataclasses import replace

import numpy as np

from symred.data.controls import ControlSpace
from symred.data.samples import Samples
from symred.errors import UserError
from symred.numerics.compiled import Array
from symred.numerics.equations import Equations
from symred_plugins.sindy.laws.law import Law, rates_known
from symred_plugins.sindy.laws.translation import entries_of
from symred_plugins.sindy.likelihood.paths import Paths
from symred_plugins.sindy.measurements.record import Record


def smoothed_states(
    equations: Equations, samples: Samples, dt: float, space: ControlSpace, lagged: bool
) -> Array:
    """The equations' variables (time, variable) on the longest paths that miss only by noise."""
    size, given = equations.size, equations.library.centre
    centre = np.zeros(equations.library.variables) if given is None else given.double().numpy()
    if equations.discrete and not np.allclose(samples.times.diff(), dt, 1e-3, 0):
        raise UserError("A map needs one sample for each step. Mark those that are missing by NaN.")
    record = Record.of(
        [samples],
        equations.order,
        centre[:size],
        np.zeros(size) if equations.turns is None else equations.turns.double().numpy(),
    ).driven([samples], space, centre[size:])
    record = replace(record.as_map(), lagged=lagged) if equations.discrete else record
    law = Law((), np.zeros(0), (*entries_of(equations), *rates_known(size, equations.order)))
    paths, fit = Paths.of(record).resolving(law)
    paths, fit = paths.calibrated(paths.refined(fit))
    fit = paths.refined(fit)
    while longer := paths.lengthened(fit):
        tried, found = longer[0].calibrated(longer[1])
        if not tried.is_noise(found := tried.refined(found)):
            break
        paths, fit = tried, found
    rows = np.searchsorted(record.times, samples.times.numpy())
    return np.asarray(paths.path(fit)[rows, :size] + centre[:size])
