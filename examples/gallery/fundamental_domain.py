"""Fold the Lorenz attractor into a fundamental domain of its symmetry."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import odeint

import symred


def lorenz(state, time):
    x, y, z = state
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


states = odeint(lorenz, [-8, 7, 27], 0.01 * np.arange(8000))
reduced = symred.reduce(states, symmetry={"generators": [{"sign": [-1, -1, 1]}]})

# On the boundary ax + by = 0, a normalised state is as near to the mean pattern as to its image.
a, b, _ = reduced.pattern.mean(0) / (states**2).mean(0)
edge = np.array([-25, 25])

figure, panels = plt.subplots(1, 2, figsize=(9, 4), sharex=True, sharey=True, layout="constrained")
colours = np.array(["teal", "crimson"])[reduced.element]
titles = "The snapshots, coloured by their element", "Their patterns, in the fundamental domain"
for panel, points, title in zip(panels, (states, reduced.pattern), titles, strict=True):
    panel.scatter(points[:, 0], points[:, 1], 2, colours, linewidths=0)
    panel.set(title=title, xlabel="x", ylabel="y")

    panel.fill_between(edge, -edge * a / b, 40 * np.sign(b), color="teal", alpha=0.1)
    panel.set(xlim=edge, ylim=(-30, 30))
figure.savefig("fundamental_domain.png")
