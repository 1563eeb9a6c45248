"""Fit a model to an array of snapshots, and forecast from a start that it has never seen."""

import numpy as np

import symred

# Stand-in data: a chaotic flame front, as (trajectory, time, x).
front = symred.system("kuramoto-sivashinsky")
starts = front.starts(21, np.random.default_rng(0)).numpy()
data = front.simulate(starts, steps=900, dt=0.25)[:, 400:]
training, truth = data[:-1], data[-1]

model = symred.fit(
    training,
    dt=0.25,
    axes=["time", "x"],
    periodic={"x": 22.0},
    symmetry={"translate": ["x"], "generators": [{"reflect": ["x"], "sign": -1}]},
    # Brief training, to finish within a minute. Without these, the dimension is estimated too.
    reducer={"dimension": 7, "training": {"steps": 0}, "pruning": {"steps": 0}},
    overrides={"reducer.polishing.steps": 1500, "dynamics.training.steps": 1500},
)

forecast = model.forecast(truth[0], steps=80)
error = np.linalg.norm(forecast[-1] - truth[80]) / np.linalg.norm(truth[80])
print(f"{model.dimension} coordinates and a phase; relative error at t = 20: {error:.3f}")


def mirrored(u):
    return -np.roll(np.flip(u, -1), 1, -1)


print(
    "Equivariant bit for bit:", (model.forecast(mirrored(truth[0]), 80) == mirrored(forecast)).all()
)
