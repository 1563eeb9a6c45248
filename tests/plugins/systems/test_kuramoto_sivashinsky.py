import numpy as np
import pytest

import symred

X = np.arange(64) * 22 / 64
K = 2 * np.pi * 2 / 22


def test_a_small_wave_grows_at_the_linear_rate():
    later = symred.system("kuramoto-sivashinsky").simulate(1e-8 * np.sin(K * X), 1, 5.0)[1]
    np.testing.assert_allclose(later, 1e-8 * np.exp(5 * (K**2 - K**4)) * np.sin(K * X), atol=1e-14)


@pytest.mark.parametrize("grid", [65, 512])
def test_matrices_and_ffts_agree_on_any_grid(grid):
    def later(size):
        x = np.arange(size) * 22 / size
        start = np.sin(K * x) + np.cos(K * x / 2)
        system = symred.system("kuramoto-sivashinsky", grid=size, step=0.05)
        return np.fft.rfft(system.simulate(start, 1, 10.0)[1], norm="forward")[:16]

    np.testing.assert_allclose(later(grid), later(64), atol=1e-6)


def test_the_two_cell_equilibrium_has_its_published_energy():
    # Cvitanović, Davidchack and Siminos (2010). It attracts within the odd, half-period states.
    system, state = symred.system("kuramoto-sivashinsky"), np.sin(K * X)
    for _ in range(10):
        state = system.simulate(state, 1, 20.0)[1]
        state = np.tile((state[:32] - np.roll(state[31::-1], 1)) / 2, 2)
    assert abs(np.mean(state**2) / 2 - 0.4382) < 1e-4
