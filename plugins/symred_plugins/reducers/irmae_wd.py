"""The implicit rank-minimising autoencoder with weight decay (Zeng et al. 2024).

Linear layers under weight decay squeeze the latent's covariance to a low rank. That rank depends
on the decay, so it serves as an upper bound: the latent is then pruned one coordinate at a time,
and the dimension is read from how the error rises.
"""

import logging
import math
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.data.controls import ControlSpace
from symred.data.trajectories import spread
from symred.interfaces.reducer import Decoding, Dimension
from symred.numerics.network import Activation, Network
from symred.numerics.pod import NUMERICAL_ZERO, principal_axes
from symred.numerics.training import Training, train
from symred.numerics.validation import validation_split
from symred_plugins.reducers.autoencoder import Autoencoder, Scaling
from symred_plugins.reducers.dimension import estimate, upper_bound

logger = logging.getLogger("symred")

SAMPLE = 8192
"""Rows that a covariance or an error is taken over. They give it to about 1%."""
READ_MODES = 48
"""The encoder reads at least this many principal modes, or twice the latent's width. That many
generic projections identify a point of any manifold that fits in the latent (Whitney's theorem)."""
HEAD_START = 4
"""The first fit of the pruning is this many times as long as the others, since it alone starts from
random weights. The factor is a convention."""
HOPELESS, HOPELESS_RISE = 0.05, 10
"""Pruning stops once it loses this share of the variance, and this many times the least error seen.
They are conventions that save time: a fit so poor lies well below the dimension."""
DENSITY_SAMPLE, DENSITY_NEIGHBOUR = 1000, 3
"""`emphasis` measures how rare a point is by the distance to its third nearest among a thousand.
That finds regions with under about 0.3% of the data, and is not zero for a point of the sample."""


class IrmaeWd(symred.Reducer):
    """An autoencoder z = E(x), x ≈ D(z) that estimates the dimension of the data's manifold.

    It is fitted in three stages, each of which lowers the root mean square of D(E(x)) - x.

    1. Rank minimisation trains D(E(x) W₁ ⋯ Wₙ), with a strong weight decay on the square matrices
       W. The rank of the latent's covariance is then an upper bound on the dimension.
    2. Pruning drops one coordinate at a time from there, and records how the error rises.
    3. Polishing trains a last pair of networks at the chosen dimension.

    Both networks also read any parameters, so each value has its own manifold, and the dimension is
    that of one of them.

    Example:
        Where the dimension is known, the first two stages can be left out.

        >>> settings = IrmaeWd.Settings(dimension=3, training={"steps": 0}, pruning={"steps": 0})
        >>> settings.polishing.steps
        6000
    """

    class Settings(symred.Settings):
        """The networks, and the three stages of their training."""

        dimension: Dimension = None
        """The number of latent coordinates. By default, it is the top of the estimated range."""
        width: PositiveInt = 24
        """The size of the latent before rank minimisation, and so the most that can be estimated.
        It is raised to `dimension` if that is larger."""
        encoder: list[PositiveInt] = [96, 96]
        """The widths of the encoder's hidden layers."""
        decoder: list[PositiveInt] = [192, 192]
        """The widths of the decoder's hidden layers."""
        activation: Activation = "silu"
        """The nonlinearity of the hidden layers."""
        linear_layers: NonNegativeInt = 4
        """The number of square matrices between encoder and decoder in rank minimisation."""
        linear_decay: NonNegativeFloat = 3.0
        """The decoupled weight decay on those matrices."""
        precondition: bool = True
        """Start from the POD modes, in partly whitened coordinates. False starts from random
        weights, as published."""
        training: Training = Training(
            steps=1200, batch=256, rate=6e-3, schedule="plateau", weight_decay=0.01
        )
        """The first stage, which minimises the rank of the latent."""
        pruning: Training = Training(steps=250, epochs=200, batch=256, rate=6e-3)
        """The short fit after each coordinate is dropped. With no steps, the dimension is read from
        the gap in the latent's spectrum alone."""
        polishing: Training = Training(steps=6000)
        """The last fit, at the chosen dimension."""
        emphasis: float = Field(default=0.0, ge=0, le=2)
        """The last fit draws each point in proportion to this power of the distance to its
        neighbours. A power above 0 spends more of the training on rare events."""

        def without_effect(self, samples: int) -> dict[str, str]:
            """Each changed setting that belongs to a part that is switched off, with the reason."""
            reasons = {}
            if not self.linear_layers:
                reasons["linear_decay"] = "there are no linear layers"
            if not self.training.total_steps(samples):
                reasons["linear_layers"] = reasons["linear_decay"] = "`training` has no steps"
            if not self.polishing.total_steps(samples):
                reasons["emphasis"] = "`polishing` has no steps"
            given, defaults = dict(self), dict(type(self)())
            return {key: why for key, why in reasons.items() if given[key] != defaults[key]}

    encoder: Network
    decoder: Network
    control_space: ControlSpace = ControlSpace()

    @classmethod
    def fit(cls, settings: Settings, data: ChartedData, job: symred.Job) -> Self:
        """Run the three stages on the patterns of the training data."""
        points = data.points()
        # These are not refused: a study that varies two settings must also pair them so.
        for key, why in settings.without_effect(len(points)).items():
            logger.warning("reducer.%s has no effect, since %s.", key, why)
        width = min(max(settings.width, settings.dimension or 0), points.shape[1])
        if width < (settings.dimension or 0):
            logger.warning("The data spans only %d directions, so the latent has that many.", width)
        if settings.precondition:
            scaling = Scaling.preconditioned(points, max(READ_MODES, 2 * width))
        else:
            scaling = Scaling.standard(points)
        targets = scaling.targets(points).to(job.device)
        parameters = _parameters(data.control_space, data.point_controls()).to(targets)
        fitting = _Fitting(settings, scaling, targets, parameters, job)

        widest, spectra = fitting.minimise_rank(width)
        bound, asked = upper_bound(spectra[max(spectra)]), min(settings.dimension or 0, width)
        fits = fitting.prune(widest, bound)
        errors = {d: fitting.error(fit) for d, fit in fits.items()}
        variances = principal_axes(points)[1].double().square()
        low, high, kind = estimate(
            errors, {d: float(variances[d:].sum() / variances.sum()) for d in errors}
        )

        dimension = asked or high
        final = fitting.polish(fits.get(dimension) or widest.orthogonal(fitting.sample, dimension))
        final = final.to(torch.device("cpu")).unscaled(scaling)
        evidence = symred.Evidence(low=low, high=high, kind=kind, spectra=spectra, errors=errors)
        probed = settings.training.total_steps(len(targets)) > 0 or len(errors) > 1
        return cls(
            dimension=dimension,
            evidence=evidence if probed else None,
            encoder=final.encoder,
            decoder=final.decoder,
            control_space=data.control_space,
        )

    def encode(self, coordinates: Tensor) -> Tensor:
        """The latents (batch, dimension) of basis coordinates (batch, size)."""
        return self.encoder(coordinates)

    def decode(self, latents: Tensor) -> Tensor:
        """The basis coordinates (batch, size) of latents (batch, dimension)."""
        return self.decoder(latents)

    def encode_at(self, coordinates: Tensor, controls: Tensor) -> Tensor:
        """`encode` on the manifold of each row's parameters."""
        return self.encoder(self._with_parameters(coordinates, controls))

    def decode_at(self, latents: Tensor, controls: Tensor) -> Tensor:
        """`decode` on the manifold of each row's parameters."""
        return self.decoder(self._with_parameters(latents, controls))

    def decoding_into(self, matrix: Tensor, offset: Tensor, order: int) -> Decoding:
        """The map is merged into the decoder's last layer, where that takes fewer operations."""
        last = self.decoder.weights[-1]
        if order > 1 or len(last) * len(offset) > last.numel() + matrix.numel():
            return super().decoding_into(matrix, offset, order)
        merged = self.replace(decoder=self.decoder.then(matrix, offset))
        return lambda latents, controls: merged.decode_state(latents, order, controls)

    def _with_parameters(self, rows: Tensor, controls: Tensor) -> Tensor:
        return torch.cat([rows, _parameters(self.control_space, controls).to(rows)], 1)


def _parameters(space: ControlSpace, controls: Tensor) -> Tensor:
    """Inputs move a state along the manifold, and so do not bend it."""
    return space.standardised(controls)[:, : space.varying_parameters]


@dataclass(frozen=True)
class _Fitting:
    """The scaled data, and the fits to it."""

    settings: IrmaeWd.Settings
    scaling: Scaling
    targets: Tensor
    parameters: Tensor
    job: symred.Job

    @property
    def sample(self) -> Tensor:
        """Inputs of the encoder, spread over the data."""
        return self.inputs(spread(len(self.targets), SAMPLE))

    def inputs(self, rows: Tensor | slice) -> Tensor:
        """What the encoder reads of these rows."""
        return self._with_parameters(self.scaling.inputs(self.targets[rows]), rows)

    def untrained(self, width: int) -> Autoencoder:
        """A random pair of networks with a latent of this width."""
        settings, rng = self.settings, self.job.rng("weights", width)
        layers = (settings.encoder, width, settings.decoder)
        net = Autoencoder.random(
            self.scaling,
            layers,
            settings.activation,
            rng,
            settings.precondition,
            self.parameters.shape[1],
        )
        return net.to(self.job.device)

    def minimise_rank(self, width: int) -> tuple[Autoencoder, dict[int, list[float]]]:
        """Train with the linear layers, then fold them into the encoder."""
        net, settings, sample = self.untrained(width), self.settings, self.sample
        identity = torch.eye(width, device=self.job.device)
        linear = [identity.clone() for _ in range(settings.linear_layers)]

        def product() -> Tensor:
            return reduce(torch.matmul, linear, identity)

        def spectrum() -> Tensor:
            variances = principal_axes(net.encoder(sample) @ product())[1].double().square()
            return variances / variances[0].clamp(min=torch.finfo().tiny)

        spectra = {0: spectrum()} | train(
            "rank minimisation",
            net.tensors(),
            lambda rows: self._loss(net, rows, product()),
            len(self.targets),
            settings.training,
            self.job,
            decayed=(linear, settings.linear_decay),
            observe=spectrum,
        )
        folded = net.replace(encoder=net.encoder.then(product(), 0 * identity[0]))
        return folded, {step: values.tolist() for step, values in spectra.items()}

    def prune(self, widest: Autoencoder, bound: int) -> dict[int, Autoencoder]:
        """Short fits by dimension, from `bound` down. Each drops the last one's weakest axis."""
        training, rows = self.settings.pruning, len(self.targets)
        if training.total_steps(rows) == 0:
            return {bound: widest.orthogonal(self.sample, bound)}
        # Strong decay leaves networks that learn slowly, so go on from new ones.
        net, fits, least = self.untrained(bound), {}, math.inf
        longer = {"steps": HEAD_START * training.total_steps(rows), "epochs": "unlimited"}
        self.refit("fit at the upper bound", net, training.model_copy(update=longer))
        with symred.progress("pruning", bound) as bar:
            for dimension in range(bound, 0, -1):
                net = fits[dimension] = net.orthogonal(self.sample, dimension)
                self.refit(f"pruning to {dimension}", net, training, quiet=True)
                least = min(least, error := self.error(net))
                hopeless = error > max(HOPELESS, HOPELESS_RISE * least)
                bar.update(dimension if hopeless else 1)
                if hopeless:
                    break
        return fits

    def polish(self, pruned: Autoencoder) -> Autoencoder:
        """The last fit, at the dimension of the `pruned` pair.

        New networks end more accurate, unless they fold the manifold onto itself. In that case,
        the pruned pair is trained on instead.
        """
        training, dimension = self.settings.polishing, pruned.encoder.outputs
        net, power = self.untrained(dimension), self.settings.emphasis
        chances = self._neighbour_distances() ** power if power else None
        self.refit("polishing", net, training, chances=chances)
        if self.error(net) > self.error(pruned):
            net = pruned
            self.refit("polishing the pruned", net, training, chances=chances)
        return net.orthogonal(self.inputs(slice(None)), dimension)

    def refit(self, name: str, net: Autoencoder, training: Training, **options: Any) -> None:
        """Train both networks in place. The `options` are those of `train`."""
        loss, rows = partial(self._loss, net), len(self.targets)
        train(name, net.tensors(), loss, rows, training, self.job, validated=True, **options)

    def error(self, net: Autoencoder) -> float:
        """The share of the variance that is lost on the validation rows."""
        held = validation_split(len(self.targets))[1]
        held = held[spread(len(held), 2 * SAMPLE)]
        variance = float(self.targets[spread(len(self.targets), SAMPLE)].square().mean())
        return max(float(self._loss(net, held)) ** 2 / variance, NUMERICAL_ZERO)

    def _neighbour_distances(self) -> Tensor:
        """Each point's distance to a near neighbour, which is large where data is sparse."""
        points = self.targets[:, : READ_MODES // 2]
        others = points[spread(len(points), DENSITY_SAMPLE)]
        gaps = (
            torch.cdist(rows, others).kthvalue(min(DENSITY_NEIGHBOUR, len(others)))[0]
            for rows in points.split(SAMPLE)
        )
        return torch.cat(list(gaps)).cpu() + NUMERICAL_ZERO

    def _with_parameters(self, values: Tensor, rows: Tensor | slice) -> Tensor:
        return torch.cat([values, self.parameters[rows]], 1) if self.parameters.numel() else values

    def _loss(self, net: Autoencoder, rows: Tensor, linear: Tensor | None = None) -> Tensor:
        """The root of the mean squared error: its gradient keeps its size as the error falls."""
        targets = self.targets[rows]
        latents = net.encoder(self._with_parameters(self.scaling.inputs(targets), rows))
        latents = latents if linear is None else latents @ linear
        decoded = net.decoder(self._with_parameters(latents, rows))
        return (torch.nn.functional.mse_loss(decoded, targets) + NUMERICAL_ZERO**2).sqrt()
