import numpy as np
import pytest
import torch
from scipy.linalg import expm

from symred import Job, LatentData
from symred_plugins.dynamics.linear import Linear
from symred_plugins.dynamics.neural_ode import NeuralOde
from symred_plugins.reducers.pod import Pod

STEP = expm(0.1 * np.array([[-0.1, 2.0], [-2.0, -0.1]]))
SMALL = {"hidden": [32], "training": {"steps": 300, "batch": 64, "rate": 0.02}}


@pytest.fixture
def spiral(planted):
    """A decaying rotation, with a phase that drifts by a tenth of the first variable."""
    starts = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    runs = np.stack([starts @ np.linalg.matrix_power(STEP, n) for n in range(20)], 1)
    phases = torch.from_numpy(np.cumsum(0.1 * runs[..., :1], 1) - 0.1 * runs[..., :1]).flatten(0, 1)
    charted = planted(runs).replace(phases=phases, turns=torch.ones(1, 1, 1, dtype=torch.float64))
    return LatentData(charted, Pod(dimension=2, mean=torch.zeros(2), axes=torch.eye(2)), None)


@pytest.mark.parametrize(
    ("kind", "settings", "tolerance"),
    [
        (Linear, {}, 1e-6),
        (NeuralOde, SMALL, 2e-3),
        (NeuralOde, SMALL | {"solver": "heun3", "horizon": 2, "phase_hidden": [8]}, 2e-3),
        (NeuralOde, SMALL | {"precondition": False, "damping": 0.1}, 5e-3),
    ],
)
def test_a_planted_flow_and_its_phase_are_recovered(spiral, kind, settings, tolerance):
    points = torch.tensor([[0.5, -0.3], [-0.2, 0.6]])
    later, drift = kind.fit(kind.Settings(**settings), spiral, Job()).step(points)
    np.testing.assert_allclose(later, points.numpy() @ STEP, atol=tolerance)
    np.testing.assert_allclose(drift, 0.1 * points[:, :1], atol=tolerance)


def test_the_neural_ode_brings_back_a_state_far_from_the_data(spiral):
    ode, latents = (
        NeuralOde.fit(NeuralOde.Settings(**SMALL), spiral, Job()),
        torch.tensor([[1e6, -1e6]]),
    )
    for _ in range(1000):
        latents = ode.step(latents)[0]
    assert latents.abs().max() < 20
