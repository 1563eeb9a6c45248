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
from symred.data.trajectories import spread
from symred.interfaces.reducer import Dimension
from symred.numerics.network import Activation, Network
from symred.numerics.pod import NUMERICAL_ZERO, principal_axes
from symred.numerics.training import Training, train, validation_split
from symred_plugins.reducers.autoencoder import Autoencoder, Scaling
from symred_plugins.reducers.dimension import estimate, upper_bound

logger = logging.getLogger("symred")

SAMPLE = 8192
READ_MODES = 48
HEAD_START = 4
"""The first fit of the pruning is this many times as long as the others."""
HOPELESS = 0.05
"""Pruning stops once it loses this share of the variance, and ten times the least seen."""


class IrmaeWd(symred.Reducer):
    class Settings(symred.Settings):
        dimension: Dimension = None
        """The latent size to model with; by default, the top of the estimated range."""
        width: PositiveInt = 24
        """The latent size before rank minimisation, and so the most that can be estimated."""
        encoder: list[PositiveInt] = [96, 96]
        """Hidden layers."""
        decoder: list[PositiveInt] = [192, 192]
        """Hidden layers."""
        activation: Activation = "silu"
        """The hidden layers' nonlinearity."""
        linear_layers: NonNegativeInt = 4
        """Square matrices between encoder and decoder."""
        linear_decay: NonNegativeFloat = 3.0
        """Decoupled weight decay on those."""
        precondition: bool = True
        """Start from POD, in half-whitened coordinates. False starts at random, as published."""
        training: Training = Training(
            steps=1200, batch=256, rate=6e-3, schedule="plateau", weight_decay=0.01
        )
        """The rank-minimising fit."""
        pruning: Training = Training(steps=250, epochs=200, batch=256, rate=6e-3)
        """The short fit after each coordinate is dropped. No steps: read the spectral gap alone."""
        polishing: Training = Training(steps=6000)
        """The last fit, at the chosen dimension."""
        emphasis: float = Field(default=0.0, ge=0, le=2)
        """That fit draws points by this power of the distance to their neighbours, which spends it
        on rare events."""

    encoder: Network
    decoder: Network

    @classmethod
    def fit(cls, settings: Any, data: ChartedData, job: symred.Job) -> Self:
        points = data.points()
        width = min(max(settings.width, settings.dimension or 0), points.shape[1])
        if width < (settings.dimension or 0):
            logger.warning("The data spans only %d directions, so the latent has that many.", width)
        if settings.precondition:
            scaling = Scaling.preconditioned(points, max(READ_MODES, 2 * width))
        else:
            scaling = Scaling.standard(points)
        targets = scaling.targets(points).to(job.device)
        fitting = _Fitting(settings, scaling, targets, job)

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
        )

    def encode(self, coordinates: Tensor) -> Tensor:
        return self.encoder(coordinates)

    def decode(self, latents: Tensor) -> Tensor:
        return self.decoder(latents)


@dataclass(frozen=True)
class _Fitting:
    """The scaled data, and the fits to it."""

    settings: Any
    scaling: Scaling
    targets: Tensor
    job: symred.Job

    @property
    def sample(self) -> Tensor:
        return self.scaling.inputs(self.targets[spread(len(self.targets), SAMPLE)])

    def untrained(self, width: int) -> Autoencoder:
        settings, rng = self.settings, self.job.rng("weights", width)
        layers = (settings.encoder, width, settings.decoder)
        net = Autoencoder.random(
            self.scaling, layers, settings.activation, rng, settings.precondition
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
        """Short fits from dimension `bound` down, each from the last less its weakest axis."""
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
                hopeless = error > max(HOPELESS, 10 * least)
                bar.update(dimension if hopeless else 1)
                if hopeless:
                    break
        return fits

    def polish(self, pruned: Autoencoder) -> Autoencoder:
        """A new fit is the more accurate, unless it folds the manifold where the pruned did not."""
        training, dimension = self.settings.polishing, pruned.encoder.outputs
        net = self.untrained(dimension)
        chances = self._loneliness() ** power if (power := self.settings.emphasis) else None
        self.refit("polishing", net, training, chances=chances)
        if self.error(net) > self.error(pruned):
            net = pruned
            self.refit("polishing the pruned", net, training, chances=chances)
        return net.orthogonal(self.scaling.inputs(self.targets), dimension)

    def refit(self, name: str, net: Autoencoder, training: Training, **options: Any) -> None:
        loss, rows = partial(self._loss, net), len(self.targets)
        train(name, net.tensors(), loss, rows, training, self.job, validated=True, **options)

    def error(self, net: Autoencoder) -> float:
        """The share of the variance that is lost on the validation rows."""
        held = validation_split(len(self.targets))[1]
        held = held[spread(len(held), 2 * SAMPLE)]
        variance = float(self.targets[spread(len(self.targets), SAMPLE)].square().mean())
        return max(float(self._loss(net, held)) ** 2 / variance, NUMERICAL_ZERO)

    def _loneliness(self) -> Tensor:
        """Each point's distance to its third nearest among a thousand."""
        points = self.targets[:, : READ_MODES // 2]
        others = points[spread(len(points), 1000)]
        gaps = (
            torch.cdist(rows, others).kthvalue(min(3, len(others)))[0]
            for rows in points.split(SAMPLE)
        )
        return torch.cat(list(gaps)).cpu() + NUMERICAL_ZERO

    def _loss(self, net: Autoencoder, rows: Tensor, linear: Tensor | None = None) -> Tensor:
        """The root of the mean squared error: its gradient keeps its size as the error falls."""
        targets = self.targets[rows]
        latents = net.encoder(self.scaling.inputs(targets))
        decoded = net.decoder(latents if linear is None else latents @ linear)
        return (torch.nn.functional.mse_loss(decoded, targets) + NUMERICAL_ZERO**2).sqrt()
