"""The search for an encoder whose latents obey equations, with all the terms of a library.

It tries a linear encoder before a nonlinear one, and small libraries before large ones, since
each freedom lets the coordinates bend.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.data.charted import ChartedData
from symred.numerics.equations import WELL_FITTED
from symred.numerics.library import Candidates, Library
from symred.numerics.network import Network
from symred.numerics.ode import on_states
from symred_plugins.sindy.libraries import MOST_COEFFICIENTS, affordable, with_controls
from symred_plugins.sindy.search.cost import FOLD_FLOOR, FOLD_SLACK, Cost
from symred_plugins.sindy.search.features import Features
from symred_plugins.sindy.search.joint_fit import JointFit
from symred_plugins.sindy.search.sparsify import PROMISING, is_linear_law
from symred_plugins.sindy.search.starts import Cloud
from symred_plugins.sindy.weak_form import WeakForm

MOST_DIMENSIONS = 4
"""The highest dimension that is tried unasked: beyond it, a search takes minutes."""
LAWFUL = WELL_FITTED / 10
"""The residual, less noise, under which a dimension counts as holding equations."""
NEARLY_EXACT = 1e-7
"""With this residual, no larger library, encoder or dimension is tried: no forecast would gain."""
MUCH_BETTER = 10.0
"""One more dimension is taken if it lowers the residual times the `Cloud.loss` by this factor.
A thin attractor nearly obeys equations in two variables, if they fold it a little."""
WINDOWS = 6000
"""What is asked of `WeakForm.of`. It gives a thousand windows or more, five for each feature."""
NOISY_WINDOWS, FEW_UNKNOWNS = 24_000, 50
"""Against noise only more data helps, and an encoder with few unknowns can afford it."""
SAME = 0.1
"""Dense fits whose latents differ by a smaller bend would lead to the same sparse forms."""
MOST_UNKNOWNS = 640
"""Of an encoder. A step's time grows with the square, and is a tenth of a second at this size."""
WINDOWS_A_FEATURE = 3
"""With fewer independent windows than this for each feature, any law could be made to fit."""
FOLDED, HARMLESS = 10.0, 0.01
"""Coordinates are folded if they lose FOLDED times what sampling does, and more than HARMLESS."""
STIFFNESS = 5.0
"""With all terms free, very different coordinates fit about equally well. So a bend must earn its
place: one of 50% has to lower the residual by the factor exp(5 · 0.5²) = 3.5."""
FREQUENCIES = np.geomspace(0.3, 5, 25)
"""The deviations of a latent, in radians, that are tried for a library with sines."""
BENT_LIBRARIES, BENT_STARTS = 3, 3
"""The nonlinear encoder gets the libraries, and the starts, that did best with the linear."""
WIDEST, CLEAR, CLEARER = 8, 5e-4, 0.6
"""Windows double, up to WIDEST time scales, while noise leaves a residual above CLEAR and while a
doubling lowers it to CLEARER times what it was."""


@dataclass(frozen=True)
class Search:
    """Fits of dense equations to one set of data."""

    data: ChartedData
    inputs: Callable[[Tensor], Tensor]
    """From basis coordinates to the centred POD coordinates that the encoder reads."""
    network: Network
    """Its hidden layers are the nonlinear features, and the search fits its last layer."""
    libraries: Sequence[Candidates]
    cloud: Cloud
    width: int = 1
    """Of the weak form's windows, in the data's time scale."""

    def in_least_dimension(self) -> list[JointFit]:
        """The `attempts` in the least dimension in which equations fit; none if there is none."""
        found: list[JointFit] = []
        least = math.inf
        for dimension in range(1, min(MOST_DIMENSIONS, self.cloud.rank) + 1):
            if not (fits := self.attempts(dimension, insist=False)):
                if found:
                    break
                continue
            residual, loss = fits[0].residual, self.cloud.loss(fits[0].white_cloud)
            fault = (residual + NEARLY_EXACT) * (loss + FOLD_FLOOR)
            if MUCH_BETTER * fault > least:
                break
            if residual - fits[0].noise < LAWFUL and residual < PROMISING:
                found, least = fits, fault
                unfolded = loss < FOLD_SLACK * self.cloud.sampling_loss + FOLD_FLOOR
                if (unfolded and _settled(fits[0])) or (dimension > 2 and loss < HARMLESS):
                    break
        return found

    def attempts(self, dimension: int, insist: bool = True) -> list[JointFit]:
        """Dense fits, the most promising first.

        If every start is folded, there are none, unless `insist` asks for the least folded.
        """
        linear = self._features(dimension, nonlinear=False)
        guesses = [linear.encoder_like(guess) for guess in self.cloud.guesses(dimension)]
        losses = [self.cloud.loss(linear.cloud @ linear.whitened(guess)) for guess in guesses]
        limit = max(FOLDED * self.cloud.sampling_loss, HARMLESS, insist * min(losses))
        starts = [linear.whitened(guesses[i]) for i in np.argsort(losses) if losses[i] <= limit]
        if not starts:
            return []
        fits = self._linear_fits(linear, starts)
        if not _settled(fits[0]) and fits[0].residual > 2 * fits[0].noise:
            fits = self._ranked(fits + self._nonlinear_fits(fits))
        wider = self._widened(fits[0], nonlinear=fits[0].features is not linear)
        return fits if wider is self else wider.attempts(dimension)

    def encoder_of(self, fit: JointFit) -> Network:
        """The fit's encoder, as a network on `inputs`."""
        raw = fit.features.whitening @ fit.encoder
        hidden = len(self.network.weights[-1]) + self.network.inputs + 1 - len(raw)
        return self.network.reading(torch.nn.functional.pad(raw[:-1], (0, 0, hidden, 0)), raw[-1])

    def _linear_fits(self, features: Features, starts: list[Tensor]) -> list[JointFit]:
        """Each library from every start: a library that is too small may favour a wrong one.

        Only where a fit is slow, with sines or many unknowns, the best start so far stands in.
        """
        fits: list[JointFit] = []
        leading, large = starts, len(features) * starts[0].shape[1] > MOST_UNKNOWNS / 2
        for library in self._libraries(starts[0].shape[1]):
            used = leading if library.periodic or large else starts
            tried = [_begun(features, library, start).refined(STIFFNESS) for start in used]
            ranked = self._ranked(tried)
            fits += _distinct(ranked)
            if _settled(ranked[0]) and not _imitates_powers(ranked[0]):
                break
            if ranked[0].residual < WELL_FITTED or large:
                leading = [s for s, fit in zip(used, tried, strict=True) if fit is ranked[0]]
        return self._ranked(fits)

    def _libraries(self, dimension: int) -> list[Library]:
        plain, space = affordable(self.libraries, dimension, self._order), self.data.control_space
        first, *rest = (own for library in plain for own in with_controls(library, space))
        return [
            first,
            *(own for own in rest if dimension * len(own) <= MOST_COEFFICIENTS or not space),
        ]

    def _nonlinear_fits(self, linear: list[JointFit]) -> list[JointFit]:
        """From the best linear fits, if the first of them gains by it."""
        features = self._features(linear[0].dimension, nonlinear=True)

        def bent(fit: JointFit) -> JointFit:
            encoder = features.encoder_like(fit.features.cloud @ fit.encoder)
            return JointFit.of(features, fit.library, encoder).refined(STIFFNESS)

        first = bent(linear[0])
        if self._ranked([linear[0], first])[0] is not first:
            return []
        if first.residual - first.noise > WELL_FITTED:
            return [first]
        best_of_library = {id(fit.library): fit for fit in reversed(linear)}
        others = self._ranked(list(best_of_library.values()))[1:BENT_LIBRARIES]
        others += [fit for fit in linear[1:] if fit.library is first.library][: BENT_STARTS - 1]
        return [first, *map(bent, others)]

    def _widened(self, fit: JointFit, nonlinear: bool) -> Self:
        """The search with the windows at which noise no longer swamps the fit.

        A pattern can change much faster than the coordinates behind it, as a moving spot does, so
        its own time scale is only where to start.
        """
        search, latents = self, fit.features.cloud @ fit.encoder
        while fit.noise > max(CLEAR, fit.residual / 2) and search.width < WIDEST:
            wider = replace(search, width=2 * search.width)
            features = wider._features(fit.dimension, nonlinear)
            clearer = JointFit.of(features, fit.library, features.encoder_like(latents))
            if clearer.residual > CLEARER * fit.residual:
                break
            search, fit = wider, clearer
        return search

    def _ranked(self, fits: list[JointFit]) -> list[JointFit]:
        return sorted(fits, key=Cost.among(fits, self.cloud).without_terms)

    def _features(self, dimension: int, nonlinear: bool) -> Features:
        network = self.network.to(torch.float64)

        def raw(points: Tensor) -> Tensor:
            return network.features(self.inputs(points)) if nonlinear else self.inputs(points)

        windows = WeakForm.of(self.data, self._most_windows(dimension, nonlinear), self.width)
        windows = windows.through(lambda rows: on_states(raw, rows.double(), self._order))
        points = self.cloud.points[:, : network.inputs]
        # Smoothed windows are independent once they lie a sixth of their length apart.
        independent = min(len(windows), 6 * len(self.data.coordinates) // windows.values.shape[1])
        most = max(dimension, min(MOST_UNKNOWNS // dimension, independent // WINDOWS_A_FEATURE))
        return Features.of(
            windows, network.features(points) if nonlinear else points, most, self.data.noise > 0
        )

    def _most_windows(self, dimension: int, nonlinear: bool) -> int:
        if self.data.derivatives is not None:
            return WINDOWS // dimension
        few = self.data.noise and not nonlinear and self.network.inputs * dimension <= FEW_UNKNOWNS
        return NOISY_WINDOWS if few else WINDOWS

    @property
    def _order(self) -> int:
        return self.data.basis.layout.order


def _begun(features: Features, library: Library, start: Tensor) -> JointFit:
    """A sine fixes its variable's scale, and the residual has many valleys in that: scan them."""
    scales = FREQUENCIES if library.periodic else [1.0]
    fits = (JointFit.of(features, library, scale * start) for scale in scales)
    return min(fits, key=lambda fit: fit.residual)


def _settled(fit: JointFit) -> bool:
    return fit.residual < NEARLY_EXACT or is_linear_law(fit)


def _imitates_powers(fit: JointFit) -> bool:
    """Whether a latent has shrunk until its sine is only a cubic, which a later library holds."""
    deviations = (fit.features.cloud @ fit.encoder).std(0)
    return fit.library.periodic and bool(deviations.min() < FREQUENCIES[0])


def _distinct(fits: list[JointFit]) -> list[JointFit]:
    """Without those that repeat an earlier one."""
    return [fit for i, fit in enumerate(fits) if all(fit.bend_from(f) > SAME for f in fits[:i])]
