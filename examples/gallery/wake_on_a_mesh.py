"""Fit a wake on scattered points, and forecast it from the mirror image of its start."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.tri import Triangulation

import symred

x, y = np.random.default_rng(0).uniform((-2, -2.5), (10, 2.5), (4000, 2)).T
x, y = x[np.hypot(x, y) > 0.6], y[np.hypot(x, y) > 0.6]


def vorticity(y, time):
    """Two shear layers behind a cylinder, and a street of vortices."""
    street = np.cos(1.5 * x - time) + 0.4 * y * np.cos(3 * x - 2 * time)
    return np.exp(-(y**2)) * (1 + np.tanh(x - 1)) * (y + street)


times = 0.2 * np.arange(200)[:, None]
mirror = {"generators": [{"reflect": ["y"], "sign": -1}]}
model = symred.fit(
    vorticity(y, times),
    dt=0.2,
    points={"x": x, "y": y},
    symmetry=mirror,
    reducer={"name": "pod", "dimension": 4},
    dynamics="linear",
)
truth = -vorticity(-y, times)
forecast = model.forecast(truth[0], 100)

mesh = Triangulation(x, y, model.layout.points.simplices)
figure, panels = plt.subplots(3, figsize=(7, 8), sharex=True, layout="constrained")
panels[0].triplot(mesh, color="0.3", linewidth=0.3)
for panel, field in zip(panels[1:], (truth[100], forecast[100]), strict=True):
    panel.tripcolor(mesh, field, shading="gouraud", cmap="RdBu_r", vmin=-3, vmax=3)
titles = ("The points, as symred joins them", "The truth at t = 20", "The forecast")
for panel, title in zip(panels, titles, strict=True):
    panel.set(title=title, aspect="equal", ylabel="y")
panels[-1].set_xlabel("x")
figure.savefig("wake_on_a_mesh.png")
