"""Controls: what is set from outside, and is no part of the state.

A parameter is constant in a run, and an input varies in time. Their values travel as one tensor in
the user's own numbers and in double precision. Its last axis holds the parameters, then the inputs.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.data.layout import Layout
from symred.errors import UserError, unknown
from symred.fitted import Fitted
from symred.numerics.quadratic_forms import monomials, on_monomials

Between = Literal["held", "linear", "smooth"]
"""What an input does from one sample to the next."""
Place = Literal["trained", "interpolation", "extrapolation"]
"""Where values of the parameters lie: at trained ones, in the convex hull of those, or outside."""

NODES = 5
"""A course holds the controls at this many even times across one step, its ends included. The
quartic through them follows a spline far more closely than that follows the true input."""
SHARES = np.linspace(0, 1, NODES)
SPLINE_DEGREE = 5
"""A quintic spline misses a sine with six samples a cycle by about 1e-4 of its amplitude."""
SAME_WITHIN = 1e-6
"""Two values of a control are one if they differ by this share, as in single precision they may."""

_TO_POWERS = torch.from_numpy(np.linalg.inv(np.vander(SHARES, increasing=True)))


class ControlSpace(Fitted):
    """The parameters and inputs of a model, and the values that it was trained at.

    It is false if there are none. Values that the model knows by symmetry count as trained.

    Example:
        >>> space = ControlSpace(parameters={"mu": (1.0, 3.0)}, trained=[[1.0], [3.0]])
        >>> space.standardised(space.values({"mu": 2.5})).tolist()
        [0.5]
        >>> [space.place([mu]) for mu in (1.0, 2.5, 4.0)]
        ['trained', 'interpolation', 'extrapolation']
    """

    parameters: dict[str, tuple[float, float]] = {}
    """The least and the largest value of each parameter."""
    inputs: dict[str, tuple[float, float]] = {}
    """The same for each input."""
    trained: list[list[float]] = []
    """Each distinct row of the parameters' values."""
    between: dict[str, Between] = {}
    """What each input does between two samples."""
    stated: list[str] = []
    """The inputs for which the user said so. For the others, it was settled from the data."""
    partners: dict[str, list[str]] = {}
    """For each input, those that the symmetry exchanges it with."""

    @classmethod
    def of(cls, layout: Layout, values: Tensor, stated: Mapping[str, Between]) -> Self:
        """From the rows (row, control) of the training data. Inputs start out as smooth."""
        count = len(layout.parameters)
        ranges = list(zip(values.amin(0).tolist(), values.amax(0).tolist(), strict=True))
        return cls(
            parameters=dict(zip(layout.parameters, ranges[:count], strict=True)),
            inputs=dict(zip(layout.inputs, ranges[count:], strict=True)),
            trained=values[:, :count].unique(dim=0).tolist() if count else [],
            between={name: stated.get(name, "smooth") for name in layout.inputs},
            stated=list(stated),
        )

    def exchanged_by(self, matrices: Tensor) -> Self:
        """Under a group with these matrices (element, control, control) on rows of controls."""
        mixed = dict(zip(self.names, matrices.any(0).tolist(), strict=True))
        partners = {name: [*compress(self.names, mixed[name])] for name in self.inputs}
        space = self.replace(partners=partners)
        for name in self.stated:
            space = space.taking(name, self.between[name])
        if any(space.between[name] != self.between[name] for name in self.stated):
            raise UserError("Inputs that the symmetry exchanges need the same `between_samples`.")
        stated = [name for name in self.inputs if set(partners[name]) & set(self.stated)]
        return space.replace(stated=stated)

    def taking(self, name: str, kind: Between) -> Self:
        """With an input doing this between samples. So do its partners, to keep the symmetry."""
        names = self.partners.get(name, [name])
        return self.replace(between=self.between | dict.fromkeys(names, kind))

    @property
    def unsettled(self) -> list[str]:
        """The inputs for which the data is to tell what they do between samples."""
        return [name for name in self.inputs if name not in (*self.stated, *self.constant)]

    def __bool__(self) -> bool:
        return bool(self.parameters or self.inputs)

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        return [*self.parameters, *self.inputs]

    @cached_property
    def constant(self) -> dict[str, float]:
        """The controls that never varied in training, so that no fit can know their effect."""
        ranges = (self.parameters | self.inputs).items()
        return {n: low for n, (low, high) in ranges if high - low <= SAME_WITHIN * abs(high)}

    @cached_property
    def varying(self) -> list[int]:
        """The columns of the others."""
        return [column for column, name in enumerate(self.names) if name not in self.constant]

    @cached_property
    def varying_parameters(self) -> int:
        """How many of those are parameters. They come first."""
        return sum(name not in self.constant for name in self.parameters)

    def values(self, given: Mapping[str, float]) -> Tensor:
        """The row (control,) of some values by name. An input that is left out is zero."""
        for name in given:
            if name not in self.names:
                raise unknown("parameter or input", name, self.names)
        known = dict.fromkeys(self.inputs, 0.0) | self.constant | dict(given)
        if missing := [name for name in self.parameters if name not in known]:
            raise UserError(f"Give a value for the parameter {' and '.join(missing)}.")
        return torch.tensor([known[name] for name in self.names], dtype=torch.float64)

    def standardised(self, values: Tensor) -> Tensor:
        """The `varying` columns of values (..., control), with each range moved onto [-1, 1]."""
        middle, half = self._middle_and_half.to(values.device)
        return values[..., self.varying].double().sub(middle).div(half)

    def features(self, course: Tensor) -> Tensor:
        """What a map over a whole step reads of its course (batch, node, control).

        That is each standardised parameter, and each input at the start, the middle and the end.
        """
        scaled, count = self.standardised(course), self.varying_parameters
        return torch.cat([scaled[:, 0, :count], scaled[:, :: NODES // 2, count:].flatten(1)], 1)

    def terms(self, values: Tensor, degree: int) -> Tensor:
        """The monomials (..., term) of the standardised parameters, up to a degree of 1 or 2."""
        count = self.varying_parameters
        every = monomials(self.standardised(values)[..., :count])
        return every if degree == 2 else every[..., : 1 + count]

    def on_terms(self, matrix: Tensor, degree: int) -> Tensor:
        """The matrix that acts on the `terms` as a symmetry's does on the controls."""
        own = self.varying[: self.varying_parameters]
        lifted = torch.block_diag(matrix.new_ones(1), matrix[own][:, own])
        return on_monomials(lifted) if degree == 2 else lifted

    @cached_property
    def degree(self) -> int:
        """2 if the trained values fix a quadratic in the parameters with one to spare, else 1."""
        count = len(self.parameters)
        rows = torch.tensor(self.trained, dtype=torch.float64).view(len(self.trained), count)
        terms = self.terms(torch.nn.functional.pad(rows, (0, len(self.inputs))), 2)
        return 2 if len(terms) > terms.shape[1] == torch.linalg.matrix_rank(terms) else 1

    def place(self, row: Sequence[float]) -> Place:
        """Whether values of the parameters were trained at, lie between such, or lie beyond."""
        from scipy.optimize import nnls

        trained = np.array(self.trained)
        sizes, widths = abs(trained).max(0), np.ptp(trained, axis=0)
        if (abs(trained - row) <= SAME_WITHIN * sizes).all(1).any():
            return "trained"
        # A point lies in the convex hull if it is a mean of the corners with no negative weight.
        units = np.where(widths > SAME_WITHIN * sizes, widths, np.where(sizes > 0, sizes, 1))
        offsets = np.vstack([((trained - row) / units).T, np.ones(len(trained))])
        miss = nnls(offsets, np.eye(len(offsets))[-1])[1]
        return "interpolation" if miss <= 10 * SAME_WITHIN else "extrapolation"

    def unlearned(self) -> list[str]:
        """A sentence for each control that never varied."""
        return [
            f"The {'parameter' if name in self.parameters else 'input'} {name} never varies in the "
            f"training data, where it is {value:.6g}, so the model cannot learn what it does."
            for name, value in self.constant.items()
        ]

    def describe(self, row: Sequence[float]) -> str:
        """Values of the parameters in words, as "mu = 0.2"."""
        return ", ".join(
            f"{n} = {value:.6g}" for n, value in zip(self.parameters, row, strict=True)
        )

    def describe_range(self) -> str:
        """The trained range of each parameter in words."""
        return ", ".join(
            f"{name} = {low:.6g} alone"
            if name in self.constant
            else f"{name} from {low:.6g} to {high:.6g}"
            for name, (low, high) in self.parameters.items()
        )

    def courses(self, times: NDArray[Any], values: Tensor, steps: NDArray[Any]) -> Tensor:
        """The courses (run, step, node, control) of the steps that start at the times `steps`.

        Time is counted in steps, and the `values` (run, time, control) are those at the `times`.
        """
        courses = values[:, :1, None].repeat(1, len(steps), NODES, 1)
        nodes = steps[:, None] + SHARES
        for column, kind in enumerate(self.between.values(), len(self.parameters)):
            # A held input jumps at a sample, and a step sees it from its own side of that.
            at = nodes + 1e-6 * (0.5 - SHARES) if kind == "held" else nodes
            found = interpolate(times, values[..., column].numpy().T, at, kind)
            courses[..., column] = torch.from_numpy(found).movedim(-1, 0)
        return courses

    def courses_along(self, lengths: Sequence[int], values: Tensor) -> Tensor:
        """The course (snapshot, node, control) of the step after each snapshot of some runs."""
        courses = steady(values)
        if not self.inputs:
            return courses
        courses, sizes = courses.clone(), torch.tensor(lengths)
        for length in set(lengths):
            rows = (sizes.cumsum(0) - sizes)[sizes == length, None] + torch.arange(length)
            courses[rows] = self.courses(np.arange(length), values[rows], np.arange(length))
        return courses

    @cached_property
    def _middle_and_half(self) -> Tensor:
        ranges = list((self.parameters | self.inputs).values())
        low, high = torch.tensor(ranges, dtype=torch.float64).view(-1, 2)[self.varying].T
        return torch.stack([high + low, high - low]) / 2


def interpolate(
    times: NDArray[Any], values: NDArray[Any], at: NDArray[Any], kind: Between
) -> NDArray[Any]:
    """Inputs (time, ...) at other times. Beyond the first and the last sample, those hold.

    Example:
        >>> times = np.arange(4.0)
        >>> kinds = ("held", "linear", "smooth")
        >>> [interpolate(times, times**2, np.array(1.5), kind).round(6).item() for kind in kinds]
        [1.0, 2.5, 2.25]
    """
    from scipy.interpolate import make_interp_spline

    at = at.clip(times[0], times[-1])
    if kind == "held" or len(times) == 1:
        return np.asarray(values[np.searchsorted(times, at, side="right") - 1])
    degree = min(SPLINE_DEGREE if kind == "smooth" else 1, len(times) - 1)
    return np.asarray(make_interp_spline(times, values, degree)(at))


def along(course: Tensor, share: float | Tensor) -> Tensor:
    """The controls (batch, control) at a `share` of the step: one for all, or a column of them."""
    first = course[:, 0]
    powers = (_TO_POWERS.to(course) @ (course - first[:, None])).unbind(1)
    total = powers[-1]
    for coefficient in powers[-2:0:-1]:
        total = total * share + coefficient
    return first + total * share


def first_part(course: Tensor, fraction: float) -> Tensor:
    """The course (batch, node, control) of the first `fraction` of a step."""
    return torch.stack([along(course, fraction * share) for share in SHARES.tolist()], 1)


def steady(controls: Tensor) -> Tensor:
    """The course of a step through which the controls (batch, control) stay as they are."""
    return controls[:, None].expand(-1, NODES, -1)


def moved(matrices: Tensor, elements: Tensor, controls: Tensor) -> Tensor:
    """Each row of the controls (batch, ..., control) under its own element of a group."""
    if not controls.shape[-1]:
        return controls
    own = matrices.to(controls)[elements]
    return (controls.reshape(len(controls), -1, own.shape[-1]) @ own).view(controls.shape)
