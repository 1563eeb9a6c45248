"""Kolmogorov flow at three unseen Reynolds numbers. First: symred run kolmogorov-reynolds"""

import matplotlib.pyplot as plt
import numpy as np

import symred

model = symred.load("runs/kolmogorov-reynolds")
time = model.dt * np.arange(1201)

figure, panels = plt.subplots(3, figsize=(8, 5), sharex=True, sharey=True, layout="constrained")
for panel, reynolds in zip(panels, (13.2, 14.4, 14.8), strict=True):
    flow = symred.system("kolmogorov", reynolds=reynolds)
    start = flow.simulate(flow.starts(1, np.random.default_rng(0))[0], 1, dt=300.0)[-1]
    truth = flow.simulate(start, 1200, model.dt)
    forecast = model.forecast(start, 1200, parameters={"reynolds": reynolds})
    for states, style, label in ((truth, "k", "solver"), (forecast, "r--", "model")):
        panel.plot(time, (states**2).mean((1, 2)) / reynolds, style, lw=1, label=label)
    panel.set(title=f"Re = {reynolds}", ylabel="dissipation")
panels[0].legend(ncols=2)
panels[-1].set_xlabel("time")
figure.savefig("reynolds_numbers.png", dpi=110)
