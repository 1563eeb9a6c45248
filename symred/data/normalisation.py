"""Between a user's numbers and the normalised states that everything inside symred works on."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.data.trajectories import Trajectories
from symred.fitted import Fitted


class Normalisation(Fitted):
    """state = offset + scale · normalised, entry by entry, with scale = size / √weight.

    So the plain inner product of normalised states is the quadrature of the fields' products, each
    field in units of its own size. The symmetry keeps the offset, and so acts linearly on them.
    Points that are always missing are zero.
    """

    offset: Tensor
    """In the state's shape and in double precision, as the other tensors are."""
    sizes: Tensor
    """The typical deviation of each field, in a shape that broadcasts."""
    weights: Tensor
    """Of each point. Their mean over the points that are present is one."""
    present: Tensor | None = None
    """False at the points that are always missing; None if there are none."""

    @classmethod
    def identity(cls) -> Self:
        """The normalisation that changes nothing."""
        one = torch.ones((), dtype=torch.float64)
        return cls(offset=0 * one, sizes=one, weights=one)

    @cached_property
    def scale(self) -> Tensor:
        """What one normalised unit is at each entry, in the user's units."""
        return self.sizes / self.weights.sqrt()

    def apply(self, states: Tensor) -> Tensor:
        """The normalised states, in double precision."""
        return self.apply_linearly(states.double() - self.offset)

    def apply_linearly(self, differences: Tensor) -> Tensor:
        """The same for time derivatives, and other differences of states."""
        scaled = differences.double() / self.scale
        return scaled if self.present is None else scaled.where(self.present, 0)

    def undo(self, normalised: Tensor, out: Tensor | None = None) -> Tensor:
        """The user's numbers, in the precision of `normalised`."""
        states = torch.mul(normalised, self.scale.to(normalised), out=out)
        states = states.add_(self.offset.to(normalised))
        return states if self.present is None else states.masked_fill_(~self.present, torch.nan)

    def of(self, data: Trajectories, precision: torch.dtype | None = None) -> Trajectories:
        """The same trajectories, normalised and only then rounded; by default as the data is."""
        read, derivatives = data.read, data.derivatives
        rounded = precision or read(torch.zeros(1, dtype=torch.long)).dtype

        def normalised(indices: Tensor) -> Tensor:
            pieces = [self.apply(read(chunk)).to(rounded) for chunk in data.chunks(indices)]
            return torch.cat(pieces) if pieces[1:] else pieces[0]

        return replace(
            data,
            read=normalised,
            derivatives=derivatives and (lambda i: self.apply_linearly(derivatives(i)).to(rounded)),
            weights=None,
            samples=[run.through(self.apply) for run in data.samples],
        )


def balance(states: Tensor, layout: Layout) -> Tensor:
    """Factors on a batch of states that make rates count as values do, in any unit of time."""
    if layout.order == 1:
        return states.new_ones(())
    sizes = states.double().flatten(2).square().mean((0, 2)).sqrt()
    factors = (sizes[0] / sizes).nan_to_num(1, 1).to(states)
    return factors.view(2, *[1] * len(layout.field_shape))
