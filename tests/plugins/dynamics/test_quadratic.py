"""Operator inference finds quadratic laws, and keeps a symmetry exactly."""

import numpy as np
import pytest
import torch

import symred
from symred.numerics.quadratic_forms import monomials, on_monomials


@pytest.fixture(scope="module")
def cells(field_sets):
    return field_sets.kuramoto_sivashinsky(32, count=700)


def test_monomials_follow_an_affine_map():
    rng = np.random.default_rng(0)
    rows, matrix = (torch.from_numpy(rng.standard_normal(shape)) for shape in ((9, 3), (4, 4)))
    matrix[:, 0] = torch.eye(4)[0]
    moved = rows @ matrix[1:, 1:] + matrix[0, 1:]
    assert torch.allclose(monomials(rows) @ on_monomials(matrix), monomials(moved))


def test_lorenz_is_followed_in_any_units_and_between_steps(solved):
    def rate(x, y, z):
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    data = solved(rate, [-8, 7, 27], 0.005, 4000) * [1, 1e3, 1e-3] + [1e3, 0, 0]
    model = symred.fit(data[:3000:2], 0.01, dynamics="quadratic")
    forecast = model.forecast(data[3500], times=[0.255, 0.5])
    assert abs((forecast - data[[3551, 3600]]) / data.std(0)).max() < 1e-3


def test_a_map_is_fitted_where_no_flow_passes_through_the_snapshots():
    path = [np.array([0.1, 0.1])]
    for _ in range(500):
        path.append(np.array([1 - 1.4 * path[-1][0] ** 2 + path[-1][1], 0.3 * path[-1][0]]))
    model = symred.fit(np.array(path[:400]), 1.0, dynamics="quadratic")
    assert model.forecast(path[450], 5)[-1] == pytest.approx(path[455], abs=1e-4)


def test_the_law_commutes_with_shifts_and_the_mirror(field_sets, cells):
    reducer = {"name": "pod", "dimension": 19}
    arguments = cells.arguments() | {"symmetry": field_sets.MIRROR, "dynamics": "quadratic"}
    model = symred.fit(cells.data[:500], reducer=reducer, **arguments)
    assert model.summary.components["chart"] == "equivariant"
    assert model.dimension == 20  # A cosine is never kept without its sine.
    assert field_sets.tracking_error(model, cells.data[500:], 40) < 0.01

    def moved(states):
        modes = np.fft.rfft(-states[..., ::-1]) * np.exp(0.37j * np.arange(17))
        return np.fft.irfft(modes)

    start = cells.data[600]
    assert abs(model.forecast(moved(start), 20) - moved(model.forecast(start, 20))).max() < 1e-4
