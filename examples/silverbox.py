"""Find the equation of a measured circuit from its input and its output, and let it run free.

Give it the path of the Silverbox record of Wigren and Schoukens (2013), a MATLAB file.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import loadmat

import symred

record, dt = loadmat(sys.argv[1]), 1 / 610.35
force, output = record["V1"][0], record["V2"][0]
train, test = slice(40_650, 127_400), slice(100, 40_575)

model = symred.fit(output[train], dt, fields=["y"], inputs={"u": force[train]})
print(*model.equations(), model.verdict, sep="\n")

# The first 50 samples set the state. From then on, the model sees only the input.
force, output = force[test], output[test]
start = model.estimate(output[:50], inputs={"u": force[:50]})[-1]
run = model.forecast(start, len(output) - 50, inputs={"u": force[49:]})[1:, 0, 0]
time, measured, error = dt * np.arange(len(run)), 1e3 * output[50:], 1e3 * (run - output[50:])
print(f"The free run errs by {np.sqrt(np.mean(error**2)):.3f} mV.")

figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), width_ratios=[2, 1], layout="constrained")
panels[0].plot(time, measured, color="silver", lw=0.5, label="measured")
panels[0].plot(time, error, color="crimson", lw=0.5, label="error of the free run")
panels[1].plot(time[-60:], measured[-60:], ".", color="black", label="measured")
panels[1].plot(time[-60:], 1e3 * run[-60:], color="crimson", label="free run")
for panel in panels:
    panel.set(xlabel="time (s)", ylabel="output (mV)")
    panel.locator_params(nbins=4)
    panel.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
figure.savefig("silverbox.png")
