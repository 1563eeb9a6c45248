"""From latents, elements and phases to states: shift(element · pattern(latent), phase)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from symred.data.basis import Basis
from symred.interfaces import Chart
from symred.model.parts import ModelParts
from symred.numerics.fourier import turns
from symred.symmetry.actions import Shift

Synthesis = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""Gives the states of latents, elements, phases, and controls as the chart shows them."""

MOST_POINTS = 128
"""Along a longer axis, an FFT is quicker than a product with the waves."""
EMPTY, CLIFF = 1e-5, 1e-3
"""Wavenumbers hold only the data's rounding if they stay under the first share of each basis
mode, and drop to the second share of the wavenumber before them. Dealiasing leaves such a cliff."""


def synthesis_of(model: ModelParts) -> Synthesis:
    """The fast form where it applies, and otherwise the plain one."""
    chart, actions = model.chart, model.chart.symmetry.actions[: len(model.chart.modes)]
    if (
        [type(action) for action in actions] == [Shift]
        and model.layout.shape[actions[0].dims[0]] <= MOST_POINTS
        and model.layout.order == 1
        and model.basis.modes is not None
        and chart.group.only_permutes
        and type(chart).join is Chart.join
    ):
        return FourierSynthesis(model, actions[0].dims[0])
    return partial(plain_synthesis, model)


def plain_synthesis(
    model: ModelParts, latent: Tensor, element: Tensor, phase: Tensor, controls: Tensor
) -> Tensor:
    """Decode, expand in the basis, and `join`."""
    coordinates = model.reducer.decode_state(latent, model.layout.order, controls)
    # The element acts on a few coordinates more cheaply than `join` does on the whole pattern.
    patterns = model.basis.expand(model.action(element, coordinates))
    return model.chart.join(patterns, torch.zeros_like(element), phase)


class FourierSynthesis:
    """A faster form for one periodic axis `dim`, which decodes straight into its Fourier modes.

    The shift then only turns those modes. The element comes last, as a reordering of the entries,
    by shift(φ) · g = g · shift(A(g⁻¹) φ).
    """

    def __init__(self, model: ModelParts, dim: int) -> None:
        self._group, self._dim, like = model.chart.group, dim, model.basis.mean
        self._signs = model.chart.phase_action[self._group.inverse, 0, 0]
        spectra = _spectra(model.basis, dim)
        self._shape = spectra.shape[1:]
        rows = torch.view_as_real(spectra).flatten(1).to(like)
        self._decode = model.reducer.decoding_into(rows[1:], rows[0], order=1)
        units = torch.eye(2 * self._shape[-1], dtype=torch.float64).unflatten(1, (-1, 2))
        self._waves = torch.fft.irfft(torch.view_as_complex(units), model.layout.shape[dim]).to(
            like
        )

    def __call__(self, latent: Tensor, element: Tensor, phase: Tensor, controls: Tensor) -> Tensor:
        parts = self._decode(latent, controls).view(len(latent), *self._shape, 2)
        factors = turns(self._signs[element] * phase[:, 0], self._shape[-1], parts.dtype)
        factors = factors.view(len(latent), *[1] * (len(self._shape) - 1), self._shape[-1])
        turned = torch.view_as_real(torch.view_as_complex(parts) * factors).flatten(-2)
        if self._dim == -2:  # This order of the factors spares a transposition of the result.
            states = self._waves.T.expand(*turned.shape[:-2], -1, -1) @ turned.mT
        else:
            states = (turned @ self._waves).movedim(-1, self._dim)
        return self._group.act(element, states)


def _spectra(basis: Basis, dim: int) -> Tensor:
    """The Fourier modes of the basis's mean and then of its modes, with `dim` moved to the end."""
    assert basis.modes is not None
    fields = torch.cat([basis.mean[None], basis.modes / basis.gains]).view(-1, *basis.layout.shape)
    spectra: Tensor = torch.fft.rfft(fields.movedim(dim, -1))
    sizes = spectra.abs().reshape(len(spectra), -1, spectra.shape[-1]).amax(1)
    shares = (sizes / sizes.amax(1, keepdim=True)).nan_to_num().amax(0)
    for count in range(1, len(shares)):
        if shares[count:].max() < min(EMPTY, CLIFF * float(shares[count - 1])):
            return spectra[..., :count]
    return spectra
