"""symred's routes: each as a user calls it, and then without the verdict and tuned as peers are."""

from dataclasses import replace

import numpy as np

import symred

from .entries import Entry, timed

MODES = 24
"""As many as the baseline of a report has."""
WARMING = 200
"""Snapshots of a first fit, which loads compiled code and late imports."""
SNAPSHOTS = {0: (1000, 5000), 1: (60, 250, 2000), 2: (20, 40, 200)}
"""By the number of axes: the parts of the data that equations are fitted to, as for pysindy."""
DELAYS = (2, 4)


def equations(case):
    name = "pde" if case.periodic else "sindy"
    yield _entry(case, name, dynamics=name)


def regressions(case):
    yield _entry(case, "pod + quadratic", reducer=_pod(case), dynamics="quadratic")


def networks(case):
    """The defaults for fields, with the symmetry declared. A first fit would last as long."""
    yield _entry(case, "networks", warm=False, symmetry=case.symmetry)


def unjudged(case):
    """No peer judges its models either. A linear law can follow a cycle, but not its transient."""
    if case.settled:
        cycle = replace(case, train=case.train[case.settled :])
        linear = {"dynamics": "linear", "verdict": False}
        yield _entry(cycle, "pod + linear", reducer=_pod(case), **linear)
        for delays in DELAYS:
            method = f"pod + linear, {delays} delays"
            yield _entry(cycle, method, reducer=_pod(case, delays), delays=delays, **linear)
        return
    name = "pde" if case.periodic else "sindy"
    for count in SNAPSHOTS[len(case.periodic or ())]:
        part = replace(case, train=case.train[:count])
        yield _entry(part, f"{name}, {count:,} snapshots", dynamics=name, verdict=False)


def _pod(case, delays=1):
    return {"name": "pod", "dimension": min(MODES, delays * case.rows.shape[1])}


def _entry(case, method, warm=True, **options):
    if case.periodic:
        options |= {"axes": ["time", *case.periodic], "periodic": case.periodic}
    if warm:
        symred.fit(case.train[-WARMING:], case.dt, **options)
    model, seconds = timed(symred.fit, case.train, case.dt, **options)

    def forecast(pasts):
        if "delays" not in options:
            return model.forecast(pasts[:, -1], case.lead)[:, -1]
        starts = np.stack([model.embed(past)[-1] for past in pasts])
        return model.forecast(starts, case.lead)[:, -1, 0]

    dimension = model.dimension + len(model.chart.modes)
    remark = " ".join(model.verdict.warnings) if options.get("verdict", True) else ""
    return Entry(method, "", dimension, seconds, forecast, remark)
