"""A new system and a new reducer, together in 40 lines on the public names alone."""

import torch

import symred


class Ring(symred.SimulatedSystem):
    """Waves on a ring of eight sites: x' = (x[i+1] - x[i-1]) / 2."""

    layout = symred.Layout(axes=[symred.Axis(name="site", size=8, period=8)])

    def symmetry(self):
        return {"generators": [{"sign": -1}]}

    def starts(self, count, rng):
        angles = torch.arange(8) * torch.pi / 4 + torch.from_numpy(rng.uniform(0, 7, (count, 1)))
        return torch.from_numpy(rng.uniform(1, 2, (count, 1))) * angles.cos()

    def derivative(self, inner):
        return (inner.roll(-1, 1) - inner.roll(1, 1)) / 2


class Svd(symred.Reducer):
    axes: torch.Tensor

    @classmethod
    def fit(cls, settings, data, job):
        return cls(dimension=2, axes=torch.linalg.svd(data.points(), False).Vh[:2])

    def encode(self, coordinates):
        return coordinates @ self.axes.T

    def decode(self, latents):
        return latents @ self.axes
