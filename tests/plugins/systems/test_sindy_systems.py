import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.special import ellipk

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline

SMALL = {
    "lorenz": {},
    "pendulum": {},
    "reaction-diffusion": {"system.grid": 32},
    "kolmogorov": {"data.transient": 0},
}


def brief(name):
    data = {"data.snapshots": 20, "data.length": 20, "data.dt": 1e-3}
    return Pipeline(resolve({"system": {"name": name}}, data | SMALL[name]))


@pytest.mark.parametrize("name", SMALL)
def test_exact_derivatives_are_those_of_the_snapshots(name):
    data, middle = brief(name).train, torch.tensor([10])
    estimate = (data.read(middle + 2) - data.read(middle - 2)) / (4 * data.dt)
    assert (data.derivatives(middle) - estimate).norm() < 0.01 * estimate.norm()


@pytest.mark.parametrize("name", ["lorenz", "pendulum"])
def test_the_declared_symmetry_commutes_with_the_solver(name):
    pipeline = brief(name)
    system, group, start = (
        pipeline.setup.system,
        pipeline.setup.symmetry.finite,
        pipeline.train.sample(1),
    )
    assert len(group) == 2
    later = torch.from_numpy(system.simulate(start, 1, 0.3)[:, 1])
    np.testing.assert_allclose(
        system.simulate(group.act(1, start), 1, 0.3)[:, 1], group.act(1, later), atol=1e-4
    )
    assert not torch.allclose(group.act(1, later), later, atol=1e-2)


def test_lorenz_matches_an_outside_solver_through_its_embedding():
    def field(_, s):
        return [10 * (s[1] - s[0]), s[0] * (35 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]

    def embedded(state):
        return np.polynomial.legendre.legval(
            np.linspace(-1, 1, 128), [*state / 40, *(state / 40) ** 3]
        )

    start = np.array([-8.0, 7.0, 27.0])
    end = solve_ivp(field, (0, 1), start, rtol=1e-11, atol=1e-11).y[:, -1]
    np.testing.assert_allclose(
        symred.system("lorenz", rho=35).simulate(embedded(start), 50, 0.02)[-1],
        embedded(end),
        atol=1e-6,
    )


def test_out_of_range_starts_lie_outside_the_training_box():
    starts = symred.system("lorenz").extra_starts()["out-of-range"](50, np.random.default_rng(0))
    offsets = abs(starts.numpy() - [0, 0, 25])
    assert len(starts) == 50
    assert (offsets > [36, 48, 41]).any(1).all() and (offsets <= [54, 72, 61]).all()


def test_the_pendulum_has_the_period_of_the_elliptic_integral():
    pendulum = symred.system("pendulum", a=2)
    start = pendulum.observe(torch.tensor([[2.0, 0.0]], dtype=torch.float64))[0].numpy()
    x, y = np.meshgrid(*[np.linspace(-1.5, 1.5, 51)] * 2, indexing="ij")
    np.testing.assert_allclose(
        start[0], np.exp(-((x - np.sin(2)) ** 2 + (y + np.cos(2)) ** 2) / 0.05)
    )
    period = 4 * ellipk(np.sin(1.0) ** 2) / 2**0.5
    np.testing.assert_allclose(pendulum.simulate(start, 1, period)[1], start, atol=5e-3)


def test_reaction_diffusion_carries_a_plane_wave_at_its_known_frequency():
    system, k = symred.system("reaction-diffusion", grid=16, beta=0.7), 2 * np.pi * 3 / 20
    size = (1 - 0.1 * k**2) ** 0.5
    wave = size * torch.exp(1j * k * torch.arange(16, dtype=torch.float64) * 20 / 16).expand(
        1, 16, 16
    )
    later = torch.view_as_complex(next(system.march(torch.view_as_real(wave.contiguous()), 2.0)))
    torch.testing.assert_close(later, wave * np.exp(-2j * 0.7 * size**2), atol=1e-4, rtol=0)


def test_training_may_not_run_into_the_held_out_part_of_the_spiral():
    with pytest.raises(symred.UserError, match="test_transient"):
        resolve("reaction-diffusion", {"data.dt": 0.1})
