"""The implicit rank-minimising autoencoder with weight decay (Zeng et al. 2024).

Linear layers under weight decay squeeze the latent's covariance to a low rank. That rank depends
on the decay, so it serves as an upper bound: the latent is then pruned one coordinate at a time,
and the dimension is read from how the error rises.
"""

import logging
import math
from dataclasses import dataclass
from functools import partial, reduce
from typing import Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.data.controls import ControlSpace
from symred.data.trajectories import spread
from symred.interfaces.reducer import Decoding, Dimension
from symred.numerics.network import Network, Units, plain
from symred.numerics.pod import NUMERICAL_ZERO, principal_axes
from symred.numerics.training import Training, train
from symred.numerics.validation import validation_split
from symred_plugins.reducers.autoencoder import Autoencoder, Scaling
from symred_plugins.reducers.dimension import FITS, estimate, upper_bound

logger = logging.getLogger("symred")

SAMPLE = 8192
"""Rows that a covariance or an error is taken over. They give it to about 1%."""
READ_MODES = 48
"""The encoder reads at least this many principal modes, or twice the latent's width. That many
generic projections identify a point of any manifold that fits in the latent (Whitney's theorem)."""
HEAD_START = 4
"""The first fit of the pruning is this many times as long as the others, since it alone starts from
random weights. The factor is a convention."""
SMALL_LATENT = 10
"""Beyond this many coordinates, short fits of equal length would show how hard each is to train,
and no longer how much it can hold."""
FOLDABLE, SUSPECT_RISE = 4, 3
"""Up to this dimension, a rise of the error by this factor is checked with a second fit. Larger
latents have room to undo a fold."""
AT_THE_FLOOR = 3
"""If a short fit already loses less than the basis, polishing takes this many times fewer steps."""
HOPELESS, HOPELESS_RISE = 0.05, 10
"""Pruning stops once it loses this share of the variance, and this many times the least error seen.
They are conventions that save time: a fit so poor lies well below the dimension."""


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
        fitting = _Fitting(settings, scaling, targets, parameters, job)

        widest, spectra = fitting.minimise_rank(width)
        rank, asked = upper_bound(spectra[max(spectra)]), min(settings.dimension or 0, width)
        variances = principal_axes(points)[1].double().square()
        # Weight decay may squeeze out weak coordinates too. If the error is still large and
        # falling at the rank, pruning starts again from the whole width.
        pruning = settings.pruning.total_steps(len(points)) > 0
        for top in sorted({rank, width}) if pruning else [rank]:
            fits = fitting.prune(top) if pruning else {top: widest.orthogonal(fitting.sample, top)}
            errors = {d: fitting.error(fit) + data.basis.lost for d, fit in fits.items()}
            flat = {d: float(variances[d:].sum() / variances.sum()) for d in errors}
            low, high, kind = estimate(errors, flat)
            if kind != "bound" or errors[top] <= FITS:
                break

        dimension = asked or high
        pruned = fits.get(dimension) or widest.orthogonal(fitting.sample, dimension)
        final = fitting.polish(pruned, data.basis.lost)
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

    def untrained(self, width: int, units: Units) -> Autoencoder:
        """A random pair of networks with a latent of this width."""
        settings, rng = self.settings, self.job.rng("weights", width)
        layers = (settings.encoder, width, settings.decoder)
        net = Autoencoder.random(
            self.scaling,
            layers,
            units,
            rng,
            settings.precondition,
            self.parameters.shape[1],
        )
        return net.to(self.job.device)

    def minimise_rank(self, width: int) -> tuple[Autoencoder, dict[int, list[float]]]:
        """Train with the linear layers, then fold them into the encoder."""
        settings, sample = self.settings, self.sample
        # With gated units, the decay squeezes out coordinates that the manifold needs.
        net = self.untrained(width, plain(settings.activation))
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
            lambda rows: self._squares(net, rows, product()),
            len(self.targets),
            settings.training,
            self.job,
            decayed=(linear, settings.linear_decay),
            observe=spectrum,
            power=2,
        )
        folded = net.replace(encoder=net.encoder.then(product(), 0 * identity[0]))
        return folded, {step: values.tolist() for step, values in spectra.items()}

    def prune(self, bound: int) -> dict[int, Autoencoder]:
        """Short fits by dimension, from `bound` down. Each drops the last one's weakest axis."""
        training = self.settings.pruning
        steps = training.total_steps(len(self.targets))

        def longer(factor: float) -> Training:
            return training.model_copy(update={"steps": int(factor * steps), "epochs": "unlimited"})

        # Strong decay leaves networks that learn slowly, so go on from new ones.
        net, fits, least = self.untrained(bound, self.settings.activation), {}, math.inf
        last = math.inf
        self.refit(f"fit at {bound} coordinates", net, longer(HEAD_START))
        with symred.progress("pruning", bound) as bar:
            for dimension in range(bound, 0, -1):
                net = fits[dimension] = net.orthogonal(self.sample, dimension)
                effort = longer(max(1, dimension / SMALL_LATENT) ** 2)
                self.refit(f"pruning from {bound} to {dimension}", net, effort, quiet=True)
                error = self.error(net)
                # Dropping an axis can fold the manifold, which a pair that starts from POD may not.
                if dimension <= FOLDABLE and error > SUSPECT_RISE * last:
                    fresh = self.untrained(dimension, plain(self.settings.activation))
                    self.refit(
                        f"fresh fit at {dimension}, from {bound}", fresh, longer(2), quiet=True
                    )
                    net = fits[dimension] = min(net, fresh, key=self.error)
                    error = self.error(net)
                least, last = min(least, error), error
                hopeless = error > max(HOPELESS, HOPELESS_RISE * least)
                bar.update(dimension if hopeless else 1)
                if hopeless:
                    break
        return fits

    def polish(self, pruned: Autoencoder, floor: float) -> Autoencoder:
        """The last fit, at the dimension of the `pruned` pair.

        New networks end more accurate, unless they fold the manifold onto itself. In that case,
        the pruned pair is trained on instead. The `floor` is the error that the basis makes anyway.
        """
        dimension = pruned.encoder.outputs
        training = self.settings.polishing.for_dimension(dimension, self.parameters.shape[1])
        if self.settings.polishing.steps == "auto" and self.error(pruned) < floor:
            steps = training.total_steps(len(self.targets)) // AT_THE_FLOOR
            training = training.model_copy(update={"steps": steps})
        net, emphasis = self.untrained(dimension, self.settings.activation), self.settings.emphasis
        self.refit("polishing", net, training, emphasis)
        if self.error(net) > self.error(pruned):
            net = pruned
            self.refit("polishing the pruned", net, training, emphasis)
        net = net.orthogonal(inputs := self.inputs(slice(None)), dimension)
        latents = self._with_parameters(net.encoder(inputs), slice(None))
        return net.replace(decoder=net.decoder.limited_to(latents))

    def refit(
        self,
        name: str,
        net: Autoencoder,
        training: Training,
        emphasis: float = 0.0,
        quiet: bool = False,
    ) -> None:
        """Train both networks in place."""
        train(
            name,
            net.tensors(),
            partial(self._squares, net),
            len(self.targets),
            training,
            self.job,
            validated=True,
            power=2,
            emphasis=emphasis if emphasis or self.settings.precondition else None,
            quiet=quiet,
        )

    def error(self, net: Autoencoder) -> float:
        """The share of the variance that is lost on the validation rows."""
        held = validation_split(len(self.targets))[1]
        held = held[spread(len(held), 2 * SAMPLE)]
        variance = float(self.targets[spread(len(self.targets), SAMPLE)].square().mean())
        return max(float(self._squares(net, held).mean()) / variance, NUMERICAL_ZERO)

    def _with_parameters(self, values: Tensor, rows: Tensor | slice) -> Tensor:
        return torch.cat([values, self.parameters[rows]], 1) if self.parameters.numel() else values

    def _squares(self, net: Autoencoder, rows: Tensor, linear: Tensor | None = None) -> Tensor:
        """The mean squared error of each of these rows."""
        targets = self.targets.index_select(0, rows.to(self.job.device))
        latents = net.encoder(self._with_parameters(self.scaling.inputs(targets), rows))
        latents = latents if linear is None else latents @ linear
        errors = net.decoder(self._with_parameters(latents, rows)) - targets
        return (errors * errors).mean(1)
