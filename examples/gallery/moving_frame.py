"""Split a drifting, oscillating pulse into its shape and its position."""

import matplotlib.pyplot as plt
import numpy as np

import symred

time, x = np.linspace(0, 40, 400), np.linspace(0, 2 * np.pi, 128, endpoint=False)
position = 0.4 * time + 1.5 * np.sin(0.3 * time)
sharpness = 3 + 2 * np.sin(1.3 * time)
u = np.exp(sharpness[:, None] * (np.cos(x - position[:, None]) - 1))

reduced = symred.reduce(u, ["time", "x"], periodic={"x": 2 * np.pi}, symmetry={"translate": ["x"]})

figure, (raw, aligned, phase) = plt.subplots(3, figsize=(9, 6), sharex=True, layout="constrained")
raw.pcolormesh(time, x, u.T)
raw.set(title="The snapshots", ylabel="x")
aligned.pcolormesh(time, x - np.pi, np.roll(reduced.pattern, 64, 1).T)
aligned.set(title="The patterns", ylabel="x")
phase.plot(time, position, "k", label="true position")
phase.plot(time, reduced.phase, "r--", label="phase")
phase.set(xlabel="time", ylabel="angle (rad)")
phase.legend()
figure.savefig("moving_frame.png")
