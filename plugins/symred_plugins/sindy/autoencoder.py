"""The reducer `sindy-ae`: a search for the encoder and the equations, then a decoder."""

from typing import Any, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.data.trajectories import spread
from symred.interfaces.reducer import Dimension
from symred.job import CPU, threads_for
from symred.numerics.equations import WELL_FITTED, Equations
from symred.numerics.library import Candidates
from symred.numerics.network import Activation, Network
from symred.numerics.training import Training, train
from symred_plugins.reducers.autoencoder import Autoencoder, Scaling
from symred_plugins.sindy.libraries import DEFAULT_LIBRARIES
from symred_plugins.sindy.networks import (
    NetworkPair,
    estimate_dimension,
    jets_of,
    refuse_keys,
    through_equations,
)
from symred_plugins.sindy.published import PublishedSindyAe
from symred_plugins.sindy.search.search import Attempt, Search

MOST_SEARCHED = 4
"""The highest dimension that is tried unasked: beyond it, a search takes minutes."""
MOST_SAMPLES = 200_000
"""The decoder's default training sees each of so many snapshots about five times."""
READ_MODES = 128
"""The encoder reads this many POD modes. The search's cost grows with their square."""
PUBLISHED_KEYS = ["search", "threshold", "threshold_epochs", "training"]
PUBLISHED_WEIGHTS = ["latent_rate", "sparsity"]
PUBLISHED_ADVICE = (
    "`sindy-ae` always searches. The training of Champion et al. (2019), with its thresholds and "
    "loss weights, is the reducer `sindy-ae-published`."
)


class DecoderWeights(symred.Settings):
    """The weights of the decoder's loss."""

    state_rate: NonNegativeFloat = 0.3
    """λ, on the relative error of the state's derivative."""

    @model_validator(mode="before")
    @classmethod
    def _not_published(cls, given: Any) -> Any:
        return refuse_keys(given, PUBLISHED_WEIGHTS, PUBLISHED_ADVICE)


class SindyAe(NetworkPair):
    """Coordinates z = φ(x) in which sparse equations ż = Θ(z) Ξ hold, and a decoder ψ.

    The search for φ and Ξ needs no decoder. With both fixed, ψ is trained on

        √(‖x - ψ(z)‖² / ‖x‖² + λ ‖ẋ - ∇ψ Θ(z)Ξ‖² / ‖ẋ‖²),

    with second derivatives at order 2, and with x taken from its mean.
    """

    class Settings(symred.Settings):
        dimension: Dimension = None
        """By default, the least in which equations fit, or else the estimate of `irmae-wd`."""
        libraries: list[Candidates] = Field(default=DEFAULT_LIBRARIES, min_length=1)
        """Tables of `degree`, `sines`, `cosines` and `any_rates`, simplest first."""
        encoder: list[PositiveInt] = Field(default=[128], min_length=1)
        """Hidden layers, whose weights stay random: the search fits the last layer."""
        decoder: list[PositiveInt] = Field(default=[96, 96], min_length=1)
        """Hidden layers."""
        activation: Activation = "silu"
        """The hidden layers' nonlinearity."""
        weights: DecoderWeights = DecoderWeights()
        """Of the terms of the decoder's loss."""
        refinement: Training = Training(steps=4000, batch=256, rate=5e-3)
        """The decoder's training."""

        @model_validator(mode="before")
        @classmethod
        def _not_published(cls, given: Any) -> Any:
            return refuse_keys(given, [*PUBLISHED_KEYS, "library"], PUBLISHED_ADVICE)

    @classmethod
    def fit(cls, settings: Settings, data: ChartedData, job: symred.Job) -> Self:
        points = data.points()
        scaling = Scaling.preconditioned(points, READ_MODES)
        inputs = scaling.inputs(scaling.targets(points[spread(len(points), 4096)]))
        with threads_for(0):
            net, equations, evidence = _searched(settings, data, scaling, inputs, job)
        net = _with_trained_decoder(settings, net, equations, data, scaling, job).unscaled(scaling)
        return cls(
            dimension=len(equations.names),
            evidence=evidence,
            equations=equations,
            encoder=net.encoder,
            decoder=net.decoder,
        )

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> NetworkPair:
        """Format 1 stored both methods under this name. Only the search's encoder has a bypass."""
        reducer = cls.model_validate(fields)
        return PublishedSindyAe(**dict(reducer)) if reducer.encoder.bypass is None else reducer

    @classmethod
    def migrated(cls, section: dict[str, Any]) -> dict[str, Any]:
        """In format 1, `search` chose the method, and each ignored some of the settings."""
        if section.get("search", True):
            weights = _without(section.get("weights", {}), PUBLISHED_WEIGHTS)
            return _without(section, PUBLISHED_KEYS) | {"weights": weights}
        library = {"library": section["libraries"][-1]} if "libraries" in section else {}
        return _without(section, ["search", "libraries"]) | library | {"name": "sindy-ae-published"}


def _without(table: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in keys}


def _searched(
    settings: SindyAe.Settings, data: ChartedData, scaling: Scaling, inputs: Tensor, job: symred.Job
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
        best = best or found((evidence := estimate_dimension(data, job)).high)
    assert best
    encoder, equations = best[0].sparsify(best[1])

    decoder = Network.random(
        [encoder.outputs, *settings.decoder, size], settings.activation, rng, 0.1
    )
    # In few dimensions the units crowd together, so each can afford a sharper bend.
    sharpness = max(1, settings.decoder[0] ** (1 / encoder.outputs) / 12)
    decoder = decoder.spread_over(encoder(inputs), sharpness, rng)
    return Autoencoder(encoder=encoder, decoder=decoder), equations, evidence


def _with_trained_decoder(
    settings: SindyAe.Settings,
    net: Autoencoder,
    equations: Equations,
    data: ChartedData,
    scaling: Scaling,
    job: symred.Job,
) -> Autoencoder:
    if data.derivatives is None or not equations.trusted:
        # Estimated derivatives, or poor equations, would only mislead the decoder.
        points = data.points()
        jets = scaling.targets(points[spread(len(points), MOST_SAMPLES)])[None]
    else:
        values, *rates = jets_of(data, MOST_SAMPLES)
        jets = torch.stack([scaling.targets(values), *map(scaling.directions, rates)])
    latents = net.encoder.jet(scaling.inputs(jets))
    if len(jets) > 1:
        latents = through_equations(latents, equations.library, equations.coefficients.float())
    decoder, jets, latents = (part.to(job.device) for part in (net.decoder, jets, latents))
    sizes = jets.square().mean((1, 2))

    def loss(rows: Tensor) -> Tensor:
        errors = (decoder.jet(latents[:, rows]) - jets[:, rows]).square().mean((1, 2)) / sizes
        return (errors[0] + settings.weights.state_rate * errors[1:][-1:].sum()).sqrt()

    samples = jets.shape[1]
    train("refinement", decoder.tensors(), loss, samples, settings.refinement, job, validated=True)
    return net.replace(decoder=decoder.to(CPU))
