"""The state behind one output that inputs drive, chosen by free runs on data that is held back.

The candidates are a differential equation of first order, one of second order, and maps of more and
more past samples. A quick fit stands in for each: a linear filter of that form, which is also fed
the cubic terms of the measured output.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.data.layout import FIELD_AXIS, Axis
from symred.errors import UserError
from symred.io.completion import default_lag
from symred.io.series import Series
from symred.numerics.arx import OutputError, lagged

Drive = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]
"""From inputs and the poles of an equation to what forces each of its steps."""

FEWEST_SAMPLES, MOST_SAMPLES = 100, 8000
"""Fewer cannot tell the candidates apart, and more would not change the choice."""
HELD_BACK = 0.25
PASTS = (1, 2, 3, 4, 5, 7)
"""The numbers of earlier samples that are tried, which with the present one span eight modes."""
SIMPLER, READABLE = 1.3, 2.0
"""A larger state must err this many times less than a smaller one of its kind, and a map this many
times less than a differential equation, whose terms mean something."""
GOOD_ENOUGH, EXACT = 0.015, 0.002
"""The quick fits may err by the first share of the output's spread although their form is right,
and seldom reach the second."""
OF_NO_USE = 0.5
"""If all err by more than this share, the inputs do not decide the output, as in chaos."""
TIME_SCALES = 50
"""The longest memory of a quick fit, in the times over which the output stays like itself."""


@dataclass(frozen=True)
class HiddenState:
    """Either the output with its rate, at `order` 2, or with so many `past` samples."""

    order: int = 1
    past: int = 0

    def __str__(self) -> str:
        if self.past:
            return f"the last {self.past + 1} samples of the output and of the inputs"
        return "the output and its rate" if self.order == 2 else "the output alone"


@dataclass(frozen=True)
class Validation:
    """Of one record: its `output` (time,) and its `inputs` (time, input)."""

    output: NDArray[Any]
    inputs: NDArray[Any]

    def choice(self, maps: bool) -> HiddenState | None:
        """The simplest state that does about as well as any; None if the record cannot tell."""
        if len(self.output) < FEWEST_SAMPLES or not (self.output.std() and self._inputs.size):
            return None
        first, second = map(self._equation_error, (1, 2))
        order, least = 1 if first <= max(SIMPLER * second, EXACT) else 2, min(first, second)
        pasts = [p for p in PASTS if maps and least > GOOD_ENOUGH and 20 * p < len(self.output)]
        errors = {past: self._map_error(past + 1) for past in pasts}
        if (best := min(errors.values(), default=least)) < min(least / READABLE, OF_NO_USE):
            return HiddenState(
                past=min(p for p in pasts if errors[p] <= max(SIMPLER * best, EXACT))
            )
        return HiddenState(order) if least < OF_NO_USE else None

    def _equation_error(self, order: int) -> float:
        """Whatever the inputs do between samples, and with or without the terms that bend."""
        state = [self._output, np.gradient(self._output)][:order]
        every = [*state, *self._inputs.T]
        terms = [term for degree in (2, 3) for term in combinations_with_replacement(every, degree)]
        bends = self._bends(state, [*terms, (self._output,) * 4, (self._output,) * 5])

        def regressors(drive: Drive, bends: NDArray[Any], poles: NDArray[Any]) -> NDArray[Any]:
            return np.hstack([drive(self._inputs, poles), _smooth(bends, poles)])

        options = product(_DRIVES, (bends, bends[:, :0]))
        return min(self._error(order, partial(regressors, *option)) for option in options)

    def _map_error(self, order: int) -> float:
        """With or without the squares and cubes of the past."""
        taps = lagged(self._inputs, range(order + 1)).reshape(len(self._output), -1)
        powers = [(own,) * degree for own in (self._output, *self._inputs.T) for degree in (2, 3)]
        bends = lagged(self._bends([self._output], powers), range(1, order + 1))
        bent = np.c_[taps, bends.reshape(len(taps), -1)]
        return min(self._error(order, lambda _: taps), self._error(order, lambda _: bent))

    def _error(self, order: int, regressors: Callable[[NDArray[Any]], NDArray[Any]]) -> float:
        """The rms error on the samples that are held back, over the output's spread."""
        cut = round((1 - HELD_BACK) * len(self.output))
        fit = OutputError.of(self._output, regressors, order, slice(cut), self._memory)
        return float(np.sqrt(np.square(fit.errors[cut:]).mean()))

    def _bends(
        self, state: list[NDArray[Any]], terms: Sequence[tuple[NDArray[Any], ...]]
    ) -> NDArray[Any]:
        """The products (time, term) of each term's factors, without what is linear in the state.

        That part would hand the measured output to a run that is to be free.
        """
        products = np.stack([np.prod(term, axis=0) for term in terms], 1)
        linear = np.stack([np.ones_like(state[0]), *state], 1)
        measured = [any(factor is own for factor in term for own in state) for term in terms]
        return np.asarray(products - linear @ np.linalg.lstsq(linear, products)[0] * measured)

    @cached_property
    def _output(self) -> NDArray[Any]:
        return np.asarray((self.output - self.output.mean()) / self.output.std())

    @cached_property
    def _inputs(self) -> NDArray[Any]:
        varying = self.inputs[:, np.ptp(self.inputs, axis=0) > 0]
        return np.asarray((varying - varying.mean(0)) / varying.std(0))

    @cached_property
    def _memory(self) -> float:
        return TIME_SCALES * max(1.0, default_lag(self._output[:, None], 2))


def _sampled(method: str, inputs: NDArray[Any], poles: NDArray[Any]) -> NDArray[Any]:
    """What an equation with these poles makes of inputs that are held ("zoh") or linear ("foh")."""
    from scipy.signal import cont2discrete

    rates = np.log(np.where(poles.imag == 0, abs(poles), poles) + 1e-6)
    taps = cont2discrete(([1], np.poly(rates).real), 1, method)[0][0]
    return np.asarray(lagged(inputs, range(len(taps))) @ (taps / taps.sum()))


def _smooth(inputs: NDArray[Any], poles: NDArray[Any]) -> NDArray[Any]:
    """Straight lines cut a smooth input's corners, by a twelfth of its second difference."""
    bends = np.pad(np.diff(inputs, 2, axis=0), ((1, 1), (0, 0)))
    return _sampled("foh", inputs - bends / 12, poles)


_DRIVES: tuple[Drive, ...] = (partial(_sampled, "zoh"), partial(_sampled, "foh"), _smooth)


def with_past(series: Series, past: int, name: str, unit: str, inputs: tuple[str, ...]) -> Series:
    """States of the output, with this `name` and `unit`, and then of each input: now, and `past`
    times before. Ahead of the first sample, that sample stands in."""
    if np.prod(series.shape) != 1 or not inputs:
        raise UserError("`past` is for one output with inputs. For other data, use `delays`.")
    output = series.read(0, series.length, False).reshape(-1)
    columns = np.stack([output, *(series.controls[own] for own in inputs)], 1)
    states = lagged(columns, range(past + 1)).reshape(series.length, -1)
    labels = [f"{own}_{back}" for own in (name, *inputs) for back in range(past + 1)]
    labels[0] = name
    return replace(
        series,
        axes=(Axis(name=FIELD_AXIS, size=len(labels), labels=tuple(labels)),),
        units=(unit,) * (past + 1) + ("",) * (len(labels) - past - 1),
        read=lambda start, stop, rates: states[start:stop],
    )
