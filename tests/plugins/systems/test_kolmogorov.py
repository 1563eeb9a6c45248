import math

import numpy as np
import pytest
import torch

import symred
from symred.app.config.resolve import resolve


def start(flow, count=2):
    return 2 * flow.starts(count, np.random.default_rng(0)).double().numpy()


@pytest.mark.shared
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_default_step_meets_the_reference(shared, dtype):
    reference = np.load(shared / "reference" / "kolmogorov.npz")
    path = symred.system("kolmogorov").simulate(reference["initial"].astype(dtype), 20, 0.5)
    assert (path.shape, path.dtype) == ((8, 21, 32, 32), dtype)
    error = np.linalg.norm(path[:, -1] - reference["after_10"], axis=(1, 2))
    assert (error / np.linalg.norm(reference["after_10"], axis=(1, 2))).max() < 1e-4


def test_the_solver_is_of_fourth_order(flow):
    ends = [
        symred.system("kolmogorov", grid=16, step=h).simulate(start(flow), 1, 2.0)
        for h in (0.04, 0.02, 0.002)
    ]
    errors = [np.linalg.norm(end - ends[-1]) for end in ends[:2]]
    assert math.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.2)


def test_advection_matches_a_closed_form_on_a_stretched_domain():
    flow = symred.system("kolmogorov", reynolds=5, grid=(12, 15), aspect=0.5, wavenumber=3)
    x, y = np.meshgrid(
        np.arange(12) * 4 * np.pi / 12, np.arange(15) * 2 * np.pi / 15, indexing="ij"
    )
    # ψ = 4 cos(x/2) + cos(2y)/4, so u = -sin(2y)/2 and v = 2 sin(x/2).
    vorticity = np.cos(x / 2) + np.cos(2 * y)
    advection = (1 / 4 - 4) * np.sin(x / 2) * np.sin(2 * y)
    expected = -advection - (np.cos(x / 2) / 4 + 4 * np.cos(2 * y)) / 5 - 3 * np.cos(3 * y)
    np.testing.assert_allclose(
        (flow.simulate(vorticity, 1, 1e-7)[1] - vorticity) / 1e-7, expected, atol=1e-4
    )


def test_laminar_flow_is_reached_from_rest_and_has_its_known_energetics():
    flow = symred.system("kolmogorov", reynolds=3, grid=12)
    found = flow.observables(torch.from_numpy(flow.simulate(np.zeros((1, 12, 12)), 1, 40.0)[:, 1]))
    assert found["energy"].item() == pytest.approx(3**2 / (4 * 2**4))
    assert [found[name].item() for name in ("dissipation", "power input")] == pytest.approx(
        [3 / 8] * 2
    )


def test_energy_changes_by_input_less_dissipation(flow):
    found = flow.observables(torch.from_numpy(flow.simulate(start(flow, 1)[0], 2, 1e-3)))
    rate = (found["energy"][2] - found["energy"][0]) / 2e-3
    assert rate.item() == pytest.approx(
        (found["power input"] - found["dissipation"])[1].item(), rel=1e-4
    )


def test_the_step_adapts_to_a_fast_flow():
    settings = {"reynolds": 200, "wavenumber": 4, "grid": 48}
    flow = symred.system("kolmogorov", **settings)
    initial = 10 * start(flow, 1)
    fine = symred.system("kolmogorov", **settings, step=1e-3).simulate(initial, 1, 0.5)
    assert np.linalg.norm(flow.simulate(initial, 1, 0.5) - fine) < 1e-3 * np.linalg.norm(fine)


@pytest.mark.parametrize(("n", "grid"), [(1, 12), (2, 16), (3, [15, 16]), (4, 16)])
def test_the_group_has_4n_elements_which_commute_with_the_solver(n, grid):
    setup = resolve({"system": {"name": "kolmogorov", "wavenumber": n, "grid": grid}})
    flow, symmetry, group = setup.system, setup.symmetry, setup.symmetry.finite
    assert len(group) == 4 * n

    def moved(states):
        return symmetry.shift(
            group.images(states)[0], torch.full((4 * n, 1), 0.37, dtype=torch.float64)
        )

    initial = torch.from_numpy(start(flow, 1))
    later = torch.from_numpy(flow.simulate(initial, 1, 1.0)[:, 1])
    np.testing.assert_allclose(flow.simulate(moved(initial), 1, 1.0)[:, 1], moved(later), atol=1e-4)


def test_each_generator_reverses_the_phase():
    symmetry = resolve("kolmogorov").symmetry
    signs = dict(
        zip(
            symmetry.finite.names,
            symmetry.phase_action(symmetry.finite).flatten().tolist(),
            strict=True,
        )
    )
    assert [signs[name] for name in ("e", "S", "R", "S^2", "R S")] == [1, -1, -1, 1, 1]
