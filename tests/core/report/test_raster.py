"""Fields on a mesh are drawn exactly if they are linear, and holes stay holes."""

import numpy as np
import torch

from symred.data.layout import Axis, Layout
from symred.data.points import Points
from symred.report.raster import rastered


def drawn(positions, slopes):
    points = Points.scattered(dict(zip("xyz", positions.T, strict=False)))
    layout = Layout(axes=[Axis(name="point", size=len(points), points=points)])
    states = torch.from_numpy(np.outer([0, 1], positions @ slopes))
    grid, painted, plane = rastered(layout, states, 80)
    places = np.meshgrid(*(axis.coordinates for axis in grid.axes), indexing="ij")
    return painted(states)[1].numpy(), *places, plane


def test_a_plane_with_a_hole(mesh_sets):
    pixels, x, y, _ = drawn(mesh_sets.channel(3000)[0], [1, 2])
    radius = np.hypot(x, y)
    assert np.isnan(pixels[radius < 0.48]).all()
    assert np.allclose(pixels[radius > 0.5], (x + 2 * y)[radius > 0.5])


def test_a_volume_is_cut_across_its_thinnest_coordinate():
    positions = np.random.default_rng(0).random((2000, 3)) * [3, 1, 2]
    positions[0] = 3.01, 0.25, 2.01
    pixels, x, z, plane = drawn(positions, [1, 0, 2])
    assert plane == "y = 0.25"
    assert np.isclose(pixels, x + 2 * z).mean() > 0.9
