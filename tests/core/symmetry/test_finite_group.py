import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from symred import UserError
from symred.symmetry.finite_group import FiniteGroup

PROBE = torch.tensor([[0.3, 1.1]], dtype=torch.float64)


def rotation(angle):
    c, s = math.cos(angle), math.sin(angle)
    return lambda x: x @ torch.tensor([[c, s], [-s, c]], dtype=torch.float64)


@given(st.integers(1, 9))
def test_a_rotation_and_a_mirror_close_into_a_dihedral_group_whose_table_is_its_action(n):
    group = FiniteGroup({"r": rotation(2 * math.pi / n), "m": lambda x: x.flip(1)}, PROBE)
    assert len(group) == 2 * n
    images = group.images(PROBE)[0]
    torch.testing.assert_close(group.images(images).transpose(0, 1), images[group.table])
    torch.testing.assert_close(group.act(group.inverse, images), PROBE.expand(2 * n, 2))


def test_a_map_with_a_centre_moves_differences_by_its_linear_part():
    group = FiniteGroup({"m": lambda x: 2 - x}, PROBE)
    torch.testing.assert_close(group.act_linearly(1, PROBE), -PROBE)
    weights, offsets = group.pull_back(torch.tensor([[1.0, 0.0]], dtype=torch.float64))
    assert (weights[1] @ PROBE[0] + offsets[1]).item() == pytest.approx(1.7)


@pytest.mark.parametrize(
    ("generator", "cause"), [(rotation(1.0), "do not close"), (lambda x: 0 * x, "cannot be undone")]
)
def test_maps_that_form_no_finite_group_are_refused(generator, cause):
    with pytest.raises(UserError, match=cause):
        FiniteGroup({"g": generator}, PROBE)
