"""A state as a model sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Code:
    """States as a model sees them: state = frame · shift(element · pattern(latent), phase).

    Every array has the same batch axes in front, and a code is indexed like those.

    Example:
        >>> path = model.evolve(model.encode(start), 100)  # doctest: +SKIP
        >>> last = model.decode(path[-1])  # doctest: +SKIP
    """

    latent: NDArray[Any]
    """The pattern's few coordinates, of shape (*batch, dimension). At order 2, rates follow."""
    element: NDArray[Any]
    """The number, in `model.chart.group`, of the element that moves the pattern out of the
    fundamental domain."""
    phase: NDArray[Any]
    """The angle of each continuous symmetry, of shape (*batch, shift); 2π is one period."""
    frame: NDArray[Any]
    """The canonicalising element: a symmetry that is taken off the start before any arithmetic, and
    put back on the results. Symmetric copies of a start differ in it alone, so their forecasts
    agree bit for bit."""
    isotropy: NDArray[Any]
    """The symmetries of the start itself, which `decode` keeps; empty if no start has any."""
    controls: NDArray[Any]
    """The parameters and then the inputs, of shape (*batch, control), with the frame taken off."""
    single: bool = False
    """Whether the states were given, and are decoded, in single precision."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch axes; after `evolve`, time is the last of them."""
        return self.element.shape

    def __getitem__(self, index: Any) -> Self:
        """Index the batch axes, as in `path[:, -1]` or `path[..., -1]`."""
        index = index if isinstance(index, tuple) else (index,)
        arrays = self._arrays().items()
        return replace(
            self, **{n: a[(*index, *[slice(None)] * (a.ndim - len(self.shape)))] for n, a in arrays}
        )

    @classmethod
    def of(cls, tensors: tuple[Tensor, ...], shape: tuple[int, ...]) -> Self:
        """From tensors with one flat batch axis."""
        latent, element, phase, frame, isotropy, controls = (
            t.reshape((*shape, *t.shape[1:])).numpy() for t in tensors
        )
        return cls(latent, element, phase, frame, isotropy, controls)

    @classmethod
    def joined(cls, paths: Sequence[Self]) -> Self:
        """Paths one after another, along their last batch axis."""
        first, axis = paths[0], len(paths[0].shape) - 1
        arrays: dict[str, Any] = {
            name: np.concatenate([vars(path)[name] for path in paths], axis)
            for name in first._arrays()
        }
        return replace(first, **arrays)

    def flat(self) -> tuple[Tensor, ...]:
        """Undo `of`."""
        count, axes = self.element.size, len(self.shape)
        return tuple(
            torch.from_numpy(a.reshape(count, *a.shape[axes:]).copy())
            for a in self._arrays().values()
        )

    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "single"}
