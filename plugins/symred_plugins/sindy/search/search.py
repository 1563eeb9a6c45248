"""The search for an encoder whose latents obey sparse equations.

It tries a linear encoder before a nonlinear one, and small libraries before large ones, since
each freedom lets the coordinates bend. Then it looks for the sparsest affine form.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import torch
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.data.trajectories import spread
from symred.numerics.equations import WELL_FITTED, Equations, latent_names
from symred.numerics.library import Candidates, Library
from symred.numerics.network import Network
from symred.numerics.ode import on_states
from symred.numerics.pod import affine_fit
from symred_plugins.reducers.autoencoder import Scaling
from symred_plugins.sindy.libraries import affordable
from symred_plugins.sindy.regression import least_squares, sizes_of, sparse_path
from symred_plugins.sindy.search.affine import sparsest_change
from symred_plugins.sindy.search.coordinates import Coordinates, refine
from symred_plugins.sindy.search.starts import Cloud
from symred_plugins.sindy.selection import Rollouts, scored
from symred_plugins.sindy.weak_form import WeakForm, clearest_width

WINDOWS, CLOUD = 6000, 4000
EXACT = 1e-5
"""A residual at which the search stops."""
AS_GOOD = 2.0
"""A simpler attempt wins if its residual is within this factor of the least."""
FOLDED, HARMLESS = 10.0, 0.01
"""Coordinates are folded if they lose FOLDED times what sampling does, and more than HARMLESS."""


@dataclass(frozen=True)
class Attempt:
    coordinates: Coordinates
    equations: Equations
    usable: Tensor
    """Which features the coordinates may use."""

    @property
    def freedom(self) -> tuple[int, int, bool]:
        """Sines come after as many polynomials: at a small scale, they can stand in for those."""
        library = self.equations.library
        return int(self.usable.sum()), len(library), library.periodic


@dataclass(frozen=True)
class Search:
    """`features` is a network on the scaled data, whose last layer is what the search fits."""

    data: ChartedData
    scaling: Scaling
    features: Network
    libraries: Sequence[Candidates]
    job: symred.Job
    width: int = 1
    """Of the weak form's windows."""

    def simplest(self, dimension: int, insist: bool = True) -> Attempt | None:
        """The simplest attempt that fits about as well as any. Unless one `insist`s, None if
        every start is folded."""
        guesses = sorted(self._cloud.guesses(dimension), key=self._cloud.loss)
        sound = [guess for guess in guesses if not self._folded(guess)]
        if not (sound or insist):
            return None
        attempts = []
        for attempt in self._attempts(sound or guesses[:1]):
            attempts.append(attempt)
            if attempt.equations.residual < EXACT:
                break
        attempts.sort(key=lambda attempt: (attempt.freedom, attempt.equations.residual))
        enough = max(EXACT, AS_GOOD * min(attempt.equations.residual for attempt in attempts))
        return next(attempt for attempt in attempts if attempt.equations.residual <= enough)

    def cleared(self, attempt: Attempt) -> tuple["Search", Attempt]:
        """Where noise swamps the attempt, the search with wider windows, and what it finds."""

        @cache
        def widened(width: int) -> Search:
            return self if width == self.width else replace(self, width=width)

        def residual(width: int) -> float:
            return widened(width)._fit(attempt.coordinates, attempt.equations.library).residual

        if (wider := widened(clearest_width(self.data, residual))) is self:
            return self, attempt
        return wider, wider.simplest(len(attempt.equations.names)) or attempt

    def sparsify(self, attempt: Attempt) -> tuple[Network, Equations]:
        """The encoder, on scaled data, and the sparsest equations that forecast well."""
        coordinates, library = attempt.coordinates, attempt.equations.library
        promising = attempt.equations.residual < 3 * WELL_FITTED
        if promising:
            white, matrix, _ = coordinates.whitened(self._training)
            coordinates = white.then(matrix, 0 * matrix[0]) if library.periodic else white
            states = coordinates.of_states(self._training.values[:, self._middle])
            change = sparsest_change(
                self._fit(coordinates, library), states, self.job.rng("affine")
            )
            coordinates = coordinates.then(*change)
        first = self._choose(coordinates, library)
        if promising:
            # Dropped terms may have made up for bent coordinates: straighten, and choose again.
            mask = first.coefficients != 0
            coordinates = refine(coordinates, self._training, library, attempt.usable, mask)
        if not library.periodic:
            sizes = sizes_of(coordinates.of_states(self._training.values[:, self._middle]))
            size = len(coordinates.offset)
            coordinates = coordinates.then(torch.diag(1 / sizes[0, :size]), 0 * coordinates.offset)
        encoder = self.features.reading(coordinates.matrix, coordinates.offset)
        return encoder, self._choose(coordinates, library)

    def _attempts(self, guesses: list[Tensor]) -> Iterator[Attempt]:
        count = self._cloud_features.shape[1]
        linear, every = (
            torch.arange(count) >= count - self.features.inputs,
            torch.ones(count, dtype=torch.bool),
        )
        libraries = affordable(self.libraries, guesses[0].shape[1], self._order)
        tried: list[tuple[float, int, int]] = []
        with symred.progress("searching", 2 * len(libraries)) as bar:
            for usable in (linear, every):
                if tried:
                    # Try the nonlinear encoder where it should do best, before spending more on it.
                    least, index, which = min(tried)
                    yield (attempt := self._attempt(guesses[which], libraries[index], usable))
                    if AS_GOOD * attempt.equations.residual > least:
                        return
                for index, library in enumerate(libraries):
                    settled = tried and min(tried)[0] < WELL_FITTED
                    for which in [min(tried)[2]] if settled else range(len(guesses)):
                        yield (attempt := self._attempt(guesses[which], library, usable))
                        tried.append((attempt.equations.residual, index, which))
                    bar.update()

    def _attempt(self, guess: Tensor, library: Library, usable: Tensor) -> Attempt:
        features = self._cloud_features
        matrix = features.new_zeros(len(usable), guess.shape[1])
        matrix[usable], offset = affine_fit(features[:, usable], guess.double())
        start = Coordinates(matrix, offset)
        refined = refine(start, self._training, library, usable)
        before, after = (
            c.whitened(self._training)[0].of_states(features) for c in (start, refined)
        )
        if self._folded(after) and self._cloud.loss(after) > 2 * self._cloud.loss(before):
            refined = start
        return Attempt(refined, self._fit(refined, library), usable)

    def _fit(
        self, coordinates: Coordinates, library: Library, mask: Tensor | None = None
    ) -> Equations:
        size, latent = len(coordinates.offset), coordinates.of_rates(self._training)
        coefficients = least_squares(
            latent.mean(library(latent.values)), latent.derivatives[:, -size:], mask
        )
        names = latent_names(size)
        equations = Equations(
            library=library, coefficients=coefficients, names=names, order=self._order
        )
        return scored(equations, coordinates.of_rates(self._rates.part(validation=True)))

    def _choose(self, coordinates: Coordinates, library: Library) -> Equations:
        latent, size = coordinates.of_rates(self._training), len(coordinates.offset)
        masks = sparse_path(
            latent.mean(library(latent.values)), latent.derivatives[:, -size:], ("stlsq", "frols")
        )
        rollouts = Rollouts.of(
            self.data, lambda rows: coordinates.of_states(self._features_of(rows))
        )
        return rollouts.choose([self._fit(coordinates, library, mask) for mask in masks])

    def _folded(self, latents: Tensor) -> bool:
        return self._cloud.loss(latents) > max(FOLDED * self._sampling_loss, HARMLESS)

    def _features_of(self, states: Tensor) -> Tensor:
        network, scaling = self.features.to(torch.float64), self.scaling

        def features(points: Tensor) -> Tensor:
            return network.features(scaling.inputs(scaling.targets(points)))

        return on_states(features, states.double(), self._order)

    @property
    def _order(self) -> int:
        return self.data.basis.layout.order

    @property
    def _middle(self) -> int:
        return self._rates.values.shape[1] // 2

    @cached_property
    def _rates(self) -> WeakForm:
        return WeakForm.of(self.data, WINDOWS, self.width).through(self._features_of)

    @cached_property
    def _training(self) -> WeakForm:
        return self._rates.part(validation=False)

    @cached_property
    def _cloud(self) -> Cloud:
        points = self.data.points()
        return Cloud(self.scaling.targets(points[spread(len(points), CLOUD)]))

    @cached_property
    def _cloud_features(self) -> Tensor:
        return self.features.features(self.scaling.inputs(self._cloud.points)).double()

    @cached_property
    def _sampling_loss(self) -> float:
        return self._cloud.loss(self._cloud.points[:, :24])
