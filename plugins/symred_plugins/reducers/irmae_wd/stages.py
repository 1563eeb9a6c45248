"""The three stages of `irmae-wd`: rank minimisation, pruning and polishing."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import pad

import symred
from symred.data.trajectories import spread
from symred.numerics.network import Units, plain
from symred.numerics.pod import NUMERICAL_ZERO, principal_axes
from symred.numerics.training import Training, train
from symred.numerics.validation import validation_split
from symred_plugins.reducers.autoencoder import Autoencoder, Scaling
from symred_plugins.reducers.irmae_wd.unfolding import unfolded

if TYPE_CHECKING:
    from symred_plugins.reducers.irmae_wd import IrmaeWd

SAMPLE = 8192
"""Rows that a covariance or an error is taken over. They give it to about 1%."""
HEAD_START = 4
"""A fit of the pruning that starts from random weights is this many times as long as the others.
The factor is a convention."""
SMALL_LATENT = 10
"""Beyond this many coordinates, short fits of equal length would show how hard each is to train,
and no longer how much it can hold."""
FOLDABLE, SUSPECT_RISE = 4, 3
"""Up to this dimension, a projection easily folds the manifold onto itself, and training cannot
undo that. So a rise of the error by this factor is checked with a fit from an unfolded start."""
AT_THE_FLOOR = 3
"""If a short fit already loses less than the basis, polishing takes this many times fewer steps."""
HOPELESS, HOPELESS_RISE = 0.05, 10
"""Pruning stops once it loses this share of the variance, and this many times the least error seen.
They are conventions that save time: a fit so poor lies well below the dimension."""


@dataclass(frozen=True)
class Scored:
    """A pair of networks, and the share of the variance that it loses on the validation rows."""

    net: Autoencoder
    error: float


@dataclass(frozen=True)
class Stages:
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
        # The rank needs no accurate decoder, and plain units take less time.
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

    def cut(self, net: Autoencoder, dimension: int) -> Scored:
        """The pair without its weakest axes, and without any further training."""
        return self._scored(net.orthogonal(self.sample, dimension))

    def prune(self, bound: int) -> dict[int, Scored]:
        """Short fits by dimension, from `bound` down. Each drops the last one's weakest axis."""
        training = self.settings.pruning
        steps = training.total_steps(len(self.targets))

        def longer(factor: float) -> Training:
            return training.model_copy(update={"steps": int(factor * steps), "epochs": "unlimited"})

        # Strong decay leaves networks that learn slowly, so go on from new ones.
        name, fits = f"fit at {bound} coordinates", dict[int, Scored]()
        last = self._trained(name, self._fresh(bound), longer(HEAD_START))
        with symred.progress("pruning", bound) as bar:
            for dimension in range(bound, 0, -1):
                name = f"pruning from {bound} to {dimension}"
                net = last.net.orthogonal(self.sample, dimension)
                effort = longer(max(1, dimension / SMALL_LATENT) ** 2)
                fit = self._trained(name, net, effort, quiet=True)
                if dimension <= FOLDABLE and fit.error > SUSPECT_RISE * last.error:
                    fresh = self._fresh(dimension)
                    other = self._trained(f"{name}, afresh", fresh, longer(HEAD_START), quiet=True)
                    fit = other if other.error < fit.error else fit
                last = fits[dimension] = fit
                least = min(other.error for other in fits.values())
                hopeless = fit.error > max(HOPELESS, HOPELESS_RISE * least)
                bar.update(dimension if hopeless else 1)
                if hopeless:
                    break
        return fits

    def polish(self, pruned: Scored, floor: float) -> Autoencoder:
        """The last fit, at the dimension of the `pruned` pair.

        New networks end more accurate, unless they fold the manifold onto itself. In that case,
        the pruned pair is trained on instead. The `floor` is the error that the basis makes anyway.
        """
        dimension, emphasis = pruned.net.encoder.outputs, self.settings.emphasis
        training = self.settings.polishing.for_fit(
            len(self.targets), dimension, self.parameters.shape[1]
        )
        if self.settings.polishing.steps == "auto" and pruned.error < floor:
            steps = training.total_steps(len(self.targets)) // AT_THE_FLOOR
            training = training.model_copy(update={"steps": steps})
        fit = self._trained("polishing", self._fresh(dimension), training, emphasis)
        if fit.error > pruned.error:
            fit = self._trained("polishing the pruned", pruned.net, training, emphasis)
        net = fit.net.orthogonal(inputs := self.inputs(slice(None)), dimension)
        latents = self._with_parameters(net.encoder(inputs), slice(None))
        return net.replace(decoder=net.decoder.limited_to(latents))

    def _fresh(self, dimension: int) -> Autoencoder:
        """An untrained pair. A small latent starts from the projection that folds the least."""
        net, gains = self.untrained(dimension, self.settings.activation), self.scaling.gains
        if not self.settings.precondition or dimension > FOLDABLE:
            return net
        points = self.targets[:, : len(gains)].cpu()
        if (columns := unfolded(points, self.parameters.cpu(), dimension)) is None:
            return net
        bypass = pad(columns / gains[:, None], (0, 0, 0, self.parameters.shape[1]))
        return net.replace(encoder=net.encoder.replace(bypass=bypass.to(self.job.device)))

    def _trained(
        self,
        name: str,
        net: Autoencoder,
        training: Training,
        emphasis: float = 0.0,
        quiet: bool = False,
    ) -> Scored:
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
        return self._scored(net)

    def _scored(self, net: Autoencoder) -> Scored:
        held = validation_split(len(self.targets))[1]
        held = held[spread(len(held), 2 * SAMPLE)]
        variance = float(self.targets[spread(len(self.targets), SAMPLE)].square().mean())
        return Scored(net, max(float(self._squares(net, held).mean()) / variance, NUMERICAL_ZERO))

    def _with_parameters(self, values: Tensor, rows: Tensor | slice) -> Tensor:
        return torch.cat([values, self.parameters[rows]], 1) if self.parameters.numel() else values

    def _squares(self, net: Autoencoder, rows: Tensor, linear: Tensor | None = None) -> Tensor:
        """The mean squared error of each of these rows."""
        targets = self.targets.index_select(0, rows.to(self.job.device))
        latents = net.encoder(self._with_parameters(self.scaling.inputs(targets), rows))
        latents = latents if linear is None else latents @ linear
        errors = net.decoder(self._with_parameters(latents, rows)) - targets
        return (errors * errors).mean(1)
