"""reservoirpy: echo state networks, and the polynomials of delays that are called NVAR."""

from functools import partial
from itertools import product

import numpy as np
from reservoirpy.mat_gen import uniform
from reservoirpy.nodes import NVAR, Reservoir, Ridge

from .entries import Coordinates, Entry, timed
from .systems import PAST

MOST_MODES, POLYNOMIAL_MODES, FAINT = 64, 24, 1e-5
"""Fields enter by their leading POD modes, since faint ones make forecasts unstable."""
UNITS, RADII, GAINS = (500, 2000), (0.1, 0.6), (0.15, 0.4, 1.2)
RIDGES, FIELD_RIDGES = (1e-12, 1e-9, 1e-6), (1e-5, 1e-3, 1e-1, 10.0)


def entries(case):
    """The radius and the gain are chosen on the smallest reservoir."""
    shares = Coordinates(case, MOST_MODES).pca.explained_variance_ratio_
    rank = int((shares > FAINT).sum()) if case.periodic else len(shares)
    coordinates, before = timed(Coordinates, case, rank)
    grid, errors = list(product(RADII, GAINS)), {}
    for units in UNITS:
        for radius, gain in [min(errors, key=errors.get)] if errors else grid:
            node = partial(_reservoir, units, radius, gain)
            about = ("echo state network", f"radius {radius}, gain {gain}", units)
            for entry in _with_readouts(case, coordinates, before, node, *about):
                error = case.validation_error(entry.forecast)
                errors[radius, gain] = min(error, errors.get((radius, gain), error))
                yield entry
    coordinates, before = timed(Coordinates, case, min(rank, POLYNOMIAL_MODES))
    for delays in (1, 2) if case.periodic else (2, 3, 4):
        about = ("NVAR", f"{delays} delays", delays * coordinates.train.shape[1])
        yield from _with_readouts(case, coordinates, before, partial(NVAR, delays, 2), *about)


def _reservoir(units, radius, gain):
    # The bias breaks the oddness of tanh, which the laws of these systems do not share.
    sparse = {"rc_connectivity": 5 / units, "input_connectivity": 1.0, "Win": uniform}
    return Reservoir(units, sr=radius, input_scaling=gain, bias=uniform, seed=0, **sparse)


def _with_readouts(case, coordinates, before, make, method, settings, dimension):
    """A readout gives the next state of a field, and the change of a few variables."""
    series, kept = coordinates.train, 0 if case.periodic else 1
    targets = series[1:] - kept * series[:-1]

    def driven():
        return (node := make()), node.run(series[:-1])

    (node, features), running = timed(driven)
    for ridge in FIELD_RIDGES if case.periodic else RIDGES:
        readout, seconds = timed(Ridge(ridge).fit, features, targets, warmup=PAST)
        forecast = partial(_forecast, case, coordinates, node, readout, kept)
        total = before + running + seconds
        yield Entry(method, f"{settings}, ridge {ridge}", dimension, total, forecast)


def _forecast(case, coordinates, node, readout, kept, pasts):
    ends = []
    for past in coordinates.of(pasts):
        node.reset()
        node.run(past[:-1])
        state = past[-1]
        for _ in range(case.lead):
            state = kept * state + readout.step(node.step(state))
        ends.append(state)
    return coordinates.states(np.array(ends))
