"""A state as a model sees it."""

from dataclasses import dataclass, fields
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Code:
    """state = frame · shift(element · pattern(latent), phase), with any batch axes in front.

    `frame` is a symmetry taken off the raw state before any arithmetic, and put back after it.
    Symmetric copies of a start differ in it alone, so their forecasts agree bit for bit.
    """

    latent: NDArray[Any]
    element: NDArray[Any]
    phase: NDArray[Any]
    frame: NDArray[Any]
    ties: NDArray[Any]
    """The symmetries of the start itself, which `decode` keeps; empty if no start has any."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch axes; after `evolve`, time is the last of them."""
        return self.element.shape

    def __getitem__(self, index: Any) -> Self:
        """Index the batch axes, as in `path[:, -1]` or `path[..., -1]`."""
        index = index if isinstance(index, tuple) else (index,)
        arrays = self._arrays()
        return type(self)(
            *(a[(*index, *[slice(None)] * (a.ndim - len(self.shape)))] for a in arrays)
        )

    @classmethod
    def of(cls, tensors: tuple[Tensor, ...], shape: tuple[int, ...]) -> Self:
        """From tensors with one flat batch axis."""
        return cls(*(tensor.reshape((*shape, *tensor.shape[1:])).numpy() for tensor in tensors))

    def flat(self) -> tuple[Tensor, ...]:
        count, axes = self.element.size, len(self.shape)
        return tuple(
            torch.from_numpy(a.reshape(count, *a.shape[axes:]).copy()) for a in self._arrays()
        )

    def _arrays(self) -> list[NDArray[Any]]:
        return [getattr(self, field.name) for field in fields(self)]
