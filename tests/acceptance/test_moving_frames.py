"""Rotations and open domains, at full size."""

import numpy as np
import pytest

import symred

pytestmark = pytest.mark.acceptance
TIMES, ROTATE = 0.1 * np.arange(1000), {"rotate": ["x", "y"]}


@pytest.mark.parametrize(("scattered", "within"), [(False, 0.02), (True, 0.05)])
def test_a_turning_wave_from_any_angle(moving, scattered, within):
    x, y = (
        np.random.default_rng(0).uniform(-1.5, 1.5, (2, 4000)) if scattered else moving.square(40)
    )
    where = (
        {"axes": ["time", "point"], "points": {"x": x, "y": y}}
        if scattered
        else {"axes": ["time", "x", "y"]}
    )
    model = symred.fit(
        moving.turning_wave(x, y, TIMES),
        0.1,
        **where,
        symmetry=ROTATE,
        reducer={"name": "pod", "dimension": 2},
        dynamics="linear",
    )
    pairs = [moving.turning_wave(x, y, [131.0, 151.0], angle) for angle in np.arange(7.0)]
    worst = max(moving.miss(model.forecast(start, 200)[-1], later) for start, later in pairs)
    print(f"\nThe worst error is {worst:.1e}. {model.verdict}")
    assert worst < within


def test_the_spiral_wave_is_a_relative_equilibrium():
    spiral = symred.system("reaction-diffusion")
    later = spiral.march(spiral.starts(1, np.random.default_rng(0)), 0.1)
    data = np.stack([spiral.observe(next(later))[0].numpy() for _ in range(1000)])[400:]
    grid = {"axes": ["time", "x", "y"], "periodic": {"x": 20.0, "y": 20.0}}
    model = symred.fit(data, 0.1, **grid, symmetry=ROTATE)
    phases = model.evolve(model.encode(data[-1]), 1000).phase[:, 0]
    print(f"\nIt turns at {(phases[-1] - phases[0]) / 100:.5f}. {model.verdict}")
    assert (phases[-1] - phases[0]) / 100 == pytest.approx(0.908, rel=0.005)
    assert "relative equilibrium" in str(model.verdict)


def test_a_breathing_front_beyond_its_training(moving):
    x = np.linspace(-40, 40, 256)
    data = moving.breathing_front(x, TIMES[:500])
    model = symred.fit(data, 0.1, ["time", "x"], symmetry={"translate": ["x"]})
    start, later = moving.breathing_front(x, [70.0, 100.0])
    error = moving.miss(model.forecast(start, 300)[-1], later)
    print(f"\nThe error is {error:.1e}. {model.verdict}")
    assert model.dimension == 2
    assert error < 0.02
