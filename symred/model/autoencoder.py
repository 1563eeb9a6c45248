"""A user's own torch modules as the reducer."""

import copy
from collections.abc import Mapping
from typing import Annotated, Any, Self

import torch
from pydantic import PlainSerializer
from torch import Tensor, nn

from symred import settings as base
from symred.data.basis import Basis
from symred.data.charted import ChartedData
from symred.errors import UserError
from symred.interfaces import Reducer
from symred.job import Job
from symred.numerics.training import Training, train
from symred.settings import Choice

Module = Annotated[nn.Module, PlainSerializer(repr)]

PROBES = 3
"""The size of a trial batch. One row would hide a module that drops the batch axis."""


class Autoencoder(Choice):
    """Your own encoder and decoder as the reducer: `fit(data, reducer=Autoencoder(...))`.

    They work on normalised patterns: states with the symmetry taken out, without their mean and
    with a deviation near one. Copies of both are trained, from their present weights, to lower
    ‖x - decoder(encoder(x))‖. The model is equivariant whatever the modules are.

    Args:
        encoder: Maps patterns (batch, *state) to latents (batch, dimension). A complex state has a
            last axis of two, for its real and imaginary part. At order 2 it gets the values alone.
        decoder: Maps the latents back to patterns.
        training: Settings of the training, such as `{"steps": 5000, "rate": 1e-3}`. With no steps,
            the modules are used as they are.

    Example:
        >>> encoder = nn.Sequential(nn.Linear(64, 32), nn.SiLU(), nn.Linear(32, 4))
        >>> decoder = nn.Sequential(nn.Linear(4, 32), nn.SiLU(), nn.Linear(32, 64))
        >>> Autoencoder(encoder, decoder, {"steps": 2000}).settings.training.steps
        2000
    """

    def __init__(
        self, encoder: nn.Module, decoder: nn.Module, training: Mapping[str, Any] | None = None
    ) -> None:
        if not (isinstance(encoder, nn.Module) and isinstance(decoder, nn.Module)):
            raise UserError("The encoder and the decoder must be instances of torch.nn.Module.")
        given = {"encoder": encoder, "decoder": decoder, "training": dict(training or {})}
        settings = ModuleReducer.Settings.parse(given, "Autoencoder")
        super().__init__("reducer", ModuleReducer.__name__, settings, ModuleReducer)


class ModuleReducer(Reducer):
    """The fitted form of an `Autoencoder`: its modules, between the patterns and their basis."""

    class Settings(base.Settings):
        encoder: Module
        decoder: Module
        training: Training = Training(steps=3000, batch=256)

    encoder: nn.Module
    decoder: nn.Module
    latent_shape: tuple[int, ...]
    basis: Basis
    """Of the values alone, at any order."""

    @classmethod
    def fit(cls, settings: Settings, data: ChartedData, job: Job) -> Self:
        basis = data.basis.replace(layout=data.basis.layout.model_copy(update={"order": 1}))
        points, pair = data.points(), nn.ModuleList([settings.encoder, settings.decoder])
        encoder, decoder = pair = copy.deepcopy(pair).float().to(job.device)

        def patterns(rows: Tensor) -> Tensor:
            return basis.layout.with_ends(basis.expand(points[rows.cpu()])).to(job.device)

        def loss(rows: Tensor) -> Tensor:
            targets = patterns(rows)
            decoded = decoder(encoder(targets)).reshape(targets.shape)
            return nn.functional.mse_loss(decoded, targets)

        with torch.random.fork_rng():  # Dropout and lazy layers draw from torch's own stream.
            torch.manual_seed(int(job.rng("modules").integers(2**32)))
            shape = _latent_shape(pair.eval(), patterns(torch.arange(PROBES)))
            if weights := [weight for weight in pair.train().parameters() if weight.requires_grad]:
                train("autoencoder", weights, loss, len(points), settings.training, job, power=2)
        return cls(
            dimension=shape.numel(),
            encoder=encoder,
            decoder=decoder,
            latent_shape=tuple(shape),
            basis=basis,
        )

    def encode(self, coordinates: Tensor) -> Tensor:
        latents: Tensor = self.encoder(self.basis.layout.with_ends(self.basis.expand(coordinates)))
        return latents.reshape(len(coordinates), self.dimension)

    def decode(self, latents: Tensor) -> Tensor:
        layout, decoded = self.basis.layout, self.decoder(latents.reshape(-1, *self.latent_shape))
        patterns = decoded.reshape(len(latents), *layout.user_shape, *[2] * layout.complex)
        return self.basis.project(layout.without_ends(patterns))


@torch.no_grad()
def _latent_shape(pair: nn.ModuleList, patterns: Tensor) -> torch.Size:
    """Refuses modules that do not lead from these patterns back to as many values."""
    (encoder, decoder), shape = pair, tuple(patterns.shape)
    try:
        decoded = decoder(latents := encoder(patterns))
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        raise UserError(f"The autoencoder fails on patterns of shape {shape}: {error}") from error
    if len(latents) != len(patterns) or decoded.numel() != patterns.numel():
        raise UserError(
            f"The autoencoder turns patterns of shape {shape} into latents of shape "
            f"{tuple(latents.shape)} and then into {tuple(decoded.shape)}. It must keep the batch "
            "axis, and return the patterns' shape."
        )
    return torch.Size(latents.shape[1:])
