"""Compress a swaying, breathing bump with your own PyTorch networks."""

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

import symred

time, x = 0.1 * np.arange(1000)[:, None], np.linspace(-4, 4, 60)
u = (2 + np.sin(time)) * np.exp(-((x - 1.5 * np.cos(time)) ** 2))

torch.manual_seed(0)
encoder = nn.Sequential(nn.Linear(60, 32), nn.Tanh(), nn.Linear(32, 2))
decoder = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 60))
model = symred.fit(
    u[:800],
    dt=0.1,
    axes=["time", "x"],
    coordinates={"x": x},
    reducer=symred.Autoencoder(encoder, decoder, training={"steps": 1000}),
    dynamics={"hidden": [32, 32], "training": {"steps": 1000}},
)
print(model.verdict)

figure, (latent, field) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
latent.plot(*model.encode(u[800:]).latent.T, "k.", ms=3)
latent.set(title="Held-out snapshots in the latent", xlabel="z1", ylabel="z2")
field.plot(x, u[-1], "k", label="truth")
field.plot(x, model.forecast(u[800], steps=199)[-1], "r--", label="forecast")
field.set(title="After 199 steps", xlabel="x", ylabel="u")
field.legend()
figure.savefig("own_autoencoder.png")
