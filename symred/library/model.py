"""Encoding, forecasting and decoding, in the user's own numbers, frame and labels."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from symred.analysis.verdict import Verdict
from symred.data.layout import delayed, require_count
from symred.errors import UserError, warn
from symred.io.states import given_states
from symred.io.storage import read_model, stored_warnings, write_model
from symred.io.timing import whole_steps
from symred.job import torch_defaults
from symred.machine import require_memory
from symred.model import Code, ReducedModel
from symred.model.extent import Extent

VALUES_A_BLOCK = 1 << 24
CHECKS = 4
"""Times along a forecast at which it is checked for divergence."""


class Model(ReducedModel):
    """A fitted model with its verdict. Any method takes one state or a batch of them."""

    verdict: Verdict = Verdict.unknown()
    """Whether the model can be trusted, and how far ahead."""
    extent: Extent | None = None
    """Where the training data lies. Models of format 1 do not know."""

    @property
    def time_unit(self) -> str:
        """The unit of `dt`, such as "s"; "" if the data named none."""
        return self.layout.time_unit

    def forecast(self, initial: Any, steps: int) -> Any:
        """The states from `initial` on, `dt` apart: (*batch, steps + 1, *state)."""
        given = given_states(initial, self.layout)
        code = self.encode(given.array)
        self._require_room(code, require_count(steps, "steps") + 1, self.layout.size)
        return given.label(self.decode(self.evolve(code, steps)), self.dt * np.arange(steps + 1))

    def stream(self, initial: Any, steps: int) -> Iterator[Any]:
        """`forecast` in consecutive blocks of time, for one too long to hold in memory."""
        given, total = given_states(initial, self.layout), require_count(steps, "steps") + 1
        code, lost = self.encode(given.array), False
        block = max(1, VALUES_A_BLOCK // (code.element.size * self.layout.size))
        for first in range(0, total, block):
            count = min(block, total - first)
            with torch_defaults():
                path = self.path_from(code, count)
                lost = lost or self._warn_if_diverged(path[..., :-1], first)
            yield given.label(self.decode(path[..., :-1]), self.dt * (first + np.arange(count)))
            code = path[..., -1]

    def embed(self, series: Any, dt: float | None = None) -> NDArray[Any]:
        """The states of a model with delays, from snapshots along the first axis.

        The snapshots are `dt` apart: by default as those were that the model was given, before any
        stride. The last state is the one to forecast from; `forecast(...)[:, 0]` are snapshots.
        """
        delays, *axes = self.layout.axes
        if not delays.lag:
            raise UserError("This model has no delays: its states are the snapshots themselves.")
        snapshots = given_states(series, self.layout.model_copy(update={"axes": tuple(axes)})).array
        lag = whole_steps(delays.lag, dt or delays.sampled_every or self.dt, "The lag")
        if snapshots.ndim == 0 or len(snapshots) <= (delays.size - 1) * lag:
            raise UserError(f"A state needs {(delays.size - 1) * lag + 1} snapshots in a row.")
        states = delayed(snapshots[:, None] if snapshots.ndim == 1 else snapshots, delays.size, lag)
        self.layout.read(states, self.normalisation.present)
        return states

    def reconstruct(self, states: Any) -> Any:
        """Each state as the model sees it: encoded, and decoded again."""
        given = given_states(states, self.layout)
        return given.label(self.decode(self.encode(given.array)), None)

    @torch_defaults()
    def encode(self, states: Any) -> Code:
        """The latent, element, phase and frame of each state. Warns of states far off the data."""
        given, batch = self.layout.read(
            given_states(states, self.layout).array, self.normalisation.present
        )
        normalised = self.normalisation.apply(given)
        code = self.code_of(normalised)
        if self.extent and (far := self.extent.far_off(self, normalised, code)).any():
            which = f"{int(far.sum())} of {len(far)} starts are" if batch else "The start is"
            warn(
                f"{which} far off the training data, where the model is untested. Check the "
                "units, and the order of the axes and of the variables."
            )
        return replace(Code.of(code.flat(), batch), single=given.dtype == torch.float32)

    @torch_defaults()
    def evolve(self, code: Code, steps: int) -> Code:
        """The codes from `code` on, with time as one more batch axis. Warns if any diverges."""
        steps = require_count(steps, "steps")
        self._require_room(code, steps + 1, 2 * self.layout.order * self.dimension + 8)
        self._warn_if_diverged(path := self.path_from(code, steps), 0)
        return path

    @torch_defaults()
    def decode(self, code: Code) -> NDArray[Any]:
        """The states of a code, in the precision of those that were encoded."""
        self._require_room(code, 1, self.layout.size)
        return self.layout.write(self.states_of(code, self.normalisation.undo), code.shape)

    def equations(self, phases: bool = False) -> list[Any]:
        """One `sympy.Eq` for each latent and, if asked, for each phase."""
        if not (equations := self.dynamics.equations):
            raise UserError("This model's dynamics has no readable equations.")
        if not equations.trusted:
            logging.getLogger("symred").warning("These equations are dense or fit poorly.")
        return equations.symbolic()[: None if phases else self.dimension]

    def save(self, folder: str | Path) -> None:
        """Write the model into a folder that holds no other."""
        write_model(self, Path(folder))

    @classmethod
    @torch_defaults()
    def load(cls, folder: str | Path) -> Self:
        """The model that `save` or a run left in a folder."""
        model = read_model(cls, Path(folder))
        if "verdict" in model.model_fields_set:
            return model
        return model.replace(verdict=Verdict.unknown(stored_warnings(Path(folder))))

    def __repr__(self) -> str:
        return f"Model(dimension={self.dimension}, dt={self.dt}, state={self.layout.user_shape})"

    __str__ = __repr__

    def _warn_if_diverged(self, path: Code, first: int) -> bool:
        last = path.shape[-1] - 1
        steps = np.unique(np.linspace(0, last, CHECKS + 1).round().astype(int)[1:])
        seen = path[..., steps]
        if self.extent:
            lost = self.extent.diverged(self, seen)
        else:
            lost = ~self.coordinates_of(seen).isfinite().all(1)
        if not (lost := lost.view(-1, len(steps))).any():
            return False
        which = (
            f"{int(lost.any(1).sum())} of {len(lost)} forecasts"
            if path.shape[:-1]
            else "The forecast"
        )
        step = first + int(steps[int(lost.any(0).byte().argmax())])
        warn(f"{which} diverged, leaving the range of the training data by step {step}.")
        return True

    def _require_room(self, code: Code, times: int, values: int) -> None:
        if not isinstance(code, Code):
            raise UserError(
                f"Expected the result of `encode` or `evolve`, not {type(code).__name__}."
            )
        count = code.element.size * times
        require_memory(count * values * (4 if code.single else 8), f"A result of {count:,} states")
