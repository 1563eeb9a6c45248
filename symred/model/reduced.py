"""The forecast loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.data.controls import first_part, moved, steady
from symred.data.samples import Samples
from symred.data.trajectories import chunk_length
from symred.errors import UserError
from symred.job import threads_for
from symred.model.code import Code
from symred.model.parts import DOUBLE_BITS, ModelParts
from symred.model.stepping import Stepper
from symred.model.synthesis import Synthesis, synthesis_of
from symred.symmetry.isotropy import Isotropy

OPERATIONS_A_LATENT = 100_000
"""About what one step of a network costs. It decides only the number of threads."""
FEWEST_DECODED, MOST_DECODED = 64, 2048
"""Decoding holds several arrays at once, so a quarter of the usual chunk stays in the cache. But
products of fewer rows wait for their matrix, and with more the hidden layers fill the cache."""


class ReducedModel(ModelParts):
    """A model as the analyses see it: its methods take and give batches of normalised states.

    Latents are computed in double precision and rounded to `bits` after each step. The last bits
    of a matrix product vary with the batch around it, and chaos would grow them; rounding them
    away makes a forecast the same alone and in any batch.
    """

    def in_precision(self, precision: torch.dtype) -> Self:
        """The model whose components take states of this type."""
        return self._double if precision == torch.float64 else self

    def code_of(self, states: Tensor, controls: Tensor | None = None) -> Code:
        """The codes of a flat batch. They decode to states of the same precision.

        A model with parameters or inputs needs their values: (control,) or (batch, control).
        """
        size = chunk_length(self.layout)
        chunks = zip(states.split(size), self._rows(controls, states).split(size), strict=True)
        pieces = zip(*(self._double._encode(x.double(), c) for x, c in chunks), strict=True)
        latent, *rest, isotropy, controls = (torch.cat(piece) for piece in pieces)
        isotropy = isotropy if self._isotropy.is_nontrivial(isotropy).any() else isotropy[:, :0]
        code = Code.of((self._rounded(latent), *rest, isotropy, controls), (len(states),))
        return replace(code, single=states.dtype == torch.float32)

    def path_from(self, code: Code, steps: int, courses: Tensor | None = None) -> Code:
        """The codes from `code` on, with time as one more batch axis.

        The controls follow the `courses` (batch, steps, node, control), or else stay as they are.
        """
        start, ahead = self._setting_out(code, steps, courses)
        paths = [part.unsqueeze(1).repeat_interleave(steps + 1, 1) for part in start]
        (latent, element, phase), filled = start[:3], [path.numpy() for path in paths[:3]]
        latent = latent.double()
        with torch.no_grad(), threads_for(OPERATIONS_A_LATENT * len(latent)):
            for step in range(1, steps + 1):
                course = None if ahead is None else ahead[:, step - 1]
                latent, element, phase = self._stepper.step(latent, element, phase, course)
                latent = self._rounded(latent)
                for path, part in zip(filled, (latent, element, phase), strict=True):
                    path[:, step] = part.numpy()
        if ahead is not None:
            paths[-1][:, 1:] = ahead[:, :, -1]
            paths[-1][:, :-1] = ahead[:, :, 0]
        whole = Code.of(tuple(path.flatten(0, 1) for path in paths), (*code.shape, steps + 1))
        return replace(whole, single=code.single)

    def part_way(self, code: Code, fraction: float, course: Tensor | None = None) -> Code:
        """The codes a `fraction` of one step on, for a dynamics that is continuous in time.

        `course` (batch, node, control) is that of the whole step.
        """
        courses = None if course is None else first_part(course, fraction)[:, None]
        (latent, element, phase, *rest), ahead = self._setting_out(code, 1, courses)
        course = None if ahead is None else ahead[:, 0]
        with torch.no_grad():
            latent, *later = self._stepper.step(latent.double(), element, phase, course, fraction)
        return replace(
            Code.of((self._rounded(latent), *later, *rest), code.shape), single=code.single
        )

    def step_states(self, states: Tensor, course: Tensor | None = None) -> Tensor:
        """States in double precision, one step on. Nothing is rounded, so gradients pass."""
        model, group = self._double, self.chart.equivariance_group
        frame = self._isotropy.canonicalising(states.detach())
        if course is not None:
            fixing = self._isotropy.find(group.act(group.inverse[frame], states.detach()))
            ties = self._isotropy.under(fixing, self._unframed(frame, course.detach()))[0]
            course = self._unframed(frame := group.table[frame, ties], course)
        controls = self._rows(None if course is None else course[:, 0], states)
        parts = model._reduce(group.act(group.inverse[frame], states), controls)
        return group.act(frame, model._expand(*self._stepper.step(*parts, course), controls))

    def step_jacobians(self, code: Code, course: Tensor | None = None) -> Tensor:
        """∂z(t + dt)/∂z(t) for a flat batch of codes, of shape (batch, size, size)."""
        start, ahead = self._setting_out(code, 1, None if course is None else course[:, None])
        (latent, element, phase), course = start[:3], None if ahead is None else ahead[:, 0]

        def summed(rows: Tensor) -> Tensor:
            return self._stepper.step(rows, element, phase, course)[0].sum(0)

        jacobians: Tensor = torch.autograd.functional.jacobian(summed, latent.double())
        return jacobians.transpose(0, 1)

    def states_of(
        self, code: Code, finish: Callable[[Tensor, Tensor], object] | None = None
    ) -> Tensor:
        """The states of a code, as one flat batch. `finish(states, out)` writes each chunk."""
        latent, *rest = code.flat()
        precision = torch.float32 if code.single else torch.float64
        model, size = self.in_precision(precision), chunk_length(self.layout)
        size = int(np.clip(size // 4, min(size, FEWEST_DECODED), MOST_DECODED))
        # NumPy asks the system for large pages, which are first written several times faster.
        shape = (len(latent), *self.layout.shape)
        states = torch.from_numpy(np.empty(shape, np.float32 if code.single else np.float64))
        chunks = (tensor.split(size) for tensor in (states, latent.to(precision), *rest))
        for into, *chunk in zip(*chunks, strict=True):
            decoded = model._decode(*chunk)
            finish(decoded, into) if finish else into.copy_(decoded)
        return states

    def estimate_states(self, samples: Samples) -> Tensor:
        """The states that best explain one trajectory of measured ones, in double precision."""
        model, order = self._double, self.layout.order
        if self.layout.past and not model.dynamics.takes_samples:
            return samples.values  # Past samples are a state as they stand.
        if not model.chart.is_trivial:
            raise UserError("`estimate` needs a model whose chart keeps the whole state.")
        coordinates = model.basis.project(samples.values)
        latents = model.reducer.encode_state(coordinates, order, samples.controls)
        latents = model.dynamics.estimate(replace(samples, values=latents))
        return model.basis.expand(model.reducer.decode_state(latents, order, samples.controls))

    def coordinates_of(self, code: Code) -> Tensor:
        """The basis coordinates of a code's patterns, as one flat batch in double precision."""
        latent, element, *_, controls = code.flat()
        return self._double._coordinates(latent.double(), element, controls)

    def march(
        self, states: Tensor, controls: Tensor | None = None
    ) -> Iterator[Callable[[Tensor], Tensor]]:
        """A forecast without rounding, which finite differences can probe; see `numerics.flow`.

        Any `controls`, of shape (control,) or (batch, control), stay as they are.
        """
        model, controls = self._double, self._rows(controls, states)
        parts, course = model._reduce(states, controls), steady(controls)

        def build(parts: tuple[Tensor, ...], rows: Tensor) -> Tensor:
            return model._expand(*(part[rows] for part in parts))

        while True:
            yield partial(build, (*parts, controls))
            parts = self._stepper.step(*parts, course if self.control_space else None)

    def classify(self, latents: Tensor, controls: Tensor | None = None) -> Tensor:
        """The element whose domain holds each latent: 0 unless it has left the fundamental one."""
        return self._stepper.classify(latents.double(), controls)

    def _rows(self, controls: Tensor | None, states: Tensor) -> Tensor:
        """One row of controls for each state."""
        return (self.control_space.values({}) if controls is None else controls).expand(
            len(states), -1
        )

    def _unframed(self, frame: Tensor, controls: Tensor) -> Tensor:
        return moved(
            self.chart.frame_action, self.chart.equivariance_group.inverse[frame], controls
        )

    def _setting_out(
        self, code: Code, steps: int, courses: Tensor | None
    ) -> tuple[tuple[Tensor, ...], Tensor | None]:
        """A code's flat parts, and any courses in its frame. Inputs may break its symmetry."""
        *parts, frame, isotropy, controls = start = code.flat()
        if not self.control_space:
            return start, None
        if courses is None:
            ahead = steady(controls)[:, None].expand(-1, steps, -1, -1)
        else:
            ahead = self._unframed(frame, courses) if steps else courses
        if steps and self.control_space.inputs and isotropy.numel():
            ties, isotropy = self._isotropy.under(isotropy, ahead.flatten(1, 2))
            frame = self.chart.equivariance_group.table[frame, ties]
            ahead = self._unframed(ties, ahead)
        return (*parts, frame, isotropy, controls), ahead

    def _rounded(self, latent: Tensor) -> Tensor:
        """Veltkamp's splitting, which rounds to fewer bits within the range of double precision."""
        stretched = latent * self._splitter
        return stretched - (stretched - latent)

    def _encode(self, states: Tensor, controls: Tensor) -> tuple[Tensor, ...]:
        group, frame = self.chart.equivariance_group, self._isotropy.canonicalising(states)
        states, controls = group.act(group.inverse[frame], states), self._unframed(frame, controls)
        isotropy = self._isotropy.find(states)
        if count := len(self.layout.parameters):
            constants = controls * (torch.arange(controls.shape[1]) < count)
            ties, isotropy = self._isotropy.under(isotropy, constants[:, None])
            frame, controls = group.table[frame, ties], self._unframed(ties, controls)
        return *self._reduce(states, controls), frame, isotropy, controls

    def _reduce(self, states: Tensor, controls: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pattern, element, phase = self.chart.split(states)
        own = self._in_chart(element, controls)
        latent = self.reducer.encode_state(self.basis.project(pattern), self.layout.order, own)
        return latent, element, phase

    def _in_chart(self, element: Tensor, controls: Tensor) -> Tensor:
        return moved(self.chart.control_action, self.chart.group.inverse[element], controls)

    def _coordinates(self, latent: Tensor, element: Tensor, controls: Tensor) -> Tensor:
        own = self._in_chart(element, controls)
        return self.reducer.decode_state(latent, self.layout.order, own)

    def _expand(self, latent: Tensor, element: Tensor, phase: Tensor, controls: Tensor) -> Tensor:
        return self._synthesis(latent, element, phase, self._in_chart(element, controls))

    def _decode(self, *parts: Tensor) -> Tensor:
        latent, element, phase, frame, isotropy, controls = parts
        states = self._expand(latent, element, phase, controls)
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
    def _synthesis(self) -> Synthesis:
        return synthesis_of(self)

    @cached_property
    def _isotropy(self) -> Isotropy:
        return Isotropy(self.chart)
