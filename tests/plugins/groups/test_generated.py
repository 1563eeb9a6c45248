from types import SimpleNamespace

import numpy as np
import pytest
import torch

from symred import UserError
from symred.data.layout import Axis, Layout
from symred_plugins.groups.generated import Generated

QUARTER_TURN = {"swap": ["x", "y"], "reflect": ["x"], "permute": ["v", "u"], "sign": [-1, 1]}
SHIFT_REFLECT = {"reflect": ["x"], "shift": {"y": 1 / 8}, "sign": [-1, 1]}


def group(size=12, fields=("u", "v"), **declared):
    axes = [
        Axis(name="field", size=len(fields), labels=fields),
        *(Axis(name=n, size=size, period=1) for n in "xy"),
    ]
    system = SimpleNamespace(layout=Layout(axes=axes), symmetry=dict)
    symmetry = Generated.build(Generated.Settings.parse(declared), system)
    symmetry.phase_action(symmetry.finite)
    return symmetry


def divergence(velocity):
    k = np.fft.fftfreq(velocity.shape[-1])
    u, v = np.fft.fft2(velocity)
    return np.linalg.norm(k[:, None] * u + k * v) / np.linalg.norm(k[:, None] * u)


def test_vector_components_stay_free_of_divergence():
    x, y = 2 * np.pi * np.mgrid[:12, :12] / 12
    velocity = torch.from_numpy(np.stack([2 * np.cos(x + 2 * y + 1), -np.cos(x + 2 * y + 1)]))
    symmetry = group(translate=["x", "y"], generators=[QUARTER_TURN, SHIFT_REFLECT | {"shift": {}}])
    assert len(symmetry.finite) == 8
    assert max(map(divergence, symmetry.finite.images(velocity[None])[0])) < 1e-12
    assert symmetry.phase_action(symmetry.finite)[1].tolist() == [[0, -1], [1, 0]]


@pytest.mark.shared
def test_a_public_velocity_field_stays_free_of_divergence(shared):
    velocity = np.stack(
        [np.load(shared / "data" / f"kolmogorov_{name}.npy") for name in ("uu", "vv")]
    )
    symmetry = group(256, generators=[SHIFT_REFLECT, {"reflect": ["x", "y"], "sign": -1}])
    images = symmetry.finite.images(torch.from_numpy(velocity)[None])[0]
    assert len(images) == 16
    assert max(map(divergence, images)) < 1e-6


def test_a_matrix_acts_on_the_fields_about_the_centre():
    turn = [[-0.5, -0.8660254], [0.8660254, -0.5]]
    symmetry = group(2, generators=[{"matrix": turn, "center": [1, 2]}])
    point = torch.tensor([2.0, 2.0]).view(1, 2, 1, 1).expand(1, 2, 2, 2)
    assert len(symmetry.finite) == 3
    assert symmetry.finite.act(1, point)[0, :, 0, 0].tolist() == pytest.approx([0.5, 2.8660254])


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"generators": [{"shift": {"x": 0.123456}}]}, "at most 256 elements"),
        ({"generators": [{"sign": [1, -1, 1]}]}, "3 entries for 2 field"),
        ({"generators": [{"permute": [0, 0]}]}, "each field once"),
        ({"generators": [{"matrix": [[1, 0, 0]]}]}, "must be square"),
        ({"generators": [{"swap": ["x", "field"]}]}, "sizes or periods differ"),
        ({"generators": [{"swap": ["x", "y"]}], "translate": ["x"]}, "translate along both"),
        ({"translate": ["field"]}, "not periodic"),
        ({"phase": True}, "complex field"),
    ],
)
def test_a_declaration_that_makes_no_sense_is_named(declared, message):
    with pytest.raises(UserError, match=message):
        group(**declared)
