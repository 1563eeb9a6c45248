"""symred's routes, each as a user calls it: with its verdict, and the same on every system."""

from dataclasses import replace

import symred

from .entries import Entry, timed

MODES = 24
"""As many as the baseline of a report has."""
WARMING = 200
"""Snapshots of a first fit, which loads compiled code and late imports."""


def equations(case):
    name = "pde" if case.periodic else "sindy"
    yield _entry(case, name, dynamics=name)


def regressions(case):
    reducer = {"name": "pod", "dimension": min(MODES, case.rows.shape[1])}
    yield _entry(case, "pod + quadratic", reducer=reducer, dynamics="quadratic")
    if case.settled:  # A linear law can follow a cycle, and neither its transient nor chaos.
        cycle = replace(case, train=case.train[case.settled :])
        yield _entry(cycle, "pod + linear", reducer=reducer, dynamics="linear")


def networks(case):
    """The defaults for fields, with the symmetry declared. A first fit would last as long."""
    yield _entry(case, "networks", warm=False, symmetry=case.symmetry)


def _entry(case, method, warm=True, **options):
    if case.periodic:
        options |= {"axes": ["time", *case.periodic], "periodic": case.periodic}
    if warm:
        symred.fit(case.train[-WARMING:], case.dt, **options)
    model, seconds = timed(symred.fit, case.train, case.dt, **options)

    def forecast(pasts):
        return model.forecast(pasts[:, -1], case.lead)[:, -1]

    dimension = model.dimension + len(model.chart.modes)
    return Entry(method, "", dimension, seconds, forecast, " ".join(model.verdict.warnings))
