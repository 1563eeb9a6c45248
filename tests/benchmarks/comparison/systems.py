"""The systems of the comparison, and the one measure of error."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.integrate import solve_ivp

import symred

PAST = 50
"""The snapshots up to a start that a forecast may read, for its delays or its reservoir."""
VALIDATION_STARTS, TEST_STARTS = 12, 40
ASTRAY = 2.0
"""The most that one forecast counts, so that one that diverges leaves its model a score."""
TRANSIENT, HELD_OUT = 400, 1500
"""Snapshots that are dropped from each simulation, and those of each held-out part."""


@dataclass(frozen=True, eq=False)
class Case:
    """Three parts (time, *state) of one run, and the steps after which forecasts are compared."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    dt: float
    lead: int
    periodic: dict | None = None
    """The length of each axis; None for a few variables."""
    symmetry: dict | None = None
    forcing: np.ndarray | None = None
    """The shape of the steady force on a flow. Only pysindy is told it."""
    settled: int | None = None
    """The snapshot from which the training data is periodic. Only linear laws are told it."""

    @cached_property
    def rows(self):
        return self.train.reshape(len(self.train), -1)

    def validation_error(self, forecast):
        return self._error(forecast, self.validation, VALIDATION_STARTS)

    def test_error(self, forecast):
        return self._error(forecast, self.test, TEST_STARTS)

    def _error(self, forecast, data, count):
        """The mean distance to the truth, over that between two random snapshots.

        `forecast` leads from pasts (start, PAST, *state) to the states `lead` steps on.
        """
        starts = np.linspace(PAST - 1, len(data) - self.lead - 1, count).astype(int)
        with np.errstate(all="ignore"):
            later = forecast(data[starts[:, None] + np.arange(1 - PAST, 1)]).reshape(count, -1)
            rows = data.reshape(len(data), -1)
            misses = np.linalg.norm(later - rows[starts + self.lead], axis=1)
        apart = np.linalg.norm(rows - np.random.default_rng(0).permutation(rows), axis=1).mean()
        return float(np.fmin(misses / apart, ASTRAY).mean())


@cache
def lorenz():
    def rates(_, state):
        x, y, z = state
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    times = 0.02 * np.arange(TRANSIENT + 5000 + 2 * HELD_OUT)
    run = solve_ivp(rates, (0, times[-1]), [1, 1, 1], "DOP853", times, rtol=1e-11, atol=1e-11)
    return Case(*_parts(run.y.T), dt=0.02, lead=100)


@cache
def kuramoto_sivashinsky(length, grid, lead):
    system = symred.system("kuramoto-sivashinsky", length=length, grid=grid)
    symmetry = {"translate": ["x"], "generators": [{"reflect": ["x"], "sign": -1}]}
    return Case(*_simulated(system, 8000, 0.25), 0.25, lead, {"x": length}, symmetry)


@cache
def kolmogorov(n, reynolds, grid, snapshots, dt, lead):
    system = symred.system("kolmogorov", wavenumber=n, reynolds=reynolds, grid=grid)
    forcing = np.tile(np.cos(n * 2 * np.pi * np.arange(grid) / grid), (grid, 1))
    periodic, symmetry = dict.fromkeys("xy", 2 * np.pi), system.symmetry()
    return Case(*_simulated(system, snapshots, dt), dt, lead, periodic, symmetry, forcing)


def cylinder_wake(shared):
    """Nine POD coefficients of one run, which leaves the steady flow and settles on a cycle."""
    coefficients = np.loadtxt(shared / "data" / "cylinder_pod.dat")[:, 1:]
    return Case(*np.split(coefficients, [2000, 2400]), dt=0.1, lead=200, settled=1500)


def _simulated(system, snapshots, dt):
    start = system.starts(1, np.random.default_rng(0))[0].double().numpy()
    return _parts(system.simulate(start, TRANSIENT + snapshots + 2 * HELD_OUT - 1, dt))


def _parts(run):
    """Another run could be a shifted or mirrored copy, which only a symmetry lets a model know."""
    return np.split(run[TRANSIENT:], [-2 * HELD_OUT, -HELD_OUT])


SYSTEMS = {
    "lorenz": ("Lorenz", lorenz),
    "ks22": ("Kuramoto-Sivashinsky, L = 22", lambda: kuramoto_sivashinsky(22.0, 64, 80)),
    "ks44": ("Kuramoto-Sivashinsky, L = 44", lambda: kuramoto_sivashinsky(44.0, 128, 40)),
    "kolmogorov2": ("Kolmogorov, n = 2", lambda: kolmogorov(2, 14.4, 32, 4000, 0.5, 20)),
    "kolmogorov4": ("Kolmogorov, n = 4", lambda: kolmogorov(4, 40.0, 48, 4000, 0.25, 8)),
    "wake": ("Cylinder wake", cylinder_wake),
}
"""By name: the title, and what makes the case."""
