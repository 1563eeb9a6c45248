"""Parameters and inputs in equations of fields, and in equations behind a view."""

import time

import numpy as np
import pytest

import symred

pytestmark = [pytest.mark.acceptance, pytest.mark.filterwarnings("ignore::symred.ModelWarning")]


def miss(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true - true.mean(0))


@pytest.mark.parametrize(("kind", "noise"), [("held", 0), ("smooth", 0.05)])
@pytest.mark.parametrize(
    "name", ["pushed_cells", "stirred_burgers", "pumped_waves", "seasons", "breathing_flow"]
)
def test_a_field_under_another_input(field_sets, name, kind, noise):
    case, other = getattr(field_sets, name)(kind, seed=2), getattr(field_sets, name)(kind, 41, 3)
    model = symred.fit(case.noisy(noise, seed=2), dynamics="pde", **case.arguments())
    worst = field_sets.worst_error(model.dynamics.field_equations, case.truth)
    error = miss(model.forecast(other.data[0], 40, **other.said), other.data)
    print(f"\n{name}, {kind}: worst {worst:.1e}, forecast {error:.1e}, {model.verdict.equations}")
    assert max(worst, error) < (0.05 if noise else 1e-3)
    # A finely sampled input is nearly linear between its samples, and noise hides the difference.
    assert set(model.control_space.between.values()) <= ({kind, "linear"} if noise else {kind})


def through_tanh(states):
    draw = np.random.default_rng(1).standard_normal
    return np.tanh(
        np.tanh(0.8 * states @ draw((states.shape[1], 16)) + draw(16)) @ draw((16, 64)) / 2
    )


def lorenz(driven):
    rhos, starts = [22.0, 26.0, 32.0, 38.0], np.random.default_rng(1).uniform(5, 15, (4, 3))
    runs = [driven.lorenz(rho, start, 1300) / 40 for rho, start in zip(rhos, starts, strict=True)]
    true = driven.lorenz(29.0, [1, 2, 20], 500)[400:] / 40
    return runs, 0.01, {"parameters": {"rho": rhos}}, true, {"parameters": {"rho": 29.0}}


def duffing(driven):
    (run, force), (true, other) = (
        driven.duffing(tones, steps, 0.2, held=True)
        for tones, steps in ((driven.three_tones, 800), (driven.two_tones, 200))
    )
    return [run / 2], 0.2, {"inputs": {"u": [force]}}, true / 2, {"inputs": {"u": other}}


def van_der_pol(driven):
    mus = [0.5, 1.0, 1.5]
    runs, forces = zip(
        *(driven.van_der_pol(mu, driven.three_tones, 1200) for mu in mus), strict=True
    )
    true, other = driven.van_der_pol(0.8, driven.two_tones, 400)
    given = {"parameters": {"mu": mus}, "inputs": {"u": list(forces)}}
    later = {"parameters": {"mu": 0.8}, "inputs": {"u": other}}
    return [run / 3 for run in runs], 0.05, given, true / 3, later


@pytest.mark.parametrize(
    ("system", "view", "terms"),
    [(lorenz, "embedded", 7), (duffing, "tanh", 5), (van_der_pol, "tanh", 5)],
)
def test_equations_behind_a_view_at_unseen_controls(driven, system, view, terms):
    runs, dt, given, true, later = system(driven)
    seen, rng = through_tanh if view == "tanh" else driven.embedded, np.random.default_rng(1)
    runs, true = np.stack([*map(seen, runs)]), seen(true)
    noisy = runs + 0.01 * runs.std((0, 1)).mean() * rng.standard_normal(runs.shape)
    reducer, began = {"name": "sindy-ae", "dimension": 2 + (system is lorenz)}, time.process_time()
    model = symred.fit(list(noisy), dt, reducer=reducer, dynamics="sindy", **given)
    seconds = time.process_time() - began
    error = miss(model.forecast(true[0], len(true) - 1, **later), true)
    print(f"\n{system.__name__}: error {error:.1e}, {seconds:.0f} s, {model.equations()}")
    assert model.dynamics.equations.terms == terms
    assert error < 0.02
