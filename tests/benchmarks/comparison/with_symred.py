"""symred's routes, each as a user calls it: with its verdict, and the same on every system."""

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
    # A linear law can follow a cycle, and no chaos.
    for name in ("quadratic", "linear") if case.settled else ("quadratic",):
        yield _entry(case, f"pod + {name}", reducer=reducer, dynamics=name)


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
