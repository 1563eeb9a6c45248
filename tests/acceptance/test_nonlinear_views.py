"""Three-variable chaos behind views that no linear encoder undoes, at default settings."""

import json
import time
import warnings

import numpy as np
import pytest

import symred

pytestmark = [pytest.mark.acceptance, pytest.mark.shared]
PERIOD, FITTED, HELD_OUT = 100, 5000, 1000
"""In snapshots."""
SYSTEMS = [
    "Bouali2", "LuChen", "MooreSpiegel", "PanXuZhou", "RikitakeDynamo",
    "SprottB", "SprottH", "SprottK", "SprottM", "WangSun",
]  # fmt: skip
"""The search was designed on others, apart from a fix for MooreSpiegel and PanXuZhou."""


def path_of(system, solved):
    powers, coefficients = np.array(system["powers"]), np.array(system["coefficients"])

    def rate(*state):
        return (np.array(state) ** powers).prod(1) @ coefficients

    return solved(rate, system["start"], system["dt"], 500 + FITTED + HELD_OUT)[500:]


def outcome(system, states):
    """The terms beyond the true number, the error after one period, and the seconds of CPU."""
    began = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", symred.ModelWarning)
        model = symred.fit(states[:FITTED], system["dt"], reducer="sindy-ae", dynamics="sindy")
        seconds, starts = time.process_time() - began, np.arange(FITTED, len(states) - PERIOD, 20)
        missed = model.forecast(states[starts], PERIOD)[:, -1] - states[starts + PERIOD]
    error = np.linalg.norm(missed, axis=1).mean() / np.sqrt(states.var(0).sum())
    extra = model.dynamics.equations.terms - np.count_nonzero(system["coefficients"])
    return extra, error, seconds


def test_sparse_equations_that_forecast(shared, solved, viewed):
    systems = json.loads((shared / "data" / "chaotic_systems.json").read_text())
    found = 0
    for seed, system in enumerate(s for s in systems if s["name"] in SYSTEMS):
        kind = ("bumps", "tanh")[seed % 2]
        extra, error, seconds = outcome(system, viewed(path_of(system, solved), kind, seed))
        print(f"\n{system['name']}, {kind}: {extra:+} terms, error {error:.3f}, {seconds:.0f} s")
        found += extra <= 1 and error < 0.1
    assert found >= 8
