"""A neural map that steps the whole state, for data that passes near the border of a slice.

The border is where the Fourier mode that fixes the phase vanishes. Near it, the phase and the
aligned pattern swing without bound, and no smooth latent ODE can follow them. The state itself
moves smoothly all the while. So here a network gives the change of the unaligned state, and the
swing comes from aligning the result.
"""

import math
from typing import Literal, Self

import torch
from pydantic import PositiveInt
from torch import Tensor

import symred
from symred.data.basis import Basis
from symred.data.charted import ChartedData
from symred.data.trajectories import chunk_length, spread
from symred.job import CPU
from symred.numerics.network import Network, Units
from symred.numerics.pod import NUMERICAL_ZERO, modes_needed, pod
from symred.numerics.training import Training, train
from symred_plugins.dynamics.neural import Neural, box_around, lengths

PHASE_JUMP = 0.5
"""A step jumps if it turns a phase by this many radians more than the median step does. The phase
turns by nearly π in a close pass, and varies by far less elsewhere; the value is a convention."""
JUMP_SHARE = 1e-3
"""The share of steps that must jump. It is a convention: a stray step should not decide the
method, while a jump in every thousand steps is met by any long forecast."""
UNITS_A_COORDINATE, NARROWEST, WIDEST = 12, 128, 256
"""A law of more variables has more products. The numbers are conventions."""
BURST = 3.0
"""A latent this many times as far from the mean as the median one belongs to a burst. Gaussian
data of more than a few coordinates never gets so far."""
OUTPUT_GAIN = 0.1
"""The last layer starts this small, so that training starts near the map that changes nothing."""
ENERGY_LOST = 1e-7
"""The share of the changes' energy that their POD may lose: far less than a network's error."""
POD_BLOCK, MOST_POD_ROWS = 512, 4096
"""The POD reads a sample of the changes, a block at a time. These bound its memory and its time."""


def passes_near_border(data: ChartedData) -> bool:
    """Whether the phases jump often enough that a latent ODE cannot follow the data."""
    turns = data.phase_change(data.runs.starts(1), 1).abs()
    jumps = (turns > PHASE_JUMP + turns.median(0).values).any(1)
    return bool(jumps.double().mean() >= JUMP_SHARE)


class NeuralMap(Neural):
    """A map over one time step that goes from the latent through the whole state and back.

    With the decoder D, the encoder E and a network N, the state moves to u = D(z) + N(z). Aligning
    u gives the new pattern p and the change in phase, and the latent moves to z + E(p) - E(D(z)).
    Taking that difference keeps the autoencoder's own error from piling up. Each step builds the
    whole state, so it costs more than a step of `neural-ode`.

    Example:
        >>> NeuralMap.Settings(hidden=[64, 64], training={"steps": 500}).training.steps
        500
    """

    class Settings(symred.Settings):
        """The network, and how it is trained."""

        hidden: list[PositiveInt] | Literal["auto"] = "auto"
        """The widths of the hidden layers. `auto` gives three plain or two gated ones, with 12
        units for each latent coordinate, but no fewer than 128 and no more than 256."""
        activation: Units | Literal["auto"] = "auto"
        """The nonlinearity of the hidden layers. With `swiglu`, each unit is a product of two.
        `auto` is `swiglu` for a map of data without rare bursts, and otherwise `silu`."""
        training: Training = Training(steps="auto", rate=1.2e-2)
        """How the network is trained."""
        fence: bool = True
        """Hold forecasts near the training data, if trial forecasts leave its range."""

        def layers(self, dimension: int, suited: Units) -> tuple[list[int], Units]:
            """The widths and the units for a latent of this size, with `auto` settled."""
            units = suited if self.activation == "auto" else self.activation
            width = min(max(NARROWEST, UNITS_A_COORDINATE * dimension), WIDEST)
            usual = [width] * (2 if units == "swiglu" else 3)
            return usual if self.hidden == "auto" else self.hidden, units

    chart: symred.Chart
    basis: Basis
    reducer: symred.Reducer
    directions: Tensor
    """Rows (direction, value) that span the changes of a flattened state over one step."""
    network: Network
    """From a latent and any controls to the state's change along those directions."""
    box: Tensor
    """The corners (2, size) of the box that the latents are kept in."""

    @classmethod
    def fit(cls, settings: Settings, data: symred.LatentData, job: symred.Job) -> Self:
        """Train the network to lower the mean distance to each step's change of the state."""
        # A forecast runs on a little outside the domain, so the steps there are learned too.
        members = data.charted.members
        members = members[data.charted.runs.remaining[members[:, 0]] > 0]
        members = members[spread(len(members), data.charted.most_rows)]
        starts, charts = members.T
        latents = data.seen_from(charts, starts)[0]
        directions, changes = _changes(data, members)
        mean, unit = latents.mean(0), changes[:, 0].square().mean().sqrt()
        courses = data.charted.courses_from(charts, starts)
        controls = data.control_space.features(courses).float()
        # A latent that varies only by rounding, as a dark pixel does, must not be amplified.
        deviations = latents.std(0)
        varies = deviations.square() > NUMERICAL_ZERO * deviations.max().square()
        scale = torch.where(varies, deviations, 1)
        mean = torch.cat([mean, controls.new_zeros(controls.shape[1])])
        scale = torch.cat([scale, controls.new_ones(controls.shape[1])])
        inputs = ((torch.cat([latents, controls], 1) - mean) / scale).to(job.device)
        targets = (changes / unit).to(job.device)
        suited: Units = "silu" if _bursts(inputs[:, : latents.shape[1]]) else "swiglu"
        hidden, units = settings.layers(latents.shape[1], suited)
        widths = [len(mean), *hidden, len(directions)]
        network = Network.random(widths, units, job.rng("weights"), OUTPUT_GAIN)
        network = network.to(job.device)

        def loss(rows: Tensor) -> Tensor:
            return lengths(network(inputs[rows]) - targets[rows])

        name, weights = "neural step", network.tensors()
        varying = data.control_space.varying_parameters
        training = settings.training.for_dimension(latents.shape[1], varying)
        train(name, weights, loss, len(inputs), training, job, validated=True, emphasis=0)
        return cls(
            chart=data.chart,
            basis=data.charted.basis,
            reducer=data.reducer,
            directions=unit * directions,
            network=network.limited_to(inputs).to(CPU).after(torch.diag(1 / scale), -mean / scale),
            box=box_around(latents),
        )

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents (batch, size) one time step on, and the change (batch, shift) in phase."""
        return self.advance(latents, symred.Conditions(dt=math.nan))

    def advance(self, latents: Tensor, conditions: symred.Conditions) -> tuple[Tensor, Tensor]:
        """`step` under any parameters and inputs."""
        order, inputs, controls = self.basis.layout.order, latents, None
        if (course := conditions.course) is not None:
            inputs = torch.cat([latents, conditions.space.features(course).to(latents)], 1)
            controls = course[:, 0]
        coordinates = self.reducer.decode_state(latents, order, controls)
        states = self.basis.expand(coordinates)
        moved = states + (self.network(inputs) @ self.directions).view_as(states)
        patterns, drift = self.chart.align(moved, near=latents.new_zeros(1, len(self.chart.modes)))
        both = torch.cat([coordinates, self.basis.project(patterns)])
        controls = None if controls is None else controls.repeat(2, 1)
        before, after = self.reducer.encode_state(both, order, controls).chunk(2)
        return (latents + after - before).clamp(self.box[0], self.box[1]), drift


def _bursts(standardised: Tensor) -> bool:
    """Whether some of these latents (row, size) lie far beyond the typical ones.

    Gated units learn a smooth law several times more accurately than plain ones. But in bursts,
    where data is scarce, they err far more: twice as much on Kolmogorov flow at n = 4.
    """
    radii = standardised.norm(dim=1)
    return bool(radii.max() > BURST * radii.median())


def _changes(data: symred.LatentData, members: Tensor) -> tuple[Tensor, Tensor]:
    """Orthonormal directions, and along them the change after each row (snapshot, chart)."""
    charted, size = data.charted, chunk_length(data.charted.basis.layout)

    def changes(rows: Tensor) -> Tensor:
        starts, charts = rows.T
        now, later = (
            charted.basis.expand(charted.seen_from(charts, starts + step)[0]) for step in (0, 1)
        )
        later = data.chart.symmetry.shift(later, charted.phase_change(starts, 1, charts))
        return (later - now).flatten(1)

    # Eight chunks of states are read, so that large states give a smaller sample.
    sample = members[spread(len(members), min(MOST_POD_ROWS, max(POD_BLOCK, 8 * size)))]
    # To first order, a change is made of the basis's modes, its mean, and the slopes of both.
    energies, modes = pod(map(changes, sample.split(POD_BLOCK)), 2 * charted.basis.size + 2)
    directions = modes[: modes_needed(energies, ENERGY_LOST)].float()
    return directions, torch.cat([changes(chunk) @ directions.T for chunk in members.split(size)])
