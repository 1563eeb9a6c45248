"""The forecast loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor

from symred.data.samples import Samples
from symred.data.trajectories import chunk_length
from symred.errors import UserError
from symred.job import threads_for
from symred.model.code import Code
from symred.model.parts import DOUBLE_BITS, ModelParts
from symred.model.stepping import Stepper
from symred.symmetry.isotropy import Isotropy

OPERATIONS_A_LATENT = 100_000
"""About what one step of a network costs. It decides only the number of threads."""


class ReducedModel(ModelParts):
    """A model as the analyses see it: its methods take and give batches of normalised states.

    Latents are computed in double precision and rounded to `bits` after each step. The last bits
    of a matrix product vary with the batch around it, and chaos would grow them; rounding them
    away makes a forecast the same alone and in any batch.
    """

    def in_precision(self, precision: torch.dtype) -> Self:
        """The model whose components take states of this type."""
        return self._double if precision == torch.float64 else self

    def code_of(self, states: Tensor) -> Code:
        """The codes of a flat batch. They decode to states of the same precision."""
        chunks = states.split(chunk_length(self.layout))
        pieces = zip(*(self._double._encode(chunk.double()) for chunk in chunks), strict=True)
        latent, *rest, isotropy = (torch.cat(piece) for piece in pieces)
        isotropy = isotropy if self._isotropy.is_nontrivial(isotropy).any() else isotropy[:, :0]
        code = Code.of((self._rounded(latent), *rest, isotropy), (len(states),))
        return replace(code, single=states.dtype == torch.float32)

    def path_from(self, code: Code, steps: int) -> Code:
        """The codes from `code` on, with time as one more batch axis."""
        start = code.flat()
        paths = [part.unsqueeze(1).repeat_interleave(steps + 1, 1) for part in start]
        (latent, element, phase), filled = start[:3], [path.numpy() for path in paths[:3]]
        latent = latent.double()
        with torch.no_grad(), threads_for(OPERATIONS_A_LATENT * len(latent)):
            for step in range(1, steps + 1):
                latent, element, phase = self._stepper.step(latent, element, phase)
                latent = self._rounded(latent)
                for path, part in zip(filled, (latent, element, phase), strict=True):
                    path[:, step] = part.numpy()
        whole = Code.of(tuple(path.flatten(0, 1) for path in paths), (*code.shape, steps + 1))
        return replace(whole, single=code.single)

    def part_way(self, code: Code, fraction: float) -> Code:
        """The codes a `fraction` of one step on, for a dynamics that is continuous in time."""
        latent, element, phase, *rest = code.flat()
        with torch.no_grad():
            latent, element, phase = self._stepper.step(latent.double(), element, phase, fraction)
        later = Code.of((self._rounded(latent), element, phase, *rest), code.shape)
        return replace(later, single=code.single)

    def step_states(self, states: Tensor) -> Tensor:
        """States in double precision, one step on. Nothing is rounded, so gradients pass."""
        model, group = self._double, self.chart.equivariance_group
        frame = self._isotropy.canonicalising(states.detach())
        parts = model._reduce(group.act(group.inverse[frame], states))
        return group.act(frame, model._expand(*self._stepper.step(*parts)))

    def step_jacobians(self, code: Code) -> Tensor:
        """∂z(t + dt)/∂z(t) for a flat batch of codes, of shape (batch, size, size)."""
        latent, element, phase, *_ = code.flat()

        def summed(rows: Tensor) -> Tensor:
            return self._stepper.step(rows, element, phase)[0].sum(0)

        jacobians: Tensor = torch.autograd.functional.jacobian(summed, latent.double())
        return jacobians.transpose(0, 1)

    def states_of(
        self, code: Code, finish: Callable[[Tensor, Tensor], object] | None = None
    ) -> Tensor:
        """The states of a code, as one flat batch. `finish(states, out)` writes each chunk."""
        latent, *rest = code.flat()
        precision = torch.float32 if code.single else torch.float64
        model, size = self.in_precision(precision), chunk_length(self.layout)
        states = torch.empty(len(latent), *self.layout.shape, dtype=precision)
        chunks = (tensor.split(size) for tensor in (states, latent.to(precision), *rest))
        for into, *chunk in zip(*chunks, strict=True):
            decoded = model._decode(*chunk)
            finish(decoded, into) if finish else into.copy_(decoded)
        return states

    def estimate_states(self, samples: Samples) -> Tensor:
        """The states that best explain one trajectory of measured ones, in double precision."""
        model, order = self._double, self.layout.order
        if not model.chart.is_trivial:
            raise UserError("`estimate` needs a model whose chart keeps the whole state.")
        measured = samples.through(
            lambda x: model.reducer.encode_state(model.basis.project(x), order)
        )
        return model.basis.expand(
            model.reducer.decode_state(model.dynamics.estimate(measured), order)
        )

    def coordinates_of(self, code: Code) -> Tensor:
        """The basis coordinates of a code's patterns, as one flat batch in double precision."""
        return self._double.reducer.decode_state(code.flat()[0].double(), self.layout.order)

    def march(self, states: Tensor) -> Iterator[Callable[[Tensor], Tensor]]:
        """A forecast without rounding, which finite differences can probe; see `numerics.flow`."""
        model = self._double
        parts = model._reduce(states)

        def build(parts: tuple[Tensor, ...], rows: Tensor) -> Tensor:
            return model._expand(*(part[rows] for part in parts))

        while True:
            yield partial(build, parts)
            parts = self._stepper.step(*parts)

    def classify(self, latents: Tensor) -> Tensor:
        """The element whose domain holds each latent: 0 unless it has left the fundamental one."""
        return self._stepper.classify(latents.double())

    def _rounded(self, latent: Tensor) -> Tensor:
        """Veltkamp's splitting, which rounds to fewer bits within the range of double precision."""
        stretched = latent * self._splitter
        return stretched - (stretched - latent)

    def _encode(self, states: Tensor) -> tuple[Tensor, ...]:
        group, frame = self.chart.equivariance_group, self._isotropy.canonicalising(states)
        states = group.act(group.inverse[frame], states)
        return *self._reduce(states), frame, self._isotropy.find(states)

    def _reduce(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pattern, element, phase = self.chart.split(states)
        latent = self.reducer.encode_state(self.basis.project(pattern), self.layout.order)
        return latent, element, phase

    def _expand(self, latent: Tensor, element: Tensor, phase: Tensor) -> Tensor:
        # The element acts on a few coordinates more cheaply than `join` does on the whole pattern.
        coordinates = self.action(element, self.reducer.decode_state(latent, self.layout.order))
        return self.chart.join(self.basis.expand(coordinates), torch.zeros_like(element), phase)

    def _decode(
        self, latent: Tensor, element: Tensor, phase: Tensor, frame: Tensor, isotropy: Tensor
    ) -> Tensor:
        states = self._expand(latent, element, phase)
        if isotropy.numel() and (symmetric := self._isotropy.is_nontrivial(isotropy)).any():
            states[symmetric] = self._isotropy.average(isotropy[symmetric], states[symmetric])
        return self.chart.equivariance_group.act(frame, states)

    @cached_property
    def _splitter(self) -> Tensor:
        return 2 ** (DOUBLE_BITS - self.bits.double()) + 1

    @cached_property
    def _double(self) -> Self:
        return self.to(torch.float64)

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self._double, rough=Stepper(self))

    @cached_property
    def _isotropy(self) -> Isotropy:
        return Isotropy(self.chart)
