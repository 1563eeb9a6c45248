"""The implicit rank-minimising autoencoder with weight decay (Zeng et al. 2024).

Linear layers under weight decay squeeze the latent's covariance to a low rank. That rank depends
on the decay, so it serves as an upper bound: the latent is then pruned one coordinate at a time,
and the dimension is read from how the error rises.
"""

import logging
from typing import Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.data.controls import ControlSpace
from symred.data.trajectories import spread as spread
from symred.interfaces.reducer import Decoding, Dimension
from symred.numerics.network import Network, Units
from symred.numerics.network import plain as plain
from symred.numerics.pod import NUMERICAL_ZERO as NUMERICAL_ZERO
from symred.numerics.pod import principal_axes
from symred.numerics.training import Training
from symred.numerics.training import train as train
from symred.numerics.validation import validation_split as validation_split
from symred_plugins.reducers.autoencoder import Autoencoder as Autoencoder
from symred_plugins.reducers.autoencoder import Scaling
from symred_plugins.reducers.irmae_wd.dimension import FITS, estimate, upper_bound
from symred_plugins.reducers.irmae_wd.stages import Stages

logger = logging.getLogger("symred")

READ_MODES = 48
"""The encoder reads at least this many principal modes, or twice the latent's width. That many
generic projections identify a point of any manifold that fits in the latent (Whitney's theorem)."""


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
        'auto'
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
        decoder: list[PositiveInt] = [96, 96]
        """The widths of the decoder's hidden layers."""
        activation: Units = "swiglu"
        """The nonlinearity of the hidden layers. With `swiglu`, each unit of the decoder is a
        product of two, while the encoder and the first stage have `silu`."""
        linear_layers: NonNegativeInt = 4
        """The number of square matrices between encoder and decoder in rank minimisation."""
        linear_decay: NonNegativeFloat = 2.0
        """The decoupled weight decay on those matrices."""
        precondition: bool = True
        """Start from the POD modes, in partly whitened coordinates, and draw badly fitted points
        more often. False starts from random weights and draws evenly, as published."""
        training: Training = Training(
            steps=800, batch=256, rate=6e-3, schedule="plateau", weight_decay=0.01
        )
        """The first stage, which minimises the rank of the latent."""
        pruning: Training = Training(steps=250, epochs=200, batch=256, rate=6e-3)
        """The short fit after each coordinate is dropped. Above 10 coordinates, its steps grow as
        the square of their number. With no steps, the dimension is read from the spectrum alone."""
        polishing: Training = Training(steps="auto", batch=384, rate=7e-3)
        """The last fit, at the chosen dimension. It takes a third of the `auto` steps if pruning
        already lost less than the basis does."""
        emphasis: float = Field(default=0.0, ge=0, le=2)
        """The last fit weighs each point by about this power of its error. A power above 0 spends
        more of the training on rare events."""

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
        stages = Stages(settings, scaling, targets, parameters, job)

        widest, spectra = stages.minimise_rank(width)
        rank, asked = upper_bound(spectra[max(spectra)]), min(settings.dimension or 0, width)
        variances = principal_axes(points)[1].double().square()
        # Weight decay may squeeze out weak coordinates too. If the error is still large and
        # falling at the rank, pruning starts again from the whole width.
        pruning = settings.pruning.total_steps(len(points)) > 0
        for top in sorted({rank, width}) if pruning else [rank]:
            fits = stages.prune(top) if pruning else {top: stages.cut(widest, top)}
            errors = {d: fit.error + data.basis.lost for d, fit in fits.items()}
            flat = {d: float(variances[d:].sum() / variances.sum()) for d in errors}
            low, high, kind = estimate(errors, flat)
            if kind != "bound" or errors[top] <= FITS:
                break

        dimension = asked or high
        pruned = fits.get(dimension) or stages.cut(widest, dimension)
        final = stages.polish(pruned, data.basis.lost)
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
