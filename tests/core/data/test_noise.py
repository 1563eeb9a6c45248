import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline
from symred.data.layout import Axis, Layout
from symred.data.noise import estimate_noise, with_noise
from symred.job import Job

T = 0.05 * np.arange(3000)[:, None]


def waves(size):
    x = np.linspace(0, 2 * np.pi, size, endpoint=False)
    return np.sin(x - T) + 0.01 * np.cos(2 * x) * np.sin(2.3 * T)


def test_noise_has_the_stated_share_and_is_the_same_at_every_read(recorded):
    data = with_noise(recorded(np.full((1, 200, 50), 3.0)), 0.1, Job())
    everything = data.read(torch.arange(200))
    assert everything.std().item() == pytest.approx(0.3, rel=0.03)
    assert data.read(torch.tensor([7, 150])).equal(everything[[7, 150]])


@given(st.sampled_from([1, 3, 40, 300]), st.floats(1e-3, 0.2), st.sampled_from([1e-6, 1, 1e6]))
def test_a_planted_level_is_found_in_any_units(recorded, size, level, unit):
    noisy = unit * (waves(size) + level * np.random.default_rng(0).standard_normal((len(T), size)))
    found = estimate_noise(recorded(noisy[None], Layout(axes=[Axis(name="x", size=size)])))
    assert found.numpy() == pytest.approx(unit * level, rel=0.1)


def test_each_field_has_its_own_level(recorded):
    noisy = waves(3) + [0, 0.01, 0.1] * np.random.default_rng(0).standard_normal((len(T), 3))
    assert estimate_noise(recorded(noisy[None])).tolist() == pytest.approx([0, 0.01, 0.1], rel=0.1)


@pytest.mark.parametrize("dt", [0.25, 2.0, 20.0])
def test_clean_chaos_is_not_taken_for_noise_however_coarse_its_step(recorded, dt):
    front = symred.system("kuramoto-sivashinsky")
    states = front.simulate(front.starts(8, np.random.default_rng(0)).numpy(), 300, dt)[:, 100:]
    assert not estimate_noise(recorded(states, front.layout)).any()


def test_the_basis_keeps_what_stands_above_the_noise_and_no_more():
    noisy = waves(200) + 0.02 * np.random.default_rng(0).standard_normal((len(T), 200))
    model = symred.fit(noisy, 0.05, ["time", "x"], reducer="pod", dynamics="linear")
    assert model.basis.size == 3


def test_noisy_data_has_no_exact_derivatives():
    noisy, clean = (
        Pipeline(resolve("lorenz", {"data.snapshots": 250, "data.noise": n})) for n in (0.05, 0)
    )
    assert noisy.fit.charted.derivatives is None
    assert clean.fit.charted.derivatives is not None


@pytest.mark.parametrize("level", [0.0, 0.05])
@pytest.mark.parametrize("seed", range(3))
def test_a_short_recording_of_a_large_field_shows_its_noise(level, seed):
    t, x = 0.1 * np.arange(30)[:, None], np.linspace(0, 20, 2000)
    values = np.sin(x - t) + level * np.random.default_rng(seed).standard_normal((30, 2000))
    layout = symred.Layout(axes=[symred.Axis(name="x", size=2000)])
    data = symred.Trajectories.of(layout, [torch.from_numpy(values)], 0.1)
    assert estimate_noise(data).numpy() == pytest.approx(level, rel=0.1)
