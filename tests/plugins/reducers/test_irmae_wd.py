import numpy as np
import pytest
import torch

from symred import Job
from symred_plugins.reducers.autoencoder import Scaling
from symred_plugins.reducers.irmae_wd import IrmaeWd
from symred_plugins.reducers.irmae_wd.dimension import estimate
from symred_plugins.reducers.irmae_wd.unfolding import unfolded

SMALL = {
    "width": 6,
    "encoder": [24],
    "decoder": [32, 32],
    "linear_decay": 3.0,
    "training": {"steps": 500, "batch": 128, "rate": 0.01},
    "pruning": {"steps": 150, "batch": 128, "rate": 0.01},
    "polishing": {"steps": 200, "batch": 128},
}


@pytest.mark.parametrize("unit", [1, 1e-4])
def test_a_curved_sheet_has_dimension_two_in_any_units(planted, unit):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1, 1, (2, 10, 200))
    sheet = np.stack([a, b, a * b, a**2 / 2, np.cos(2 * b) / 2, a * b**2 / 2], -1)
    data = planted(unit * sheet @ np.linalg.qr(rng.standard_normal((12, 6)))[0].T)
    reducer = IrmaeWd.fit(IrmaeWd.Settings(**SMALL), data, Job())
    assert (reducer.dimension, reducer.evidence.low, reducer.evidence.high) == (2, 2, 2)
    assert reducer.evidence.spectra[500][-1] < 1e-6 < reducer.evidence.spectra[0][-1]

    latents = reducer.encode(data.coordinates)
    assert (reducer.decode(latents) - data.coordinates).norm() < 0.02 * data.coordinates.norm()
    assert abs(torch.corrcoef(latents.T)[0, 1]) < 1e-3


def overtones(angle, radius=1):
    """A point of the plane, and its second and third powers, which are larger."""
    z = radius * np.exp(1j * angle)
    return np.stack([z, 1.5 * z**2, 2 * z**3], -1).view(float)


def test_a_cycle_with_strong_overtones_is_not_folded(planted):
    time = 0.11 * np.arange(1500)
    data = planted(overtones(time, 1 - 0.6 * np.exp(-time / 40))[None])
    settings = IrmaeWd.Settings(**SMALL | {"training": {"steps": 0}})
    reducer = IrmaeWd.fit(settings, data, Job())
    assert (reducer.dimension, reducer.evidence.kind) == (2, "estimate")


@pytest.mark.parametrize("seed", range(3))
def test_the_unfolded_start_finds_the_fundamental_in_any_frame_and_at_each_parameter(seed):
    frame = np.linalg.qr(np.random.default_rng(seed).standard_normal((6, 6)))[0]
    time, values = 0.11 * np.arange(900), np.repeat([-1.0, 1.0], 450)
    given = torch.from_numpy(overtones(time, 1 + 0.1 * values)).float()
    points = given @ torch.from_numpy(frame).float()
    points = Scaling.preconditioned(points, 6).targets(points)
    seen = points @ unfolded(points, torch.from_numpy(values).float()[:, None], 2)
    fundamental = given[:, :2] - given[:, :2].mean(0)
    missed = seen @ torch.linalg.lstsq(seen, fundamental).solution - fundamental
    assert missed.norm() < 0.05 * fundamental.norm()


def test_principal_components_that_do_not_fold_stay():
    points = torch.from_numpy(overtones(0.11 * np.arange(900), 0.2)).float()
    assert unfolded(points, points[:, :0], 2) is None


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ([1, 0.3, 0.1, 1e-3, 9e-4], (4, 4, "estimate")),
        ([1, 0.3, 1e-3, 0.2, 9e-4], (3, 3, "estimate")),  # One unlucky fit makes no cliff.
        ([1, 0.05, 0.02, 1e-5], (4, 4, "estimate")),
        ([1, 0.4, 0.15, 0.1, 0.07, 0.06, 0.055], (3, 5, "range")),
        ([0.23, 0.038, 7.3e-5, 3e-5, 2.1e-8], (3, 3, "estimate")),  # A torus, flat in five.
        ([2e-3, 1.3e-3, 8e-5, 4e-5, 9e-6, 7e-6, 6e-6], (5, 5, "range")),  # A step, and no cliff.
        ([1, 0.5, 0.25, 0.12], (4, 4, "bound")),
        ([0.1], (1, 1, "bound")),
    ],
)
def test_the_estimate_is_the_foot_of_a_cliff_or_else_a_range(errors, expected):
    assert estimate(dict(enumerate(errors, 1)), dict.fromkeys(range(1, 9), 0.01)) == expected


def test_the_paper_preset_builds_the_published_networks(fit):
    brief = {"data": {"snapshots": 100, "length": 20, "transient": 5.0}}
    model = fit(
        brief | {"reducer.training.steps": 2, "dynamics.training.steps": 2}, "kolmogorov-paper"
    )

    def widths(network):
        return [network.inputs, *(len(bias) for bias in network.biases)]

    assert widths(model.reducer.encoder) == [1024, 2048, 256, 10]
    assert widths(model.reducer.decoder) == [10, 256, 2048, 1024]
    assert len(model.reducer.evidence.spectra[2]) == 40
    assert widths(model.dynamics.network) == [10, 500, 500, 500, 10]
    assert widths(model.dynamics.phase_network) == [10, 500, 500, 500, 1]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"linear_layers": 0, "training": {"steps": 0}}, ["linear_layers"]),
        ({"linear_layers": 0, "linear_decay": 1.0}, ["linear_decay"]),
        ({"emphasis": 1.0, "polishing": {"epochs": 0}}, ["emphasis"]),
        ({"emphasis": 1.0, "training": {"steps": 0}}, []),
    ],
)
def test_settings_of_a_stage_that_is_switched_off_are_named(settings, named):
    assert list(IrmaeWd.Settings(**settings).without_effect(100)) == named
