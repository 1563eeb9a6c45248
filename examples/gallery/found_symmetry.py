"""Find a symmetry that the attractor does not show."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import odeint

import symred


def oscillator(state, time):
    x, y, z = state
    return y, z, 0.8 * x - 1.1 * y - 0.75 * z - x**3


states = odeint(oscillator, [0.5, 0, 0], 0.1 * np.arange(4500))[500:]
measured = states + 0.002 * np.random.default_rng(0).normal(size=states.shape)

group = symred.find_symmetry(measured, fields=["x", "y", "z"])
print(group)
model = symred.fit(measured, 0.1, fields=["x", "y", "z"], symmetry=group)
other = model.forecast(-measured[0], 4000)

figure, panel = plt.subplots(figsize=(9, 4.5), layout="constrained")
panel.plot(*measured[:, :2].T, "teal", linewidth=0.5, label="the data")
panel.plot(*other[:, :2].T, "crimson", linewidth=0.5, label="a forecast from its image")
panel.set(title=group.headline, xlabel="x", ylabel="y")
panel.legend()
figure.savefig("found_symmetry.png")
