"""Equations of small systems, at default settings: chaotic ones, ODEBench, and under a symmetry."""

import numpy as np
import pytest

import symred

pytestmark = pytest.mark.acceptance


@pytest.mark.shared
@pytest.mark.parametrize(("noise", "share"), [(0, 80 / 82), (0.01, 77 / 82), (0.05, 66 / 82)])
def test_the_chaotic_systems(equation_sets, shared, noise, share):
    systems, missed, overrated, underrated = equation_sets.load(shared / "data")[0], [], [], []
    for system in systems:
        model = symred.fit(list(equation_sets.with_noise(system.runs, noise)), system.dt)
        found, identified = equation_sets.by_powers(model), model.verdict.equations == "identified"
        exact = found.keys() == system.terms().keys()
        missed += [system.name] * (not exact)
        overrated += [system.name] * bool(identified and system.error(found) > 0.1)
        underrated += [system.name] * (exact and not identified)
    print(
        f"\n{noise:.0%} noise: {len(systems) - len(missed)} of {len(systems)} exact, not {missed}; "
        f"identified but over 10% off: {overrated}; exact but approximate: {underrated}",
        flush=True,
    )
    assert len(systems) - len(missed) >= share * len(systems)
    assert len(overrated) <= len(systems) / 82
    assert len(underrated) <= 12 / 82 * len(systems)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("sigma", "dropped", "same", "other"), [(0, 0, 61, 56), (0.05, 0, 55, 38), (0.05, 0.5, 52, 34)]
)
def test_odebench(equation_sets, shared, sigma, dropped, same, other):
    systems, followed, overrated = equation_sets.load(shared / "data")[1], [], []
    for system in systems:
        times, samples = equation_sets.measured(system.paths[0], sigma, dropped, system.id)
        model = symred.fit(samples, times=times)
        forecasts = model.forecast(system.paths[:, 0], times=equation_sets.TIMES)
        followed.append([*map(equation_sets.follows, forecasts, system.paths, strict=True)])
        if model.verdict.equations == "identified" and not followed[-1][1]:
            overrated.append(system.id)
    counts = np.sum(followed, 0)
    chaotic = {55, 59, 61}
    print(
        f"\nσ = {sigma}, {dropped:.0%} dropped: {counts} of {len(systems)} from the same and the "
        f"other start; identified but wrong from the other: {overrated}",
        flush=True,
    )
    assert (counts >= np.array([same, other]) / 63 * len(systems)).all()
    assert len(set(overrated) - chaotic) <= 3 / 63 * len(systems)


def lorenz(x, y, z):
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]


def halvorsen(x, y, z):
    return [-1.4 * a - 4 * b - 4 * c - b * b for a, b, c in ((x, y, z), (y, z, x), (z, x, y))]


def stuart_landau(x, y):
    return [x - 2 * y - x * (x * x + y * y), 2 * x + y - y * (x * x + y * y)]


SYMMETRIC = {
    "lorenz": (lorenz, [-8, 7, 27], 0.01, {"generators": [{"sign": [-1, -1, 1]}]}),
    "halvorsen": (halvorsen, [-5, 0, 0], 0.02, {"generators": [{"permute": [1, 2, 0]}]}),
    "stuart-landau": (stuart_landau, [0.05, 0], 0.02, {"phase": True}),
}
LEVELS = (0.05, 0.1, 0.2, 0.4)


@pytest.mark.parametrize("name", SYMMETRIC)
def test_a_known_symmetry_lets_a_system_bear_more_noise(equation_sets, solved, name):
    rate, start, dt, symmetry = SYMMETRIC[name]
    data = solved(rate, start, dt, 1000)

    def terms(samples, declared):
        states = (samples @ [1, 1j])[:, None] if "phase" in symmetry else samples
        return equation_sets.by_powers(symred.fit(states, dt, symmetry=declared)).keys()

    true, exact = terms(data, None), np.zeros((2, len(LEVELS)), int)
    for row, declared in zip(exact, (None, symmetry), strict=True):
        for column, noise in enumerate(LEVELS):
            draws = (equation_sets.with_noise(data, noise, seed) for seed in range(3))
            row[column] = sum(terms(samples, declared) == true for samples in draws)
    print(f"\n{name}: exact of 3 at {LEVELS}: {exact[0]} without, {exact[1]} with", flush=True)
    assert len(true) == {"lorenz": 7, "halvorsen": 12, "stuart-landau": 8}[name]
    assert exact[1].sum() >= exact[0].sum()
    assert exact[1, 0] == 3
