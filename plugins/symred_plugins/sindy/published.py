"""The SINDy autoencoder as Champion, Lusch, Kutz and Brunton (2019) train it."""

import math
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.interfaces.reducer import Dimension
from symred.job import CPU
from symred.numerics.equations import Equations, latent_names
from symred.numerics.library import Candidates
from symred.numerics.network import Activation, Network
from symred.numerics.training import Training, train
from symred_plugins.sindy.libraries import affordable, control_sizes, in_own_units, with_controls
from symred_plugins.sindy.networks import (
    NetworkPair,
    estimate_dimension,
    jets_of,
    refuse_keys,
)


class LossWeights(symred.Settings):
    """The weights of the published loss. They depend on the units of the state and of time."""

    state_rate: NonNegativeFloat = 0.3
    """λ₁, on the error of the state's derivative."""
    latent_rate: NonNegativeFloat = 0.0
    """λ₂, on the error of the latents' derivative."""
    sparsity: NonNegativeFloat = 0.0
    """λ₃, on the mean size of the coefficients."""


class PublishedSindyAe(NetworkPair):
    """An encoder φ, a decoder ψ and coefficients Ξ, trained together from random weights.

    With z = φ(x), and each norm a mean over its entries, the loss is

        ‖x - ψ(z)‖² + λ₁‖ẋ - ∇ψ Θ(z)Ξ‖² + λ₂‖ż - Θ(z)Ξ‖² + λ₃‖Ξ‖₁,

    with second derivatives at order 2. Ξ starts at ones, and small coefficients are dropped for
    good at intervals. A last training keeps the terms fixed and leaves out λ₃. Any parameters and
    inputs enter Θ, each divided by its root mean square while the training lasts.
    """

    class Settings(symred.Settings):
        dimension: Dimension = None
        """By default, the estimate of `irmae-wd`."""
        library: Candidates = Candidates(degree=3)
        """The candidate terms."""
        encoder: list[PositiveInt] = Field(default=[128], min_length=1)
        """Hidden layers."""
        decoder: list[PositiveInt] = Field(default=[96, 96], min_length=1)
        """Hidden layers."""
        activation: Activation = "silu"
        """The hidden layers' nonlinearity."""
        weights: LossWeights = LossWeights()
        """Of the loss terms, in the data's own units."""
        threshold: NonNegativeFloat = 0.1
        """In `training`, coefficients under this are dropped for good."""
        threshold_epochs: PositiveInt = 500
        """Epochs between two such cuts."""
        training: Training = Training(steps=10_000, epochs="unlimited", optimizer="adamw")
        """The fit with sequential thresholding."""
        refinement: Training = Training(steps=4000, batch=256, rate=5e-3)
        """The last fit, with the terms fixed and no sparsity penalty."""

        @model_validator(mode="before")
        @classmethod
        def _no_search(cls, given: Any) -> Any:
            return refuse_keys(
                given,
                ["search", "libraries"],
                "The reducer `sindy-ae-published` trains on one `library`, and the reducer "
                "`sindy-ae` searches among several `libraries`.",
            )

    compressed: ClassVar[bool] = False
    """The loss weights assume the user's own numbers, which a compressed basis would rescale."""

    @classmethod
    def fit(cls, settings: Settings, data: ChartedData, job: symred.Job) -> Self:
        evidence, order = None, data.basis.layout.order
        if not (dimension := settings.dimension):
            dimension = (evidence := estimate_dimension(data, job)).high
        (library,) = affordable([settings.library], dimension, order)
        library = with_controls(library, data.control_space)[-1]
        jets, controls = jets_of(data, len(data.members))
        jets, sizes, rng = jets.to(job.device), control_sizes(controls), job.rng("weights")
        encoder, decoder = (
            Network.random(widths, settings.activation, rng).to(job.device)
            for widths in (
                [jets.shape[2], *settings.encoder, dimension],
                [dimension, *settings.decoder, jets.shape[2]],
            )
        )
        equations = Equations(
            library=library,
            coefficients=torch.ones(len(library), dimension),
            names=latent_names(dimension),
            order=order,
        ).to(job.device)
        scaled = (controls / sizes).to(jets)
        coefficients = _trained(settings, encoder, decoder, equations, jets, scaled, job)
        equations = equations.replace(coefficients=coefficients.double()).to(CPU)
        return cls(
            dimension=dimension,
            evidence=evidence,
            equations=in_own_units(equations, sizes, data.control_space),
            encoder=encoder.to(CPU),
            decoder=decoder.to(CPU),
        )


def _trained(
    settings: PublishedSindyAe.Settings,
    encoder: Network,
    decoder: Network,
    equations: Equations,
    jets: Tensor,
    controls: Tensor,
    job: symred.Job,
) -> Tensor:
    """Train the networks in place, and return the coefficients."""
    weights, samples = settings.weights, jets.shape[1]
    coefficients, mask = equations.coefficients, torch.ones_like(equations.coefficients)
    steps_between_cuts = settings.threshold_epochs * math.ceil(samples / settings.training.batch)

    def loss(rows: Tensor, sparsity: float = 0.0) -> Tensor:
        states, kept = jets[:, rows], coefficients * mask.detach()
        latents = encoder.jet(states)
        predicted = equations.library(torch.cat([*latents[:-1], controls[rows]], 1)) @ kept
        decoded = decoder.jet(torch.cat([latents[:-1], predicted[None]]))
        errors = (decoded - states).square().mean((1, 2))
        return (
            errors[0]
            + weights.state_rate * errors[-1]
            + weights.latent_rate * (latents[-1] - predicted).square().mean()
            + sparsity * kept.abs().mean()
        )

    def threshold(step: int) -> None:
        if step % steps_between_cuts == 0:
            mask.mul_(coefficients.abs() > settings.threshold)

    # The mask gets no gradient: it is among the parameters so that checkpoints hold it.
    parameters = [*encoder.tensors(), *decoder.tensors(), coefficients, mask]
    train(
        "sequential thresholding",
        parameters,
        lambda rows: loss(rows, weights.sparsity),
        samples,
        settings.training,
        job,
        after_step=threshold,
    )
    train("refinement", parameters, loss, samples, settings.refinement, job)
    return coefficients * mask
