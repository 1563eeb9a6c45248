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
from torch.nn.functional import pad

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
UNITS_A_COORDINATE, NARROWEST, NARROWEST_GATED, WIDEST = 12, 128, 96, 256
"""A law of more variables has more products. The numbers are conventions."""
READS_A_COORDINATE = 3
"""The network reads so many of the pattern's leading coordinates for each latent one. The laws of
fluids and waves are nearly quadratic in those, while the latent is bent in an arbitrary way."""
ROWS_AT_ONCE = 8192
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

    With the decoder D, the encoder E and a network N, the state moves to u = D(z) + N(z, D(z)).
    Aligning u gives the new pattern p and the change in phase, and the latent moves to
    z + E(p) - E(D(z)). Taking that difference keeps the autoencoder's own error from piling up.
    Each step builds the whole state, so it costs more than a step of `neural-ode`.

    Example:
        >>> NeuralMap.Settings(hidden=[64, 64], training={"steps": 500}).training.steps
        500
    """

    class Settings(symred.Settings):
        """The network, and how it is trained."""

        hidden: list[PositiveInt] | Literal["auto"] = "auto"
        """The widths of the hidden layers. `auto` gives 12 units for each latent coordinate, up to
        256: in three plain layers of at least 128, or in two gated ones of at least 96."""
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
            narrowest, depth = (NARROWEST_GATED, 2) if units == "swiglu" else (NARROWEST, 3)
            usual = [min(max(narrowest, UNITS_A_COORDINATE * dimension), WIDEST)] * depth
            return usual if self.hidden == "auto" else self.hidden, units

    chart: symred.Chart
    basis: Basis
    reducer: symred.Reducer
    directions: Tensor
    """Rows (direction, value) that span the changes of a flattened state over one step."""
    network: Network
    """From a latent, the first `reads` coordinates of its pattern and any controls, to the state's
    change along those directions."""
    reads: int = 0
    """It is zero in models of format 1."""
    box: Tensor
    """The corners (2, size) of the box that the latents are kept in."""

    @classmethod
    def fit(cls, settings: Settings, data: symred.LatentData, job: symred.Job) -> Self:
        """Train the network to lower the mean distance to each step's change of the state."""
        origins = data.origins(1, data.charted.most_rows, overlap=True)
        starts, charts = origins.T
        latents, courses = (
            data.seen_from(charts, starts)[0],
            data.charted.courses_from(charts, starts),
        )
        directions, changes = _changes(data, origins)
        reads = min(READS_A_COORDINATE * data.reducer.dimension, data.charted.basis.size)
        pieces = zip(latents.split(ROWS_AT_ONCE), courses[:, 0].split(ROWS_AT_ONCE), strict=True)
        leading = torch.cat(
            [data.reducer.decode_state(z, data.order, c)[:, :reads] for z, c in pieces]
        )
        controls = data.control_space.features(courses).float()
        # A latent that varies only by rounding, as a dark pixel does, must not be amplified.
        deviations = latents.std(0)
        varies = deviations.square() > NUMERICAL_ZERO * deviations.max().square()
        # The coordinates keep their relative sizes, which they have in the law too.
        scales = torch.where(varies, deviations, 1), leading.std(0).max().expand(reads)
        scale = pad(torch.cat(scales), (0, controls.shape[1]), value=1)
        mean = pad(torch.cat([latents.mean(0), leading.mean(0)]), (0, controls.shape[1]))
        inputs = ((torch.cat([latents, leading, controls], 1) - mean) / scale).to(job.device)
        unit = changes[:, 0].square().mean().sqrt()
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
        training = settings.training.for_fit(len(inputs), latents.shape[1], varying)
        train(name, weights, loss, len(inputs), training, job, validated=True, emphasis=0)
        return cls(
            chart=data.chart,
            basis=data.charted.basis,
            reducer=data.reducer,
            directions=unit * directions,
            network=network.limited_to(inputs).to(CPU).after(torch.diag(1 / scale), -mean / scale),
            reads=reads,
            box=box_around(latents),
        )

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents (batch, size) one time step on, and the change (batch, shift) in phase."""
        return self.advance(latents, symred.Conditions(dt=math.nan))

    def advance(self, latents: Tensor, conditions: symred.Conditions) -> tuple[Tensor, Tensor]:
        """`step` under any parameters and inputs."""
        order, course = self.basis.layout.order, conditions.course
        controls = None if course is None else course[:, 0]
        coordinates = self.reducer.decode_state(latents, order, controls)
        inputs = [latents, coordinates[:, : self.reads]]
        inputs += [] if course is None else [conditions.space.features(course).to(latents)]
        states = self.basis.expand(coordinates)
        moved = states + (self.network(torch.cat(inputs, 1)) @ self.directions).view_as(states)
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


def _changes(data: symred.LatentData, origins: Tensor) -> tuple[Tensor, Tensor]:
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
    sample = origins[spread(len(origins), min(MOST_POD_ROWS, max(POD_BLOCK, 8 * size)))]
    # To first order, a change is made of the basis's modes, its mean, and the slopes of both.
    energies, modes = pod(map(changes, sample.split(POD_BLOCK)), 2 * charted.basis.size + 2)
    directions = modes[: modes_needed(energies, ENERGY_LOST)].float()
    return directions, torch.cat([changes(chunk) @ directions.T for chunk in origins.split(size)])
