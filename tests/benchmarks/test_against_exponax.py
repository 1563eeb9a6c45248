"""The solvers and the forecasts against exponax: jitted, warm, of order 4, in single precision.

One forecast is also timed against a solver in plain NumPy.
"""

import time
from functools import partial

import numpy as np
import pytest
import torch

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline
from symred.numerics.semilinear import etdrk4_weights

pytestmark = pytest.mark.benchmark

KOLMOGOROV_STEPS = {32: 0.1, 64: 0.05, 128: 0.025}


def least_time(work, enough=1.0):
    """After one call to warm up, the best of as many as fill `enough` seconds."""
    result, times = work(), []
    while sum(times) < enough or len(times) < 2:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times), result


def peer(name, grid, step, dt, steps):
    """The same equation, step and dealiasing, and so the same error."""
    exponax, jax = pytest.importorskip("exponax"), pytest.importorskip("jax")
    shared = {"order": 4, "dealiasing_fraction": ((grid - 1) // 3 + 1.5) / (grid // 2)}
    if name == "kolmogorov":
        stepper = exponax.stepper.KolmogorovFlowVorticity(
            2, 2 * np.pi, grid, step, diffusivity=1 / 14.4, drag=0.0, injection_mode=2, **shared
        )
    else:
        stepper = exponax.stepper.KuramotoSivashinskyConservative(1, 22.0, grid, step, **shared)
    repeated = exponax.RepeatedStepper(stepper, round(dt / step))
    rollout = jax.jit(jax.vmap(exponax.rollout(repeated, steps, include_init=True)))
    return lambda starts: np.asarray(rollout(starts[:, None]))[:, :, 0]


def mirrored(fields):
    """exponax's vorticity has the other handedness."""
    return np.roll(np.flip(fields, -2), 1, -2)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def assert_tracks(forecast, starts):
    """It follows the solver for ten steps, far better than standing still, and stays bounded."""
    truth = symred.system("kolmogorov").simulate(starts, 10, 0.5)[:, 10]
    assert error(forecast[:, 10], truth) < min(0.1, error(starts, truth) / 2)
    assert forecast.shape[1] == 201 and abs(forecast).max() < 3 * abs(starts).max()


def starts_of(system, count):
    return system.starts(count, np.random.default_rng(0)).numpy()


@pytest.mark.parametrize(
    ("name", "grid", "batch"),
    [("kuramoto-sivashinsky", 64, batch) for batch in (1, 64, 1024)]
    + [("kolmogorov", grid, batch) for grid in KOLMOGOROV_STEPS for batch in (1, 64)],
)
def test_solver(name, grid, batch):
    flow = name == "kolmogorov"
    step, dt = (KOLMOGOROV_STEPS[grid], 0.5) if flow else (0.125, 0.25)
    steps = max(1, min(200, 2**23 // (batch * grid**3))) if flow else 400
    system, turn = symred.system(name, grid=grid, step=step), mirrored if flow else np.asarray
    starts, theirs = starts_of(system, batch), peer(name, grid, step, dt, steps)
    turned = turn(starts)
    own_time, own = least_time(lambda: system.simulate(starts, steps, dt))
    peer_time, other = least_time(lambda: theirs(turned))
    print(
        f"\n{name} {grid}, batch {batch}: {1e6 * own_time / steps / batch * step / dt:.1f} µs a "
        f"step; {peer_time / own_time:.2f} times exponax (goal {1 if batch == 1 else 2})"
    )
    # Chaos amplifies rounding, so the end of a long run agrees less closely than its first step.
    assert error(own[:, 1], turn(other[:, 1])) <= 1e-4
    assert np.median(list(map(error, own[:, -1], turn(other[:, -1]), strict=True))) <= 0.05


@pytest.fixture(scope="module")
def forecaster():
    """The `kolmogorov` preset with a classifier, trained briefly: its speed is the same."""
    brief = {f"reducer.{fit}.steps": 0 for fit in ("training", "pruning")}
    brief |= {"reducer.polishing.steps": 1000, "dynamics.training.steps": 1000}
    return lambda overrides: Pipeline(resolve("kolmogorov", brief | overrides))


@pytest.mark.parametrize(
    ("call", "batch", "goal"), [("forecast", 1, 2), ("forecast", 200, 20), ("evolve", 1000, 50)]
)
def test_forecast(forecaster, model_of, call, batch, goal):
    pipeline, theirs = forecaster({}), peer("kolmogorov", 32, KOLMOGOROV_STEPS[32], 0.5, 200)
    model, starts = model_of(pipeline), pipeline.train.sample(batch).numpy()
    given, turned = model.encode(starts) if call == "evolve" else starts, mirrored(starts[:200])
    own_time, timed = least_time(lambda: getattr(model, call)(given, 200), 3)
    peer_time, other = least_time(lambda: theirs(turned), 0)
    ratio = peer_time / len(turned) / (own_time / batch)  # Its time is in proportion beyond 200.
    print(
        f"\n{call}, {batch} starts: {1e6 * own_time / 200 / batch:.1f} µs a step; "
        f"{ratio:.1f} times exponax (goal {goal})"
    )
    forecast = model.decode(timed) if call == "evolve" else timed
    assert_tracks(forecast, starts)
    assert error(forecast[:200, 10], mirrored(other[:, 10])) < 0.1


@pytest.mark.parametrize("batch", [1, 200])
def test_classifiers(forecaster, model_of, batch):
    starts, times = forecaster({}).train.sample(batch).numpy(), {}
    for name in ("template", "knn", "svm"):
        model = model_of(forecaster({"classifier": name}))
        times[name], forecast = least_time(partial(model.forecast, starts, 200), 2)
        assert_tracks(forecast, starts)
    ratios = (f"{name} {time / times['template']:.2f}" for name, time in times.items())
    print(f"\n{batch} starts, time over the default's (goal 3):", *ratios)


def numpy_solver(starts, steps, dt, length):
    """Kuramoto-Sivashinsky by ETDRK4, with one step for each snapshot: its longest possible one."""
    numbers = np.arange(starts.shape[1] // 2 + 1)
    k = 2 * np.pi / length * numbers
    slope = -0.5j * k * (3 * numbers < starts.shape[1])
    weights = etdrk4_weights(torch.from_numpy(k**2 - k**4), dt, torch.zeros(0).double())
    whole, half, midway, _, _, first, middle, last = (weight.numpy() for weight in weights)

    def nonlinear(v):
        return slope * np.fft.rfft(np.fft.irfft(v) ** 2)

    v, path = np.fft.rfft(starts.astype(float)), [starts]
    for _ in range(steps):
        a = half * v + midway * (at_v := nonlinear(v))
        at_b = nonlinear(half * v + midway * (at_a := nonlinear(a)))
        at_c = nonlinear(half * a + midway * (2 * at_b - at_v))
        v = whole * v + first * at_v + middle * (at_a + at_b) + last * at_c
        path.append(np.fft.irfft(v))
    return np.stack(path, 1)


def test_forecast_of_a_wide_domain_against_numpy(model_of):
    """The default networks at the dimension that they estimate, trained briefly."""
    brief = {f"reducer.{fit}.steps": 0 for fit in ("training", "pruning")}
    brief |= {"reducer.polishing.steps": 1200, "dynamics.training.steps": 1500}
    wide = {"system.length": 44.0, "data.snapshots": 30_000, "reducer.dimension": 17}
    pipeline = Pipeline(resolve("kuramoto-sivashinsky", brief | wide))
    model, starts = model_of(pipeline), pipeline.train.sample(100).numpy()
    own_time, forecast = least_time(lambda: model.forecast(starts, 200))
    peer_time, other = least_time(lambda: numpy_solver(starts, 200, model.dt, 44.0))
    print(
        f"\nL = 44, 100 starts: {1e6 * own_time / 200 / 100:.1f} µs a step; "
        f"{peer_time / own_time:.2f} times NumPy (goal 4)"
    )
    truth = pipeline.setup.system.simulate(starts, 20, model.dt)[:, 20]
    assert error(other[:, 20], truth) < 2e-3
    assert error(forecast[:, 20], truth) < error(starts, truth) / 2
