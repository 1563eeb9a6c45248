"""Encoding, forecasting and decoding, in the user's frame."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.data.basis import Action, Basis
from symred.data.layout import Layout, as_numbers, delayed, require_count
from symred.data.trajectories import chunk_length
from symred.errors import UserError
from symred.interfaces import Chart, Classifier, Dynamics, Reducer
from symred.job import threads_for
from symred.memory import require_memory
from symred.model.code import Code
from symred.model.stepping import Stepper
from symred.model.storage import read_model, write_model
from symred.model.ties import Ties
from symred.parts import Part

VALUES_A_BLOCK = 1 << 24
OPERATIONS_A_LATENT = 100_000


class Model(Part):
    """A fitted model. NumPy in, NumPy out; any method takes one state or a batch of them.

    Latents are computed in double precision and rounded to single after each step. The last bits
    of a matrix product vary with the batch around it, and chaos would grow them; rounding them
    away makes a forecast the same alone and in any batch.
    """

    dt: float
    chart: Chart
    basis: Basis
    action: Action
    reducer: Reducer
    dynamics: Dynamics
    classifier: Classifier | None = None
    """None asks the chart's indicator about the decoded latent."""

    @property
    def dimension(self) -> int:
        """The size of the latent, without phases (and at order 2, without rates)."""
        return self.reducer.dimension

    @property
    def layout(self) -> Layout:
        return self.basis.layout

    def forecast(self, initial: Any, steps: int) -> NDArray[Any]:
        """The states from `initial` on, `dt` apart: (*batch, steps + 1, *state)."""
        code = self.encode(initial)
        self._require_room(code, require_count(steps, "steps") + 1, self.layout.size)
        return self.decode(self.evolve(code, steps))

    def stream(self, initial: Any, steps: int) -> Iterator[NDArray[Any]]:
        """`forecast` in consecutive blocks of time, for one too long to hold in memory."""
        code, left = self.encode(initial), require_count(steps, "steps") + 1
        block = max(1, VALUES_A_BLOCK // (code.element.size * self.layout.size))
        while left > 0:
            path = self.evolve(code, min(block, left))
            yield self.decode(path[..., :-1])
            code, left = path[..., -1], left - block

    def embed(self, series: Any, dt: float | None = None) -> NDArray[Any]:
        """The states of a model with delays, from snapshots `dt` apart along the first axis.

        The last of them is the one to forecast from; `forecast(...)[:, 0]` are then snapshots.
        """
        delays, snapshots, dt = self.layout.axes[0], as_numbers(series), dt or self.dt
        if not delays.lag:
            raise UserError("This model has no delays: its states are the snapshots themselves.")
        lag = round(delays.lag / dt)
        if not math.isclose(lag * dt, delays.lag, rel_tol=1e-3):
            raise UserError(f"The lag {delays.lag:g} is no multiple of dt = {dt:g}: give `dt`.")
        if snapshots.ndim == 0 or len(snapshots) <= (delays.size - 1) * lag:
            raise UserError(f"A state needs {(delays.size - 1) * lag + 1} snapshots in a row.")
        states = delayed(snapshots[:, None] if snapshots.ndim == 1 else snapshots, delays.size, lag)
        self.layout.read(states)
        return states

    def reconstruct(self, states: Any) -> NDArray[Any]:
        return self.decode(self.encode(states))

    def encode(self, states: Any) -> Code:
        given, batch = self.layout.read(states)
        chunks = given.split(chunk_length(self.layout))
        pieces = zip(*(self._double._encode(chunk.double()) for chunk in chunks), strict=True)
        latent, *rest, ties = (torch.cat(piece) for piece in pieces)
        ties = ties if self._ties.any(ties).any() else ties[:, :0]
        return Code.of((latent.float().to(given.dtype), *rest, ties), batch)

    def evolve(self, code: Code, steps: int) -> Code:
        """The codes from `code` on, with time as one more batch axis."""
        steps = require_count(steps, "steps")
        self._require_room(code, steps + 1, self.layout.order * self.dimension + 8)
        start = code.flat()
        paths = [part.unsqueeze(1).repeat_interleave(steps + 1, 1) for part in start]
        (latent, element, phase), filled = start[:3], [path.numpy() for path in paths[:3]]
        with torch.no_grad(), threads_for(OPERATIONS_A_LATENT * len(latent)):
            for step in range(1, steps + 1):
                latent, element, phase = self._stepper.step(latent.double(), element, phase)
                latent = latent.float()
                for path, part in zip(filled, (latent, element, phase), strict=True):
                    path[:, step] = part.numpy()
        return Code.of(tuple(path.flatten(0, 1) for path in paths), (*code.shape, steps + 1))

    def decode(self, code: Code) -> NDArray[Any]:
        parts = self._checked(code).flat()
        self._require_room(code, 1, self.layout.size)
        model = self._double if parts[0].dtype == torch.float64 else self
        states = parts[0].new_empty(code.element.size, *self.layout.shape)
        chunks = (tensor.split(chunk_length(self.layout)) for tensor in (states, *parts))
        for into, *chunk in zip(*chunks, strict=True):
            into.copy_(model._decode(*chunk))
        return self.layout.write(states, code.shape)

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

    def equations(self, phases: bool = False) -> list[Any]:
        """One `sympy.Eq` for each latent and, if asked, for each phase."""
        if not (equations := self.dynamics.equations):
            raise UserError("This model's dynamics has no readable equations.")
        if not equations.trusted:
            logging.getLogger("symred").warning("These equations are dense or fit poorly.")
        return equations.symbolic()[: None if phases else self.dimension]

    def save(self, folder: str | Path) -> None:
        write_model(self, Path(folder))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        return read_model(cls, Path(folder))

    def __repr__(self) -> str:
        return f"Model(dimension={self.dimension}, dt={self.dt}, state={self.layout.user_shape})"

    __str__ = __repr__

    def _encode(self, states: Tensor) -> tuple[Tensor, ...]:
        frames, frame = self.chart.frames, self._ties.frames(states)
        states = frames.act(frames.inverse[frame], states)
        return *self._reduce(states), frame, self._ties.find(states)

    def _reduce(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pattern, element, phase = self.chart.split(states)
        latent = self.reducer.encode_state(self.basis.project(pattern), self.layout.order)
        return latent, element, phase

    def _expand(self, latent: Tensor, element: Tensor, phase: Tensor) -> Tensor:
        coordinates = self.action(element, self.reducer.decode_state(latent, self.layout.order))
        return self.chart.symmetry.shift(self.basis.expand(coordinates), phase)

    def _decode(
        self, latent: Tensor, element: Tensor, phase: Tensor, frame: Tensor, ties: Tensor
    ) -> Tensor:
        states = self._expand(latent, element, phase)
        if ties.numel() and (tied := self._ties.any(ties)).any():
            states[tied] = self._ties.keep(ties[tied], states[tied])
        return self.chart.frames.act(frame, states)

    @cached_property
    def _double(self) -> Self:
        return self.to(torch.float64)

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self._double, rough=Stepper(self.to(torch.float32)))

    @cached_property
    def _ties(self) -> Ties:
        return Ties(self.chart)

    def _checked(self, code: Code) -> Code:
        if not isinstance(code, Code):
            raise UserError(
                f"Expected the result of `encode` or `evolve`, not {type(code).__name__}."
            )
        return code

    def _require_room(self, code: Code, times: int, values: int) -> None:
        count = self._checked(code).element.size * times
        require_memory(count * values * code.latent.itemsize, f"A result of {count:,} states")
