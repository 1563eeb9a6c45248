"""Encoding, forecasting and decoding, in the user's own numbers, frame and labels."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from symred.analysis.readable import Readable, aligned, as_python
from symred.analysis.verdict import Verdict
from symred.data.controls import NODES, moved
from symred.data.layout import delayed, require_count
from symred.errors import UserError, warn
from symred.interfaces import Presentation
from symred.io.clock import times_since_start
from symred.io.controls import parameters_of
from symred.io.description import by_name
from symred.io.further_data import in_the_form_of, recording_for
from symred.io.states import given_states
from symred.io.storage import read_model, stored_warnings, write_model
from symred.io.timing import whole_steps
from symred.job import torch_defaults
from symred.library.cautions import warn_if_lost
from symred.library.driving import Drive, parameter_rows
from symred.library.scores import Scores, score_model
from symred.library.summary import FitSummary
from symred.library.torch_step import TorchStep
from symred.machine import require_memory
from symred.model import Code, ReducedModel
from symred.model.any_times import states_at, steps_needed
from symred.model.extent import Extent
from symred.numerics.equations import Equations

Named = Mapping[str, Any] | None

VALUES_A_BLOCK = 1 << 24
"""The size of what `stream` gives at once: about a hundred megabytes."""


class Model(ReducedModel):
    """A fitted model with its verdict. `symred.fit`, `symred.run` and `symred.load` give one.

    Every method takes one state or a batch of them, in the units and the order of axes of the
    training data. NumPy arrays give NumPy arrays, and xarray or pandas objects give their own kind.

    Example:
        >>> import symred
        >>> angles = 0.1 * np.arange(200)
        >>> circle = np.stack([np.cos(angles), np.sin(angles)], 1)
        >>> model = symred.fit(circle, dt=0.1, dynamics="linear")
        >>> model.forecast([1.0, 0.0], steps=50).shape
        (51, 2)
        >>> model.forecast([1.0, 0.0], times=[np.pi / 3]).round(3).tolist()
        [[0.5, 0.866]]
    """

    verdict: Verdict = Verdict.unknown()
    """Whether the model can be trusted, and how far ahead."""
    extent: Extent | None = None
    """Where the training data lies. Models of format 1 do not know."""
    summary: FitSummary = FitSummary()
    """What was fitted, and to how much data."""

    @property
    def time_unit(self) -> str:
        """The unit of `dt`, such as "s"; "" if the data named none."""
        return self.layout.time_unit

    @property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """The trained range of each parameter, by name."""
        return dict(self.control_space.parameters)

    @property
    def inputs(self) -> dict[str, tuple[float, float]]:
        """The trained range of each input, by name."""
        return dict(self.control_space.inputs)

    def forecast(
        self,
        initial: Any,
        steps: int | None = None,
        *,
        times: Any = None,
        parameters: Named = None,
        inputs: Named = None,
    ) -> Any:
        """The states that follow `initial`. Give either `steps` or `times`.

        A start far off the training data, a parameter or an input outside its trained range, or a
        forecast that diverges issues a `ModelWarning`.

        Args:
            initial: One state, or a batch of shape (*batch, *state).
            steps: How many steps of `dt` to make.
            times: Times since the start, in any order and not negative. Between two steps, a
                differential equation is integrated and a map is interpolated.
            parameters: By name, one value for all the starts or one for each. By default, those
                that labelled starts carry.
            inputs: By name, a value for each state that is returned: (steps + 1,) for all the
                starts, or (*batch, steps + 1). With `times`, those must then include 0.

        Returns:
            The states (*batch, steps + 1, *state), the start included, or one for each time.
        """
        if (steps is None) == (times is None):
            raise UserError("Give `forecast` either `steps` or `times`.")
        given = given_states(initial, self.layout)
        code = self.encode(initial, parameters=parameters)
        if steps is None:
            times = times_since_start(times, self.time_unit)
            return given.label(self._at_times(code, times, inputs), times)
        self._require_room(code, require_count(steps, "steps") + 1, self.layout.size)
        path = self.evolve(code, steps, inputs=inputs)
        return given.label(self.decode(path), self.dt * np.arange(steps + 1))

    def score(
        self,
        data: Any,
        *,
        times: Any = None,
        parameters: Any = None,
        inputs: Any = None,
        derivatives: Any = None,
        observables: Any = None,
    ) -> Scores:
        """Compare forecasts with trajectories, best with some that the fit has not seen.

        Args:
            data: One trajectory or several, in any form that `symred.fit` takes. Plain arrays are
                laid out, and spaced in time, as the training data was.
            times: The snapshots' times, if they are spaced otherwise. The model's `dt` must be a
                multiple of their step.
            parameters: As in `symred.fit`. By default, they are looked for in labelled data.
            inputs: Likewise.
            derivatives: Their exact time derivatives, for the errors of equations.
            observables: Formulas or functions by name, as in `symred.fit`; or a system, such as
                `symred.system("kolmogorov")`, to use its own.

        Returns:
            A mapping with the keys of `metrics.json`, which can also plot and report itself.
        """
        reading = self._reading(parameters, inputs)
        if isinstance(observables, Mapping):
            reading["observables"] = observables
        elif not isinstance(observables, Presentation | None):
            raise UserError("`observables` takes formulas or functions by name, or a system.")
        with torch_defaults():
            recording = recording_for(self.layout, data, reading, derivatives, times)
            trajectories = recording.whole(self.dt, self.normalisation.present)
        shown = observables if isinstance(observables, Presentation) else recording
        confirmed = self.verdict.symmetry == "confirmed"
        return score_model(self, trajectories, self.summary, shown, confirmed, recording.notes())

    @torch_defaults()
    def estimate(
        self, series: Any, times: Any = None, *, parameters: Any = None, inputs: Any = None
    ) -> Any:
        """The states that best explain a noisy or gappy series, under the model's equations.

        Args:
            series: One trajectory or a list of them, with NaN for each value that is missing.
            times: The times of a plain array's samples; by default they are spaced as the training
                data was.
            parameters: As in `symred.fit`. By default, they are looked for in labelled data.
            inputs: Likewise, with one value for each sample.

        Returns:
            One state for each sample, in the form of `series`. If the model's states hold rates and
            the series does not, they are an array of shape (time, 2, ...).
        """
        recording = recording_for(
            self.layout, series, self._reading(parameters, inputs), None, times
        )
        normalised = (samples.through(self.normalisation.apply) for samples in recording.samples())
        estimates = (self.normalisation.undo(self.estimate_states(run)) for run in normalised)
        arrays = [self.layout.write(states, (len(states),)) for states in estimates]
        return in_the_form_of(series, arrays, recording)

    @torch_defaults()
    def jacobian(
        self, states: Any, *, parameters: Named = None, inputs: Named = None
    ) -> NDArray[Any]:
        """The Jacobian ∂z(t + dt)/∂z(t) of one step in the latent z, at each state.

        The latent is `encode(state).latent`, and the step is that of `evolve`, with any change of
        chart. At an equilibrium the eigenvalues are exp(λ dt), where λ are the growth rates. Each
        parameter and input has one value for all the states or one for each, held over the step.

        Returns:
            An array (*batch, size, size). Row i holds the derivatives of the later latent i.
        """
        code = self.encode(states, parameters=parameters)
        held = inputs and {name: np.asarray(value)[..., None] for name, value in inputs.items()}
        courses = self._drive(code, held, np.zeros(1)).courses(1)
        try:
            jacobians = self.step_jacobians(code, None if courses is None else courses[:, 0])
        except RuntimeError as error:
            raise UserError(f"PyTorch cannot differentiate this model's step: {error}") from error
        return jacobians.reshape(*code.shape, *jacobians.shape[1:]).numpy()

    def to_torch(self) -> torch.nn.Module:
        """One step as a differentiable module, from states (*batch, *state) to those `dt` later.

        Its `forward` takes any `parameters` and `inputs` by name, and gradients reach those too.
        """
        return TorchStep(self)

    def stream(
        self, initial: Any, steps: int, *, parameters: Named = None, inputs: Named = None
    ) -> Iterator[Any]:
        """`forecast` in consecutive blocks of time, for one too long to hold in memory."""
        given, total = given_states(initial, self.layout), require_count(steps, "steps") + 1
        code, lost = self.encode(initial, parameters=parameters), False
        drive = self._drive(code, inputs, np.arange(total if self.inputs else 1))
        block = max(1, VALUES_A_BLOCK // (code.element.size * self.layout.size))
        for first in range(0, total, block):
            count = min(block, total - first)
            with torch_defaults():
                path = self.path_from(code, count, drive.courses(count, first))
                lost = lost or warn_if_lost(self, self.extent, path[..., :-1], first)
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

    def reconstruct(self, states: Any, *, parameters: Named = None) -> Any:
        """Each state as the model sees it: encoded, and decoded again."""
        given = given_states(states, self.layout)
        return given.label(self.decode(self.encode(states, parameters=parameters)), None)

    @torch_defaults()
    def encode(self, states: Any, *, parameters: Named = None) -> Code:
        """Split each state into its latent, element, phase and frame. Warns if it is far off.

        `decode(evolve(encode(x), steps))` is `forecast(x, steps)` in its three parts. The code
        keeps the `parameters`, since they may bend the manifold.
        """
        labelled = given_states(states, self.layout)
        given, batch = self.layout.read(labelled.array, self.normalisation.present)
        unnamed = self.parameters.keys() - by_name(parameters).keys()
        parameters = parameters_of(states, unnamed, labelled.batch_names) | by_name(parameters)
        normalised = self.normalisation.apply(given)
        code = self.code_of(normalised, parameter_rows(self.control_space, batch, parameters))
        if self.extent and (far := self.extent.far_off(self, normalised, code)).any():
            which = f"{int(far.sum())} of {len(far)} starts are" if batch else "The start is"
            warn(
                f"{which} far off the training data, where the model is untested. Check the "
                "units, and the order of the axes and of the variables."
            )
        return replace(Code.of(code.flat(), batch), single=given.dtype == torch.float32)

    @torch_defaults()
    def evolve(self, code: Code, steps: int, *, inputs: Named = None) -> Code:
        """The codes from `code` on, with time as one more batch axis. Warns if any diverges."""
        steps = require_count(steps, "steps")
        self._require_room(code, steps + 1, self._values_a_code)
        return self._evolved(code, steps, self._drive(code, inputs, np.arange(steps + 1)))

    @torch_defaults()
    def decode(self, code: Code) -> NDArray[Any]:
        """The states of a code, in the precision of those that were encoded."""
        self._require_room(code, 1, self.layout.size)
        return self.layout.write(self.states_of(code, self.normalisation.undo), code.shape)

    def equations(self, phases: bool = False) -> list[Any]:
        """One `sympy.Eq` for each latent or field and, if asked, for each phase."""
        if fields := self.dynamics.field_equations:
            return fields.symbolic()
        return self._equations().symbolic()[: None if phases else self.dimension]

    def to_latex(self) -> str:
        """The equations as a LaTeX `aligned` block, in the variables' own names."""
        if fields := self.dynamics.field_equations:
            return aligned(fields.latex())
        return aligned(Readable.of(self._equations()).latex())

    def to_system(
        self, points: Mapping[str, int] | None = None, periodic: Mapping[str, float] | None = None
    ) -> Any:
        """The found equations of fields as a system, with `simulate(initial, steps, dt)`.

        Args:
            points: Another number of points along some axes, such as `{"x": 512}`.
            periodic: Another length along some axes, such as `{"x": 200.0}`.
        """
        with torch_defaults():
            return self.dynamics.to_system(self.layout.resized(points or {}, periodic or {}))

    def to_python(self) -> str:
        """The source of a plain function `rates(t, state)`, as `scipy.integrate.solve_ivp` takes.

        For a map it is `step(state)`. It imports only NumPy, and `NAMES` lists the variables.
        """
        if self.dynamics.field_equations:
            raise UserError(
                "Equations of fields are no function of a few variables: use `to_system`."
            )
        return as_python(self._equations())

    def save(self, folder: str | Path) -> None:
        """Write the model into a folder that holds no other, as JSON and safetensors.

        `symred.load` reads it back. A class of your own must then be defined or imported first.
        """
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

    @torch_defaults()
    def _at_times(self, code: Code, times: NDArray[Any], inputs: Named) -> NDArray[Any]:
        self._require_room(code, len(times), 2 * self.layout.size)
        if self.inputs and times.min() > 0:
            raise UserError("The inputs are needed from the start on, so `times` must include 0.")
        drive, steps = self._drive(code, inputs, times / self.dt), steps_needed(self, times)
        self._require_room(code, steps + 1, self._values_a_code)
        flat = replace(Code.of(code.flat(), (code.element.size,)), single=code.single)
        states = states_at(self, self._evolved(flat, steps, drive), times, drive.courses(steps + 1))
        return self.layout.write(self.normalisation.undo(states), (*code.shape, len(times)))

    def _evolved(self, code: Code, steps: int, drive: Drive) -> Code:
        path = self.path_from(code, steps, drive.courses(steps))
        warn_if_lost(self, self.extent, path, 0)
        return path

    @torch_defaults()
    def _drive(self, code: Code, inputs: Named, times: NDArray[Any]) -> Drive:
        """The code's own parameters, with the inputs at these times in steps."""
        *_, frame, _, controls = code.flat()
        given = moved(self.chart.frame_action, frame, controls)
        return Drive.of(self.control_space, given, code.shape, inputs, times)

    def _reading(self, parameters: Any, inputs: Any) -> dict[str, Any]:
        """How to read further data."""
        given = {
            "parameters": parameters,
            "inputs": inputs,
            "constant": self.control_space.constant,
        }
        return {"dt": self.dt} | self.summary.reading | given

    @property
    def _values_a_code(self) -> int:
        """With room for a copy, and for the course of any controls."""
        return 2 * self.layout.order * self.dimension + 8 + 4 * NODES * len(self.layout.controls)

    def _equations(self) -> Equations:
        if not (equations := self.dynamics.equations):
            raise UserError("This model's dynamics has no readable equations.")
        if not equations.trusted:
            logging.getLogger("symred").warning("These equations are dense or fit poorly.")
        return equations

    def _require_room(self, code: Code, times: int, values: int) -> None:
        if not isinstance(code, Code):
            raise UserError(
                f"Expected the result of `encode` or `evolve`, not {type(code).__name__}."
            )
        count = code.element.size * times
        require_memory(count * values * (4 if code.single else 8), f"A result of {count:,} states")


def with_warning(model: Model) -> Model:
    """The model, after a `ModelWarning` if it is poor."""
    if model.verdict.warnings:
        warn(model.verdict.headline)
    return model
