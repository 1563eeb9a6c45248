"""Runs of systems with parameters or inputs, from a solver that is not symred's."""

from itertools import pairwise

import numpy as np
from scipy.integrate import solve_ivp

ACCURATE = {"rtol": 1e-10, "atol": 1e-10}
RHOS = [0.6, 5.0, 12.0, 20.0, 28.0, 38.0]


def lorenz(rho, start, steps=500):
    """In steps of 0.01."""

    def rates(_, s):
        return [10 * (s[1] - s[0]), s[0] * (rho - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]

    times = 0.01 * np.arange(steps)
    return solve_ivp(rates, times[[0, -1]], start, t_eval=times, **ACCURATE).y.T


def noisy_lorenz(seed):
    """One run of five time units at each of `RHOS`, with 0.5% of the rms of them all as noise."""
    rng = np.random.default_rng(seed)
    runs = np.array([lorenz(rho, rng.uniform([-10, -10, 5], [10, 10, 25])) for rho in RHOS])
    return list(runs + 0.005 * np.sqrt(np.mean(runs**2)) * rng.standard_normal(runs.shape))


def three_tones(t):
    return np.sin(1.2 * t) + 0.6 * np.cos(0.37 * t + 1) + 0.4 * np.sin(2.9 * t)


def two_tones(t):
    return 1.1 * np.cos(0.8 * t) + 0.3 * np.sin(2.1 * t)


def duffing(force, steps, dt=0.05, held=False):
    """The states (x, v) of x'' = u - 0.3 x' - x - x³, and the input u at the same times."""

    def rates(t, s, u=None):
        return [s[1], (force(t) if u is None else u) - 0.3 * s[1] - s[0] - s[0] ** 3]

    times, states = dt * np.arange(steps), [[0.5, 0.0]]
    if not held:
        return solve_ivp(rates, times[[0, -1]], states[0], t_eval=times, **ACCURATE).y.T, force(
            times
        )
    for span in pairwise(times):
        states.append(
            solve_ivp(rates, span, states[-1], args=[force(span[0])], **ACCURATE).y[:, -1]
        )
    return np.array(states), force(times)


def van_der_pol(mu, force, steps, dt=0.05):
    """The states of x' = mu (x - x³/3) - y, y' = x - u, and the input u at the same times."""

    def rates(t, s):
        return [mu * (s[0] - s[0] ** 3 / 3) - s[1], s[0] - force(t)]

    times = dt * np.arange(steps)
    return solve_ivp(rates, times[[0, -1]], [0.5, 0], t_eval=times, **ACCURATE).y.T, force(times)


def embedded(states, points=32):
    """As the amplitudes of Legendre polynomials: each variable, and then its cube."""
    modes = np.polynomial.legendre.legvander(np.linspace(-1, 1, points), 2 * states.shape[1] - 1)
    return np.c_[states, states**3] @ modes.T
