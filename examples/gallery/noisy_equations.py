"""Find the equations of predators and their prey in a noisy table, and smooth it with them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.integrate import odeint

import symred


def lotka_volterra(state, time):
    hares, lynx = state
    return 0.55 * hares - 0.028 * hares * lynx, 0.026 * hares * lynx - 0.84 * lynx


time, rng = pd.Index(0.1 * np.arange(400), name="time"), np.random.default_rng(0)
exact = odeint(lotka_volterra, [30, 4], time)
table = pd.DataFrame(exact + 1.5 * rng.normal(size=exact.shape), time, ["hares", "lynx"])

model = symred.fit(table)
print(*model.equations(), model.verdict, sep="\n")

figure, panel = plt.subplots(figsize=(9, 3.5), layout="constrained")
table.plot(ax=panel, style=".", ms=3, color=["teal", "crimson"], ylabel="population")
model.estimate(table).plot(ax=panel, color=["teal", "crimson"], legend=False)
figure.savefig("noisy_equations.png")
