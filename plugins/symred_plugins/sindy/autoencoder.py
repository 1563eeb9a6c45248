"""The reducer `sindy-ae`: a search for the encoder and the equations, then a decoder."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

import symred
from symred.data.basis import Action
from symred.data.charted import ChartedData
from symred.data.trajectories import spread
from symred.interfaces.reducer import Dimension
from symred.job import CPU, threads_for
from symred.numerics.equations import Equations
from symred.numerics.library import Candidates
from symred.numerics.network import Activation, Network
from symred.numerics.pod import principal_axes
from symred.numerics.training import Training, train
from symred_plugins.reducers.autoencoder import OUTPUT_GAIN, Autoencoder, Scaling
from symred_plugins.sindy.libraries import DEFAULT_LIBRARIES, in_own_units
from symred_plugins.sindy.networks import (
    NetworkPair,
    estimate_dimension,
    jets_of,
    refuse_keys,
)
from symred_plugins.sindy.published import PublishedSindyAe
from symred_plugins.sindy.search.cost import Cost
from symred_plugins.sindy.search.joint_fit import JointFit
from symred_plugins.sindy.search.search import Search
from symred_plugins.sindy.search.sparsify import ambiguity, sparse_fits
from symred_plugins.sindy.search.starts import Cloud
from symred_plugins.sindy.search.symmetry import (
    LatentSymmetry,
    action_on_values,
    images_of,
    with_images,
)

CLOUD = 4000
"""So many points sample a three-dimensional attractor to about 0.1% of its variance."""
FEATURE_SHARPNESS = 0.5
"""The deviation of a random feature's input. Smooth features invert a smooth view about three
times better than those of deviation one, and better than Gaussian kernels."""
LEAST_SHARPNESS, LEAST_IN_A_PLANE = 0.6, 1.0
"""The same for the decoder's first units. Smooth ones reach the rare, far states of chaos too. In a
plane, the data is a thin ring or spiral, whose turns they must tell apart."""
UNITS_AN_AXIS = 12
"""So many of the decoder's units along each latent resolve a bend of deviation one."""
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

    with second derivatives at order 2, and with x taken from its mean. Any parameters and inputs
    enter Θ, and neither φ nor ψ.
    """

    class Settings(symred.Settings):
        dimension: Dimension = None
        """By default, the least in which equations fit, or else the estimate of `irmae-wd`."""
        libraries: list[Candidates] = Field(default=DEFAULT_LIBRARIES, min_length=1)
        """Tables of `degree`, `sines`, `cosines` and `any_rates`, simplest first."""
        encoder: list[PositiveInt] = Field(default=[160], min_length=1)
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

    equivariant: ClassVar[bool] = True

    symmetry: LatentSymmetry | None = None
    """Under the chart `equivariant`, the actions over which the two networks are averaged."""

    @classmethod
    def check(cls, settings: Settings, plan: symred.Plan) -> None:
        if plan.choices["chart"].name == "equivariant" and plan.symmetry.shifts:
            raise symred.UserError(
                "`sindy-ae` can be made to commute with a finite group, but not with continuous "
                "shifts or rotations. Choose the chart `fundamental`."
            )

    @classmethod
    def fit(cls, settings: Settings, data: ChartedData, job: symred.Job) -> Self:
        sample, action = data.points(), action_on_values(data)
        sample = sample[spread(len(sample), CLOUD // len(action.matrices))]
        data = with_images(data)
        # Whitening the inputs would make the random features rough along the weak modes.
        scaling = Scaling.preconditioned(data.points(), READ_MODES)
        scaling = replace(scaling, gains=torch.ones_like(scaling.gains))
        points = scaling.targets(images_of(sample.double(), action).flatten(0, 1))
        search = _search(settings, data, scaling, Cloud(points, len(action.matrices)), job)
        with threads_for(0):
            fit, evidence, equations = _found(settings, search, job)

        latents = fit.features.cloud @ fit.encoder
        symmetry = None
        if data.commuting:
            symmetry = LatentSymmetry.fit(action, latents.unflatten(0, (search.cloud.copies, -1)))
        pair = Autoencoder(
            encoder=search.encoder_of(fit),
            decoder=_untrained_decoder(settings, latents.float(), points.shape[1], job),
        )
        reducer = cls(
            dimension=fit.dimension,
            evidence=evidence,
            equations=equations,
            symmetry=symmetry,
            **dict(pair.unscaled(scaling)),
        )
        decoder = _trained(settings, pair.decoder, reducer, data, scaling, job)
        return reducer.replace(decoder=pair.replace(decoder=decoder).unscaled(scaling).decoder)

    def encode(self, coordinates: Tensor) -> Tensor:
        if self.symmetry:
            return self.symmetry.encode(self.encoder, coordinates)
        return self.encoder(coordinates)

    def decode(self, latents: Tensor) -> Tensor:
        if self.symmetry:
            return self.symmetry.decode(self.decoder, latents)
        return self.decoder(latents)

    def latent_action(self, commuting: Action) -> Action:
        assert self.symmetry and self.equations
        return self.symmetry.on_states(self.equations.order)

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> NetworkPair:
        """Format 1 stored both methods under this name. Only the search's encoder has a bypass."""
        reducer = cls.model_validate(fields)
        if reducer.encoder.bypass is not None:
            return reducer
        return PublishedSindyAe.model_validate(_without(fields, ["symmetry"]))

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


def _search(
    settings: SindyAe.Settings, data: ChartedData, scaling: Scaling, cloud: Cloud, job: symred.Job
) -> Search:
    rng, inputs = job.rng("features"), scaling.inputs(cloud.points).float()
    features = Network.random([inputs.shape[1], *settings.encoder, 1], settings.activation, rng)
    return Search(
        data,
        lambda points: scaling.inputs(scaling.targets(points)),
        features.spread_over(inputs, FEATURE_SHARPNESS, rng),
        settings.libraries,
        cloud,
    )


def _found(
    settings: SindyAe.Settings, search: Search, job: symred.Job
) -> tuple[JointFit, symred.Evidence | None, Equations]:
    """The best sparse fit, the evidence for its dimension if that was estimated, and its law."""
    evidence, attempts = None, [] if settings.dimension else search.in_least_dimension()
    if not attempts:
        dimension = settings.dimension or (evidence := estimate_dimension(search.data, job)).high
        attempts = search.attempts(min(dimension, search.cloud.rank, READ_MODES))
    cost = Cost.among(attempts[:1], search.cloud)
    fits = sparse_fits(attempts, cost, job.rng("forms"))
    best = fits[0].rescaled()
    equations = in_own_units(
        best.equations(), best.features.control_sizes, search.data.control_space
    )
    return best, evidence, equations.replace(doubts=ambiguity(fits, cost) or None)


def _untrained_decoder(
    settings: SindyAe.Settings, latents: Tensor, outputs: int, job: symred.Job
) -> Network:
    rng, size = job.rng("weights"), latents.shape[1]
    widths = [size, *settings.decoder, outputs]
    # In few dimensions the units crowd together, so each can afford a sharper bend.
    least = LEAST_SHARPNESS if size > 2 else LEAST_IN_A_PLANE
    sharpness = max(least, settings.decoder[0] ** (1 / size) / UNITS_AN_AXIS)
    decoder = Network.random(widths, settings.activation, rng, OUTPUT_GAIN)
    # A sparse form may have oblique axes. The units are spread in coordinates in which the
    # outlying points, which are the hardest to decode, lie alike in all directions.
    centred = latents - latents.mean(0)
    outlying = centred * (centred @ _whitening(centred)).square().sum(1, keepdim=True)
    matrix = _whitening(outlying)
    matrix /= (centred @ matrix).std()
    decoder = decoder.spread_over(centred @ matrix, sharpness, rng)
    return decoder.after(matrix, -latents.mean(0) @ matrix)


def _whitening(rows: Tensor) -> Tensor:
    """Of the rows' principal axes; one along which they hardly vary is not blown up."""
    _, deviations, axes = principal_axes(rows)
    return axes / deviations.clamp(min=1e-3 * float(deviations[0]))


def _trained(
    settings: SindyAe.Settings,
    decoder: Network,
    reducer: SindyAe,
    data: ChartedData,
    scaling: Scaling,
    job: symred.Job,
) -> Network:
    """The decoder, from the reducer's latents to scaled data."""
    equations = reducer.equations
    if data.derivatives is None or not (equations and equations.trusted):
        # Estimated derivatives, or poor equations, would only mislead the decoder.
        points = data.points()
        jets = points[spread(len(points), MOST_SAMPLES)][None]
        latents = reducer.encode(jets[0])[None]
    else:
        jets, controls = jets_of(data, MOST_SAMPLES)
        states = reducer.encode_state(torch.cat(list(jets[:-1]), 1), equations.order)
        highest = equations.field(states, controls)[:, -reducer.dimension :]
        latents = torch.stack([*states.chunk(equations.order, 1), highest])
    targets = torch.stack([scaling.targets(jets[0]), *map(scaling.directions, jets[1:])])
    decoder = decoder.to(job.device)
    targets, latents = targets.to(job.device), latents.to(job.device)
    sizes, samples = targets.square().mean((1, 2)), targets.shape[1]

    def loss(rows: Tensor) -> Tensor:
        errors = (decoder.jet(latents[:, rows]) - targets[:, rows]).square().mean((1, 2)) / sizes
        rate_error = errors[-1] if len(errors) > 1 else 0
        return (errors[0] + settings.weights.state_rate * rate_error).sqrt()

    train("refinement", decoder.tensors(), loss, samples, settings.refinement, job, validated=True)
    return decoder.to(CPU)
