"""Stepping past a slice's border.

Where the slicing mode nearly vanishes, the phase and the pattern swing without bound, and no
smooth latent field can follow. The state itself moves smoothly all the while. So here the network
gives the change of the unaligned state, and the swing comes from aligning the result.
"""

from typing import Any, Self

import torch
from torch import Tensor

import symred
from symred.data.basis import Basis
from symred.data.charted import ChartedData
from symred.data.trajectories import chunk_length, spread
from symred.fitted import Fitted
from symred.job import CPU
from symred.numerics.network import Network
from symred.numerics.pod import modes_needed, pod
from symred.numerics.training import train
from symred_plugins.dynamics.neural_ode.field import box_around, mean_length

SWING, SWINGING = 0.5, 1e-3
"""A slice has close passes if the share SWINGING of the steps turn it by SWING more than usual."""
SAMPLE = 4096
LOST = 1e-7


def has_close_passes(data: ChartedData) -> bool:
    turns = data.phase_change(data.runs.starts(1), 1).abs()
    return bool((turns > SWING + turns.median(0).values).any(1).double().mean() >= SWINGING)


class Detour(Fitted):
    """The way from a latent through the full state and back."""

    chart: symred.Chart
    basis: Basis
    reducer: symred.Reducer
    directions: Tensor
    """Rows that span the changes of a state over one step."""
    network: Network
    """From a latent to the change, in those directions."""
    box: Tensor

    @classmethod
    def fit(cls, settings: Any, data: symred.LatentData, job: symred.Job) -> Self:
        starts = data.charted.runs.starts(1)
        starts = starts[spread(len(starts), data.charted.most_rows)]
        latents = data.seen_from(data.charted.elements[starts], starts)[0]
        directions, changes = _changes(data, starts)
        mean, unit = latents.mean(0), changes[:, 0].square().mean().sqrt()
        scale = torch.where(latents.std(0) > 0, latents.std(0), 1)
        inputs, targets = ((latents - mean) / scale).to(job.device), (changes / unit).to(job.device)
        widths = [len(mean), *settings.hidden, len(directions)]
        network = Network.random(widths, settings.activation, job.rng("weights"), 0.1).to(
            job.device
        )

        def loss(rows: Tensor) -> Tensor:
            return mean_length(network(inputs[rows]) - targets[rows])

        train(
            "neural step",
            network.tensors(),
            loss,
            len(inputs),
            settings.training,
            job,
            validated=True,
        )
        return cls(
            chart=data.chart,
            basis=data.charted.basis,
            reducer=data.reducer,
            directions=unit * directions,
            network=network.to(CPU).after(torch.diag(1 / scale), -mean / scale),
            box=box_around(latents),
        )

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        order = self.basis.layout.order
        coordinates = self.reducer.decode_state(latents, order)
        states = self.basis.expand(coordinates)
        moved = states + (self.network(latents) @ self.directions).view_as(states)
        patterns, drift = self.chart.align(moved, near=latents.new_zeros(1, len(self.chart.modes)))
        both = torch.cat([coordinates, self.basis.project(patterns)])
        before, after = self.reducer.encode_state(both, order).chunk(2)
        # Only the difference is taken, so that the autoencoder's own error does not pile up.
        return (latents + after - before).clamp(self.box[0], self.box[1]), drift


def _changes(data: symred.LatentData, starts: Tensor) -> tuple[Tensor, Tensor]:
    """Orthonormal directions, and in them each step's change as its first snapshot sees it."""
    charted, size = data.charted, chunk_length(data.charted.basis.layout)

    def changes(starts: Tensor) -> Tensor:
        later = charted.basis.expand(charted.seen_from(charted.elements[starts], starts + 1)[0])
        later = data.chart.symmetry.shift(later, charted.phase_change(starts, 1))
        return (later - charted.basis.expand(charted.coordinates[starts])).flatten(1)

    sample = starts[spread(len(starts), min(SAMPLE, max(512, 8 * size)))]
    energies, modes = pod(map(changes, sample.split(512)), 2 * charted.basis.size + 2)
    directions = modes[: modes_needed(energies, LOST)].float()
    return directions, torch.cat([changes(chunk) @ directions.T for chunk in starts.split(size)])
