"""One small network for every point of a periodic grid, where no sparse equation holds."""

import math
from functools import cached_property
from typing import ClassVar, Self

import torch
from pydantic import PositiveInt
from torch import Tensor

import symred
from symred.data.grid import Grid
from symred.data.trajectories import spread
from symred.job import CPU
from symred.numerics.network import Activation, Network
from symred.numerics.quadratic_forms import QuadraticForms
from symred.numerics.training import Training, train
from symred_plugins.dynamics.neural import box_around, lengths
from symred_plugins.dynamics.on_grid import OnGrid, require_whole_fields
from symred_plugins.dynamics.stencils import Stencils
from symred_plugins.dynamics.view_samples import (
    MOST_SNAPSHOTS,
    MOST_VIEWS,
    POLYNOMIAL_INPUTS,
    VIEWS_AT_ONCE,
    ViewSamples,
    after_controls,
    noisy,
    pairs,
)

RADII = {1: (6, 23), 2: (3, 3), 3: (1, 1)}
"""The least and the largest default radius, by the number of axes: views of about fifty points."""
ROUGHNESS = (0.0, 0.4, 0.8)
"""The loudest white noise in training, as a share of a field's deviation. The next level is tried
if trial forecasts stray. The second was chosen on filtered Kolmogorov flow."""
TRIALS, TRIAL_STEPS, BEYOND = 8, 500, 1.3
"""Trial forecasts stray if they grow to so many times the size of the largest snapshot."""
FAINT = 1e-11
"""A mode with less than this share of the strongest one's power is rounding, and is damped."""


class Local(OnGrid):
    """u(x) → u(x) + Q(v) + N(v), where v is the view from x: the values at the points near it.

    Q is a quadratic polynomial, which holds transport, and N is a network that learns the rest. A
    last linear filter, fitted for each wavenumber, damps the scales that they cannot predict. Each
    step is taken on one standard copy of the state, which makes it commute with the symmetry. Any
    parameters and inputs are the same at every point, and lead each view.

    Example:
        >>> Local.Settings(radius=4, training={"steps": 500}).training.steps
        500
    """

    class Settings(symred.Settings):
        radius: PositiveInt | None = None
        """How many points the view reaches along each axis. By default it is a typical wavelength,
        from 6 to 23 points, on one axis; it is 3 on two axes, and 1 on three."""
        hidden: list[PositiveInt] = [96, 96, 96]
        """The widths of the hidden layers."""
        activation: Activation = "silu"
        """The nonlinearity of the hidden layers."""
        training: Training = Training(steps=26_000, rate=6e-3)
        """How the network is trained."""

    takes_controls: ClassVar[bool] = True

    symmetry: symred.SymmetryGroup | None
    stencils: Stencils
    centre: Tensor
    whitening: Tensor
    """After any controls, the inputs are (view - centre) @ whitening."""
    polynomial: QuadraticForms
    network: Network
    unit: Tensor
    """Of the network's output in each channel: the size of what the polynomial leaves."""
    filters: Tensor
    """(*modes, 2 channel, channel, 2): complex weights on the state's modes and the change's."""
    box: Tensor
    """The least and the largest value of each channel, with a margin. No forecast can pass it."""

    @classmethod
    def fit(cls, settings: Settings, data: symred.LatentData, job: symred.Job) -> Self:
        """Train with the least noise that keeps trial forecasts in the data's range."""
        require_whole_fields(data)
        fits = []
        for roughness in ROUGHNESS:
            fits.append(cls._trained(settings, data, roughness, job))
            if job.most_steps or not fits[-1]._strays(data):
                return fits[-1]
        return fits[0]

    @classmethod
    def _trained(
        cls, settings: Settings, data: symred.LatentData, roughness: float, job: symred.Job
    ) -> Self:
        """Fit the polynomial by least squares, then train the network, and then fit the filter."""
        basis, rng = data.charted.basis, job.rng("views")
        symmetry = data.chart.symmetry if data.chart.commuting() else None
        before, after, controls = pairs(data, symmetry, job)
        radius = settings.radius or _radius(Grid(basis.layout), before)
        stencils = Stencils.of(basis, radius, before)
        before, after = stencils.channels(before), stencils.channels(after)

        before = noisy(stencils, before, roughness, rng)
        samples = ViewSamples.of(stencils, before, after, controls, rng)

        inputs, targets = samples.inputs.to(job.device), samples.targets.to(job.device)
        widths = [inputs.shape[1], *settings.hidden, targets.shape[1]]
        network = Network.random(widths, settings.activation, job.rng("weights")).to(job.device)

        def loss(rows: Tensor) -> Tensor:
            return lengths(network(inputs[rows]) - targets[rows])

        weights, training = network.tensors(), settings.training
        name = f"local network, noise {roughness}" if roughness else "local network"
        train(name, weights, loss, len(inputs), training, job, validated=True)
        unfiltered = cls(
            basis=basis,
            symmetry=symmetry,
            stencils=stencils,
            centre=samples.centre,
            whitening=samples.whitening,
            polynomial=samples.polynomial,
            network=network.to(CPU),
            unit=samples.unit,
            filters=torch.zeros(0),
            box=box_around(before.flatten(2).mT.flatten(0, 1)),
        )
        return unfiltered.replace(filters=unfiltered._best_filters(before, after, controls))

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents (batch, size) one time step on; there are no phases."""
        return self.advance(latents, symred.Conditions(dt=math.nan))

    def advance(self, latents: Tensor, conditions: symred.Conditions) -> tuple[Tensor, Tensor]:
        """`step` under any parameters and inputs."""
        states, course, space = self.basis.expand(latents), conditions.course, conditions.space
        controls = latents[:, :0] if course is None else space.features(course).to(latents)
        if not (symmetry := self.symmetry):
            return self.basis.project(self._later(states, controls)), latents[:, :0]
        group, images = symmetry.finite, symmetry.finite.images(states.detach())
        aligned = symmetry.aligned(images.flatten(0, 1)).view(*images.shape[:2], -1)
        scores = aligned @ self._template.to(aligned)
        if course is not None:
            # The controls have a say too, since the state alone may be its own image.
            seen = torch.stack([space.features(course @ m) for m in self._control_action], 1)
            seen = seen.to(latents)
            scores = scores + seen.detach() @ torch.arange(seen.shape[2]).to(seen).cos()
            controls = seen[torch.arange(len(seen)), scores.argmax(1)]
        elements = scores.argmax(1)
        states = group.act(elements, states)
        phases = symmetry.phase(states.detach())
        later = symmetry.shift(self._later(symmetry.shift(states, -phases), controls), phases)
        return self.basis.project(group.act(group.inverse[elements], later)), latents[:, :0]

    def _strays(self, data: symred.LatentData) -> bool:
        """Whether free forecasts outgrow the data, within a time that the data itself covers."""
        charted = data.charted
        steps = min(TRIAL_STEPS, max(charted.runs.lengths) // 2)
        starts = charted.runs.starts(steps)
        states, sample = (
            self.basis.expand(charted.coordinates[rows[spread(len(rows), count)]])
            for rows, count in ((starts, TRIALS), (charted.runs.starts(0), MOST_SNAPSHOTS))
        )
        largest = BEYOND * sample.flatten(1).norm(dim=1).max()
        starts = starts[spread(len(starts), TRIALS)]
        for step in range(steps):
            course = charted.courses_from(charted.elements[starts], starts + step)
            states = self._later(states, data.control_space.features(course).to(states))
            if not (states.flatten(1).norm(dim=1) <= largest).all():
                return True
        return False

    @cached_property
    def _template(self) -> Tensor:
        """Any state that no symmetry fixes. It picks one of a state's symmetric copies."""
        assert self.symmetry
        return self.symmetry.probes(1).flatten()

    @cached_property
    def _control_action(self) -> Tensor:
        assert self.symmetry
        return self.symmetry.control_action(self.symmetry.finite)

    def _later(self, states: Tensor, controls: Tensor) -> Tensor:
        stencils = self.stencils
        filtered = self._features(stencils.channels(states), controls) @ torch.view_as_complex(
            self.filters
        )
        channels = stencils.values(filtered[..., 0, :].movedim(-1, 1))
        return stencils.states(channels.movedim(1, -1).clamp(*self.box).movedim(-1, 1))

    def _features(self, channels: Tensor, controls: Tensor) -> Tensor:
        """The modes of the fields and then of their predicted change: (batch, *modes, 1, ·)."""

        def change(fields: Tensor, own: Tensor) -> Tensor:
            inputs = (self.stencils(fields).flatten(0, 1) - self.centre) @ self.whitening
            inputs = after_controls(own, inputs)
            values = self.polynomial(inputs[:, :POLYNOMIAL_INPUTS])
            values = values.addcmul(self.network(inputs), self.unit)
            return values.view(len(fields), -1, fields.shape[1]).mT.reshape(fields.shape)

        size = max(1, VIEWS_AT_ONCE // channels[0, 0].numel())
        changes = map(change, channels.split(size), controls.split(size), strict=True)
        both = torch.cat([channels, torch.cat(list(changes))], 1)
        return self.stencils.modes(both).movedim(1, -1).unsqueeze(-2)

    def _best_filters(self, before: Tensor, after: Tensor, controls: Tensor) -> Tensor:
        """Least squares in each mode by itself."""
        rows = spread(len(before), max(256, 4 * MOST_VIEWS // before[0, 0].numel()))
        features = self._features(before[rows], controls[rows])
        features = features[..., 0, :].movedim(0, -2).to(torch.cdouble)
        targets = self.stencils.modes(after[rows]).movedim(1, -1).movedim(0, -2).to(torch.cdouble)
        gram = features.mH @ features
        ridge = FAINT * gram.abs().max() * torch.eye(gram.shape[-1])
        filters = torch.linalg.solve(gram + ridge, features.mH @ targets)
        if self.symmetry and any(action.dims for action in self.symmetry.actions):
            for dim, size in enumerate(self.grid.sizes):
                # No shift keeps the highest mode of an even grid.
                filters.narrow(dim, size // 2, 1 - size % 2).zero_()
        return torch.view_as_real(filters).float()


def _radius(grid: Grid, states: Tensor) -> int:
    """The wavelength, in points, of a sine that is as steep as the fields; within `RADII`."""
    fields, (least, most) = grid.fields(states), RADII[len(grid.axes)]
    wavelength = 2 * torch.pi * fields.abs().norm() / fields.diff().abs().norm()
    return int(wavelength.nan_to_num(least).clamp(least, most))
