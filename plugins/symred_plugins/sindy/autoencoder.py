"""The SINDy autoencoder (Champion et al. 2019): coordinates and sparse equations, fitted together.

loss = ‖x - ψ(z)‖² + λ₁‖ẋ - ∇ψ Θ(z)Ξ‖² + λ₂‖ż - Θ(z)Ξ‖² + λ₃‖Ξ‖₁, with z = φ(x), and with second
derivatives at order 2.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.data.trajectories import spread
from symred.interfaces.reducer import Dimension
from symred.job import CPU, threads_for
from symred.numerics.equations import WELL_FITTED, Equations, latent_names
from symred.numerics.library import Candidates
from symred.numerics.network import Activation, Network
from symred.numerics.training import Training, train
from symred_plugins.reducers.autoencoder import Autoencoder, Scaling
from symred_plugins.reducers.irmae_wd import IrmaeWd
from symred_plugins.sindy.libraries import DEFAULT_LIBRARIES, affordable
from symred_plugins.sindy.search.search import Attempt, Search
from symred_plugins.sindy.weak_form import WeakForm

MOST_SEARCHED = 4
MOST_SAMPLES = 200_000
READ_MODES = 128


class Weights(symred.Settings):
    state_rate: NonNegativeFloat = 0.3
    """λ₁."""
    latent_rate: NonNegativeFloat = 0.0
    """λ₂."""
    sparsity: NonNegativeFloat = 0.0
    """λ₃."""


class SindyAe(symred.Reducer):
    class Settings(symred.Settings):
        dimension: Dimension = None
        """By default, the least in which equations fit, or else the estimate of `irmae-wd`."""
        search: bool = True
        """Find the encoder and the equations by a search, and train only the decoder. False trains
        everything from random weights, in the data's own units, as published."""
        libraries: list[Candidates] = Field(default=DEFAULT_LIBRARIES, min_length=1)
        """Tables of `degree`, `sines`, `cosines` and `any_rates`, simplest first. Without the
        search, the last is used."""
        encoder: list[PositiveInt] = Field(default=[128], min_length=1)
        """Hidden layers."""
        decoder: list[PositiveInt] = Field(default=[96, 96], min_length=1)
        """Hidden layers."""
        activation: Activation = "silu"
        """The hidden layers' nonlinearity."""
        weights: Weights = Weights()
        """Of the loss terms. With the search, each term is relative to its target's size."""
        threshold: NonNegativeFloat = 0.1
        """In `training`, coefficients under this are dropped for good."""
        threshold_epochs: PositiveInt = 500
        """Epochs between two such cuts."""
        training: Training = Training(steps=10_000, epochs="unlimited", optimizer="adamw")
        """The fit with sequential thresholding, which the search replaces."""
        refinement: Training = Training(steps=4000, batch=256, rate=5e-3)
        """The last fit, with the terms fixed and no sparsity penalty."""

    uses_derivatives: ClassVar[bool] = True

    encoder: Network
    decoder: Network

    @classmethod
    def fit(cls, settings: Any, data: ChartedData, job: symred.Job) -> Self:
        points = data.points()
        if settings.search:
            scaling = Scaling.preconditioned(points, READ_MODES)
            inputs = scaling.inputs(scaling.targets(points[spread(len(points), 4096)]))
            with threads_for(0):
                net, equations, evidence = _searched(settings, data, scaling, inputs, job)
        else:
            scaling, evidence = Scaling.unscaled(points), None
            if not (dimension := settings.dimension):
                dimension = (evidence := _estimate(data, job)).high
            net, equations = _untrained(settings, dimension, scaling, data.basis.layout.order, job)

        fitting = _Fitting.of(net.to(job.device), equations, data, scaling, settings, job)
        if not settings.search:
            fitting.train("sequential thresholding", settings.training, sparsify=True)
        fitting.train("refinement", settings.refinement, sparsify=False)
        net = fitting.net.to(CPU).unscaled(scaling)
        if not settings.search:
            equations = equations.replace(coefficients=(fitting.xi * fitting.mask).cpu().double())
        return cls(
            dimension=len(equations.names),
            evidence=evidence,
            equations=equations,
            encoder=net.encoder,
            decoder=net.decoder,
        )

    def encode(self, coordinates: Tensor) -> Tensor:
        return self.encoder(coordinates)

    def decode(self, latents: Tensor) -> Tensor:
        return self.decoder(latents)


def _searched(
    settings: Any, data: ChartedData, scaling: Scaling, inputs: Tensor, job: symred.Job
) -> tuple[Autoencoder, Equations, symred.Evidence | None]:
    rng, size = job.rng("weights"), len(scaling.mean)
    features = Network.random([inputs.shape[1], *settings.encoder, 1], settings.activation, rng)
    search = Search(data, scaling, features.spread_over(inputs, 1.0, rng), settings.libraries, job)

    def found(dimension: int, insist: bool = True) -> tuple[Search, Attempt] | None:
        attempt = search.simplest(min(dimension, size), insist)
        return search.cleared(attempt) if attempt else None

    evidence = None
    if settings.dimension:
        best = found(settings.dimension)
    else:
        tried = (found(d, insist=False) for d in range(1, min(MOST_SEARCHED, size) + 1))
        best = next((t for t in tried if t and t[1].equations.residual < WELL_FITTED / 10), None)
        best = best or found((evidence := _estimate(data, job)).high)
    assert best
    encoder, equations = best[0].sparsify(best[1])

    decoder = Network.random(
        [encoder.outputs, *settings.decoder, size], settings.activation, rng, 0.1
    )
    # In few dimensions the units crowd together, so each can afford a sharper bend.
    sharpness = max(1, settings.decoder[0] ** (1 / encoder.outputs) / 12)
    decoder = decoder.spread_over(encoder(inputs), sharpness, rng)
    return Autoencoder(encoder=encoder, decoder=decoder), equations, evidence


def _untrained(
    settings: Any, dimension: int, scaling: Scaling, order: int, job: symred.Job
) -> tuple[Autoencoder, Equations]:
    layers = (settings.encoder, dimension, settings.decoder)
    net = Autoencoder.random(scaling, layers, settings.activation, job.rng("weights"), False)
    (library,) = affordable(settings.libraries[-1:], dimension, order)
    names, ones = latent_names(dimension), torch.ones(len(library), dimension)
    return net, Equations(library=library, coefficients=ones, names=names, order=order)


def _estimate(data: ChartedData, job: symred.Job) -> symred.Evidence:
    evidence = IrmaeWd.fit(IrmaeWd.Settings.parse({"polishing": {"steps": 0}}), data, job).evidence
    assert evidence
    return evidence


@dataclass(frozen=True)
class _Fitting:
    net: Autoencoder
    equations: Equations
    xi: Tensor
    mask: Tensor
    jets: Tensor
    """(derivative, sample, coordinate) of the scaled data: x, ẋ and, at order 2, ẍ."""
    scaling: Scaling
    settings: Any
    job: symred.Job

    @classmethod
    def of(
        cls,
        net: Autoencoder,
        equations: Equations,
        data: ChartedData,
        scaling: Scaling,
        settings: Any,
        job: symred.Job,
    ) -> Self:
        if settings.search and (data.derivatives is None or not equations.trusted):
            # Estimated derivatives, or poor equations, would only mislead the decoder.
            points = data.points()
            jets = scaling.targets(points[spread(len(points), MOST_SAMPLES)])[None]
        else:
            rates = WeakForm.of(
                data, MOST_SAMPLES if settings.search else len(data.members), width=0
            )
            value, *rate = rates.mean(rates.values).chunk(equations.order, 1)
            highest = rates.derivatives.chunk(equations.order, 1)[-1]
            jets = torch.stack([scaling.targets(value), *map(scaling.directions, [*rate, highest])])
        xi = equations.coefficients.float().to(job.device)
        return cls(
            net,
            equations.to(job.device),
            xi,
            (xi != 0).float(),
            jets.to(job.device),
            scaling,
            settings,
            job,
        )

    def train(self, name: str, training: Training, sparsify: bool) -> None:
        settings, samples = self.settings, self.jets.shape[1]
        weights, relative = settings.weights, settings.search
        sizes = self.jets.square().mean((1, 2)) if relative else 1.0
        cut_every = settings.threshold_epochs * math.ceil(samples / training.batch)

        def loss(rows: Tensor) -> Tensor:
            x, xi = self.jets[:, rows], self.xi * self.mask.detach()
            z = self.net.encoder.jet(self.scaling.inputs(x))
            if len(x) == 1:
                return (self.net.decoder.jet(z) - x).square().mean().sqrt()
            predicted = self.equations.library(torch.cat(list(z[:-1]), 1)) @ xi
            decoded = self.net.decoder.jet(torch.cat([z[:-1], predicted[None]]))
            misses = (decoded - x).square().mean((1, 2)) / sizes
            total: Tensor = misses[0] + weights.state_rate * misses[-1]
            if relative:
                return total.sqrt()
            misfit = (z[-1] - predicted).square().mean()
            penalties = weights.latent_rate * misfit + sparsify * weights.sparsity * xi.abs().mean()
            return total.add(penalties)

        def threshold(step: int) -> None:
            if sparsify and step % cut_every == 0:
                self.mask.mul_(self.xi.abs() > settings.threshold)

        # The mask gets no gradient: it is among the parameters so that checkpoints hold it.
        parameters = (
            self.net.decoder.tensors() if relative else [*self.net.tensors(), self.xi, self.mask]
        )
        train(
            name,
            parameters,
            loss,
            samples,
            training,
            self.job,
            validated=relative,
            after_step=threshold,
        )
