import numpy as np
import pytest
import torch

import symred
from symred.app.config.resolve import resolve
from symred.data.basis import Action
from symred.numerics.library import Candidates, Library
from symred_plugins.sindy.autoencoder import SindyAe
from symred_plugins.sindy.search.features import Features
from symred_plugins.sindy.search.joint_fit import JointFit
from symred_plugins.sindy.search.starts import Cloud
from symred_plugins.sindy.search.symmetry import LatentSymmetry, images_of
from symred_plugins.sindy.weak_form import WeakForm

QUADRATIC = Library.of(Candidates(degree=2), 3)


def fit_of(data, start, noisy=False):
    windows = WeakForm.of(data, 2000).through(torch.Tensor.double)
    features = Features.of(windows, data.coordinates.double(), 100, noisy)
    return JointFit.of(features, QUADRATIC, features.encoder_like(torch.as_tensor(start)))


def unexplained(latents, truth):
    """The largest share of a true variable's deviation that no affine map of the latents gives."""
    inputs = np.c_[latents, np.ones(len(truth))]
    return ((inputs @ np.linalg.lstsq(inputs, truth)[0] - truth).std(0) / truth.std(0)).max()


def test_a_joint_fit_straightens_bent_coordinates(lorenz, planted):
    z = lorenz / 20
    fit = fit_of(planted(np.c_[z, z**3][None], 0.01), z + 0.1 * z**3)
    assert unexplained(fit.white_cloud, z) > 0.02
    assert unexplained(fit.refined().white_cloud, z) < 1e-4


def test_the_noise_in_a_residual_is_told_from_a_wrong_law(lorenz, planted):
    noise = 0.2 * np.random.default_rng(0).standard_normal(lorenz.shape)
    fit = fit_of(planted((lorenz + noise)[None], 0.01), lorenz, noisy=True)
    assert fit.noise == pytest.approx(fit.residual, rel=0.2)
    linear = JointFit.of(fit.features, Library.of(Candidates(degree=1), 3), fit.encoder)
    assert linear.noise < linear.residual / 20


def test_a_start_keeps_the_thin_direction_that_pod_misses(lorenz, viewed):
    states = torch.from_numpy(viewed(lorenz[::2], "bumps"))
    states -= states.mean(0)
    points = states @ torch.linalg.svd(states, full_matrices=False)[2][:20].T
    assert unexplained(points[:, :3], lorenz[::2]) > 0.2
    assert min(unexplained(g, lorenz[::2]) for g in Cloud(points).guesses(3)) < 0.1


def test_lorenz_is_found_behind_moving_bumps(lorenz, viewed, equilibrium_eigenvalues):
    reducer = {"name": "sindy-ae", "dimension": 3, "libraries": [{"degree": 2}], "encoder": [64]}
    states, brief = viewed(lorenz, "bumps"), {"refinement": {"steps": 100}}
    model = symred.fit(states, 0.01, reducer=reducer | brief, dynamics="sindy")
    assert model.dynamics.equations.terms == 7
    expected = [-22.83, -13.85, -13.85, -2.667, *[0.094 - 10.19j] * 2, *[0.094 + 10.19j] * 2, 11.83]
    np.testing.assert_allclose(equilibrium_eigenvalues(model.equations()), expected, atol=0.1)
    assert model.verdict.equations == "approximate"
    assert any("only one of several" in doubt for doubt in model.dynamics.equations.doubts)


def turns(count):
    angles = torch.arange(count, dtype=torch.float64) * 2 * torch.pi / count
    matrices = torch.stack([angles.cos(), angles.sin(), -angles.sin(), angles.cos()], 1)
    return Action(matrices=matrices.view(-1, 2, 2), offsets=torch.zeros(count, 2).double())


@pytest.mark.parametrize("count", [3, 4])
def test_a_rough_action_becomes_an_exact_representation(count):
    rng, action = np.random.default_rng(0), turns(count)
    points, weights = (torch.from_numpy(rng.standard_normal(s)) for s in ((200, 2), (2, 2)))

    def rough(rows):
        return rows + 0.05 * (rows @ weights + 1).tanh()

    symmetry = LatentSymmetry.fit(action, rough(images_of(points, action)))
    turn, latent_turn = action.matrices[1], symmetry.latents[1]
    np.testing.assert_allclose(latent_turn.matrix_power(count), np.eye(2), atol=1e-12)
    np.testing.assert_allclose(latent_turn, turn, atol=0.1)
    encoded, decoded = symmetry.encode(rough, points), symmetry.decode(rough, points)
    np.testing.assert_allclose(
        symmetry.encode(rough, points @ turn), encoded @ latent_turn, atol=1e-12
    )
    np.testing.assert_allclose(
        symmetry.decode(rough, points @ latent_turn), decoded @ turn, atol=1e-12
    )


def test_latents_without_a_linear_action_are_refused():
    points = torch.from_numpy(np.random.default_rng(0).standard_normal((200, 2)))
    with pytest.raises(symred.UserError, match="Choose another `dimension`"):
        LatentSymmetry.fit(turns(3), images_of(points, turns(3))[..., :1])


def test_a_continuous_symmetry_keeps_the_fundamental_chart():
    table = {"system": {"name": "kuramoto-sivashinsky", "grid": 33}, "reducer": "sindy-ae"}
    table["dynamics"] = "sindy"
    assert resolve(table).config.chart.name == "fundamental"
    with pytest.raises(symred.UserError, match="Choose the chart `fundamental`"):
        resolve(table | {"chart": "equivariant"})


@pytest.mark.parametrize("rows", [15, 200])
@pytest.mark.parametrize("dimension", [1, 3])
def test_a_wrong_dimension_or_a_short_record_still_gives_a_reducer(planted, rows, dimension):
    time = 0.1 * np.arange(rows)
    data = planted(np.c_[np.cos(time), np.sin(time), np.cos(time + 1)][None])
    settings = SindyAe.Settings.parse({"dimension": dimension, "refinement": {"steps": 2}})
    reducer = SindyAe.fit(settings, data, symred.Job())
    assert reducer.dimension == min(dimension, 2)
    assert reducer.decode(reducer.encode(data.coordinates)).isfinite().all()
