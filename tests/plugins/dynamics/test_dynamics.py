import numpy as np
import pytest
import torch
from scipy.linalg import expm

from symred import Job, LatentData, UserError
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline
from symred.interfaces import Conditions
from symred_plugins.dynamics.linear import Linear
from symred_plugins.dynamics.neural_map import NeuralMap, _bursts, _changes
from symred_plugins.dynamics.neural_ode import NeuralOde
from symred_plugins.reducers.pod import Pod

GENERATOR = 0.1 * np.array([[-0.1, 2.0], [-2.0, -0.1]])
STEP = expm(GENERATOR)
SMALL = {"hidden": [32], "training": {"steps": 300, "batch": 64, "rate": 0.02}}


@pytest.fixture
def spiral(planted):
    """A decaying rotation, with a phase that drifts by a tenth of the first variable."""
    starts = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    runs = np.stack([starts @ np.linalg.matrix_power(STEP, n) for n in range(20)], 1)
    phases = torch.from_numpy(np.cumsum(0.1 * runs[..., :1], 1) - 0.1 * runs[..., :1]).flatten(0, 1)
    charted = planted(runs).replace(
        phases=phases, phase_action=torch.ones(1, 1, 1, dtype=torch.float64)
    )
    return LatentData(charted, Pod(dimension=2, mean=torch.zeros(2), axes=torch.eye(2)), None)


def test_origins_with_the_overlap_also_lie_just_outside_the_domain(small):
    charted = Pipeline(resolve(small)).fit.charted
    data = LatentData(charted, None, None)
    inside, wider = ({*map(tuple, data.origins(3, overlap=o).tolist())} for o in (False, True))
    assert inside < wider
    assert all(chart != charted.elements[start] for start, chart in wider - inside)
    assert all(charted.runs.remaining[start] >= 3 for start, _ in wider)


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
    dynamics = kind.fit(kind.Settings(**settings), spiral, Job())
    later, drift = dynamics.step(points)
    np.testing.assert_allclose(later, points.numpy() @ STEP, atol=tolerance)
    np.testing.assert_allclose(drift, 0.1 * points[:, :1], atol=tolerance)
    assert dynamics.advance(points, Conditions(0.1))[0].equal(later)

    # The planted phase changes by 0.1 z₁ over a whole step from z, and so by this over a part.
    for fraction in (0.0, 0.4, 1.5):
        moved = expm(fraction * GENERATOR)
        summed = (moved - np.eye(2)) @ np.linalg.inv(STEP - np.eye(2))
        found = torch.cat(dynamics.advance(points, Conditions(0.1 * fraction, fraction)), 1)
        expected = points.numpy() @ np.hstack([moved, 0.1 * summed[:, :1]])
        np.testing.assert_allclose(found, expected, atol=2 * tolerance)

    exact = dynamics.to(torch.float64)
    assert torch.autograd.gradcheck(
        lambda z: exact.advance(z, Conditions(0.04, 0.4)), points.double().requires_grad_()
    )


def test_the_neural_ode_brings_back_a_state_far_from_the_data(spiral):
    ode, latents = (
        NeuralOde.fit(NeuralOde.Settings(**SMALL), spiral, Job()),
        torch.tensor([[1e6, -1e6]]),
    )
    for _ in range(1000):
        latents = ode.step(latents)[0]
    assert latents.abs().max() < 20


@pytest.mark.parametrize("factor", [-0.5, 0.0, 1.0])
def test_a_linear_map_with_no_logarithm_still_passes_through_its_whole_steps(factor):
    linear = Linear(weight=torch.tensor([[factor - 1, 0.3]]), bias=torch.tensor([0.2, 0.1]))
    start = torch.ones(1, 1)
    assert torch.cat(linear.power(0.5).step(start)).isfinite().all()
    torch.testing.assert_close(linear.power(1 - 1e-7).step(start), linear.step(start))


NEAR_THE_BORDER = {
    "system": {"name": "kuramoto-sivashinsky", "grid": 32},
    "data": {"snapshots": 2000, "length": 200, "transient": 50.0},
    "reducer": {"name": "pod", "dimension": 6},
    "dynamics": {"hidden": [8], "training": {"steps": 5}},
}


@pytest.mark.parametrize("settings", [{}, {"dynamics.solver": "euler"}])
def test_near_the_border_the_ode_hands_over_to_the_very_same_map(fit, settings):
    handed = fit(settings, NEAR_THE_BORDER).dynamics
    named = fit({"dynamics.name": "neural-map"}, NEAR_THE_BORDER).dynamics
    assert type(handed) is type(named) is NeuralMap
    assert all(map(torch.equal, handed.tensors(), named.tensors(), strict=True))
    latents = handed.box.mean(0, keepdim=True).double().requires_grad_()
    assert torch.autograd.gradcheck(handed.to(torch.float64).step, latents)


def test_the_map_learns_the_true_steps_outside_the_domain_too():
    fit = Pipeline(resolve(NEAR_THE_BORDER)).fit
    charted, members = fit.charted, fit.charted.members
    members = members[charted.runs.remaining[members[:, 0]] > 0]
    starts, charts = members.T
    outside = charts != charted.elements[starts]
    directions, changes = _changes(LatentData(charted, fit.model.reducer, fit.chart), members)
    later = charted.basis.expand(charted.seen_from(charts, starts)[0]) + changes @ directions
    joined = fit.chart.join(later, charts, charted.phases[starts])[outside]
    truth = fit.normalised.read(starts + 1)[outside]
    assert outside.sum() > 50
    assert (joined - truth).norm() < 0.01 * truth.norm()


def test_the_map_is_gated_unless_the_data_bursts(fit):
    assert fit({}, NEAR_THE_BORDER).dynamics.network.gated
    calm = torch.from_numpy(np.random.default_rng(0).standard_normal((50_000, 6)))
    assert not _bursts(calm)
    assert _bursts(torch.cat([calm, 10 * calm[:5]]))


def test_a_setting_that_the_map_would_lose_is_refused(fit):
    with pytest.raises(UserError, match=r"`horizon`.*dynamics=neural-map.*detour=false"):
        fit({"dynamics.horizon": 2}, NEAR_THE_BORDER)
    kept = fit({"dynamics.horizon": 2, "dynamics.detour": False}, NEAR_THE_BORDER)
    assert type(kept.dynamics) is NeuralOde


def test_settings_of_the_ode_that_cannot_apply_are_refused(spiral):
    with pytest.raises(UserError, match="chooses its own steps"):
        NeuralOde.Settings.parse({"solver": "dopri5", "substeps": 4})
    with pytest.raises(UserError, match="has only 19"):
        NeuralOde.fit(NeuralOde.Settings(horizon=20), spiral, Job())
