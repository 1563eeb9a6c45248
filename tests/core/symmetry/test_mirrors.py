"""Mirrors of scattered points, against fields that are known everywhere."""

import numpy as np
import pytest
import torch
import xarray

import symred
from symred.data.layout import Axis, Layout
from symred.data.points import Points
from symred.symmetry.mirrors import mirror, mirrored, symmetrised

AXES = ["time", "field", "point"]


def on(x, y):
    points = Points.scattered({"x": x, "y": y})
    return Layout(axes=[Axis(name="point", size=len(points), points=points)])


def field(x, y):
    return np.sin(2 * x + y) + x * y**2


def test_symmetric_points_are_permuted_though_rounded_and_off_centre():
    x, y = np.random.default_rng(0).random((2, 200))
    layout = on(*np.array([np.r_[x, x], 3 + np.r_[y, -y]], np.float32))
    moves = [mirror(layout.points, ["y"])]
    assert symmetrised(layout, moves).shape == (400,)
    found = mirrored(layout, moves[0], torch.arange(400.0)[None])
    assert torch.equal(found[0], torch.arange(400.0).roll(200))


@pytest.mark.parametrize(
    ("reflect", "swap", "copies", "image"),
    [
        (["y"], (), 2, lambda x, y: (x, -y)),
        (["x", "y"], (), 2, lambda x, y: (-x, -y)),
        ([], ("x", "y"), 2, lambda x, y: (y, x)),
        (["x"], ("x", "y"), 4, lambda x, y: (y, -x)),
    ],
)
def test_other_points_gain_their_images_on_which_the_group_is_exact(reflect, swap, copies, image):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 2000))
    move = mirror((plain := on(x, y)).points, reflect, swap)
    layout = symmetrised(plain, [move])
    assert (layout.shape, layout.user_shape) == ((copies * 2000,), (2000,))
    moved = state = layout.read(field(x, y))[0]
    assert np.array_equal(layout.write(state, ()), field(x, y))
    for own, given in ((layout, state), (plain, state[:, :2000])):
        miss = own.write(mirrored(own, move, given), ()) - field(*image(x, y))
        assert miss.std() < 1e-3
    for _ in range(copies):
        moved = mirrored(layout, move, moved)
    assert torch.equal(moved, state)
    assert torch.equal(mirrored(layout, move, layout.weights[None])[0], layout.weights)


@pytest.mark.parametrize(
    ("generator", "cause"),
    [
        ({"reflect": ["x"]}, "domain is not symmetric"),
        ({"reflect": ["y"], "about": {"y": 1.0}}, "domain is not symmetric"),
        ({"reflect": ["point"]}, "coordinate of the points"),
        ({"swap": ["x", "z"]}, "coordinate of the points"),
        ({"about": {"y": 0.0}}, "is for mirrors"),
    ],
)
def test_a_mirror_that_cannot_be_is_refused(mesh_sets, generator, cause):
    points = mesh_sets.channel(3000)[0]
    points = points[points[:, 0] + 2 * abs(points[:, 1]) < 12]
    data = np.stack([mesh_sets.wake(points, time) for time in range(12)])
    with pytest.raises(symred.UserError, match=cause):
        symred.reduce(data, AXES, points=points, symmetry={"generators": [generator]})


def test_a_model_forecasts_the_mirror_image_of_its_data(mesh_sets, tmp_path):
    points = mesh_sets.channel(1500)[0]
    data, other = (
        np.stack([mesh_sets.wake(points, 0.25 * step, start) for step in range(60)])
        for start in (1, -1)
    )
    settings = {"reducer": {"name": "pod", "dimension": 4}, "dynamics": "linear"}
    symmetry = {"generators": [mesh_sets.MIRROR]}
    fitted = symred.fit(data, 0.25, AXES, points=points, symmetry=symmetry, **settings)
    fitted.save(tmp_path)
    model = symred.load(tmp_path)
    assert (model.forecast(other[0], 59) - other).std() < 0.02 * other.std(0).mean()
    assert 0 < model.score(other)["equivariance"]["interpolated"]["error"] < 0.02
    stepped = model.to_torch()(torch.from_numpy(other[0]))
    assert np.allclose(stepped, model.forecast(other[0], 1)[1], atol=1e-4)

    order = np.random.default_rng(0).permutation(len(points))
    labels = {"x": ("point", points[order, 0]), "y": ("point", points[order, 1])}
    shuffled = model.forecast(xarray.DataArray(other[0][:, order], labels, AXES[1:]), 3)
    assert np.allclose(shuffled, model.forecast(other[0], 3)[..., order])


def test_a_reduction_restores_the_data_on_its_own_points(mesh_sets):
    points = mesh_sets.channel(1500)[0]
    data = np.stack([mesh_sets.wake(points, np.pi / 10 * step, 1) for step in range(40)])
    reduced = symred.reduce(data, AXES, points=points, symmetry={"generators": [mesh_sets.MIRROR]})
    assert np.allclose(reduced.restore(), data)
    # Half a period later, the wake is its own mirror image.
    assert (reduced.pattern[10:] - reduced.pattern[:-10]).std() < 0.02 * data.std(0).mean()


def test_the_mirror_of_a_wake_is_found(mesh_sets):
    points = mesh_sets.channel(5000)[0] + [0, 1]
    data = np.stack([mesh_sets.wake(points - [0, 1], 0.25 * step, 1)[:2] for step in range(200)])
    found = symred.find_symmetry(data, axes=AXES, points=points)
    assert found.table["generators"] == [{"name": "R", "reflect": ["y"], "sign": [1, -1]}]
    assert "(x, 2 - y)" in found.headline


def test_states_too_wide_to_copy_get_the_same_basis(mesh_sets, monkeypatch):
    points = mesh_sets.channel(1500, symmetric=True)[0]
    data = np.stack([mesh_sets.wake(points, 0.25 * step) for step in range(30)])
    settings = {"symmetry": {"generators": [mesh_sets.MIRROR]}, "reducer": "pod"}

    def modes():
        return symred.fit(
            data, 0.25, AXES, points=points, dynamics="linear", **settings
        ).basis.modes

    usual = modes()
    monkeypatch.setattr("symred.model.basis.WIDEST_COPY", 0)
    assert torch.allclose((modes() @ usual.T).abs(), torch.eye(5), atol=1e-3)
