"""The solver against published and independently computed values."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import symred

pytestmark = pytest.mark.acceptance


def test_mean_dissipation():
    flow = symred.system("kolmogorov")
    states = flow.simulate(flow.starts(64, np.random.default_rng(0)).numpy(), 600, 2.0)[:, 100:]
    mean = np.mean(states**2, dtype=float) / 14.4
    print(f"\nmean dissipation {mean:.4f}")
    assert mean == pytest.approx(0.237, rel=0.02)


@pytest.mark.shared
def test_period_of_the_stable_orbit(shared):
    flow = symred.system("kolmogorov", reynolds=13.5)
    start = np.load(shared / "reference" / "kolmogorov.npz")["on_orbit_re13_5"]

    def mismatch(time):
        # Sizes of the Fourier modes do not see the orbit's shift.
        before, after = abs(np.fft.rfft2(flow.simulate(start, 1, time)))
        return np.sum((after - before) ** 2)

    period = minimize_scalar(mismatch, bounds=(16, 21), method="bounded").x
    print(f"\nperiod {period:.4f}")
    assert period == pytest.approx(18.5274, rel=1e-3)


def test_laminar_growth_rate_at_wavenumber_four():
    flow = symred.system("kolmogorov", reynolds=40, wavenumber=4, grid=64, step=0.005)
    laminar = np.broadcast_to(-40 / 4 * np.cos(4 * np.arange(64) * 2 * np.pi / 64), (64, 64))
    disturbance = flow.starts(1, np.random.default_rng(0))[0].double().numpy()
    for _ in range(40):
        disturbance *= 1e-6 / np.linalg.norm(disturbance)
        disturbance = flow.simulate(laminar + disturbance, 1, 1.0)[1] - laminar
    rate = np.log(np.linalg.norm(disturbance) / 1e-6)
    print(f"\ngrowth rate {rate:.4f}")
    assert rate == pytest.approx(2.3534, rel=1e-3)
