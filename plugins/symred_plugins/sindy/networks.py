"""What the two SINDy autoencoders share."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.numerics.network import Network
from symred_plugins.reducers.irmae_wd import IrmaeWd
from symred_plugins.sindy.weak_form import WeakForm


class NetworkPair(symred.Reducer):
    """A reducer that is an encoder network and a decoder network."""

    uses_derivatives: ClassVar[bool] = True

    encoder: Network
    decoder: Network

    def encode(self, coordinates: Tensor) -> Tensor:
        return self.encoder(coordinates)

    def decode(self, latents: Tensor) -> Tensor:
        return self.decoder(latents)


def jets_of(data: ChartedData, most: int) -> tuple[Tensor, Tensor]:
    """x, ẋ and, at order 2, ẍ of at most `most` snapshots: (derivative, snapshot, coordinate).

    Their parameters and inputs (snapshot, control) are returned too.
    """
    order, windows = data.basis.layout.order, WeakForm.of(data, most, width=0)
    highest = windows.derivatives.chunk(order, 1)[-1]
    jets = torch.stack([*windows.mean(windows.values).chunk(order, 1), highest])
    return jets, windows.mean(windows.controls)


def estimate_dimension(data: ChartedData, job: symred.Job) -> symred.Evidence:
    """The estimate of the reducer `irmae-wd`."""
    evidence = IrmaeWd.fit(IrmaeWd.Settings.parse({"polishing": {"steps": 0}}), data, job).evidence
    assert evidence
    return evidence


def refuse_keys(given: Any, keys: Sequence[str], advice: str) -> Any:
    """Pass a table of settings on, unless it holds one of the other autoencoder's keys."""
    if isinstance(given, Mapping) and (foreign := [key for key in keys if key in given]):
        raise symred.UserError(f"'{foreign[0]}' is not a setting of this reducer. {advice}")
    return given
