"""The parameters and inputs along a record, at its samples and between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from symred.data.controls import NODES, SHARES, ControlSpace, interpolate
from symred.data.samples import Samples
from symred.numerics.compiled import Array


@dataclass(frozen=True, eq=False)
class Controls:
    """What drives the state through the step after each sample."""

    space: ControlSpace
    courses: Array
    """(sample, node, control), at even times from the step's start to its end."""

    @classmethod
    def of(cls, samples: Sequence[Samples], times: Sequence[Array], space: ControlSpace) -> Self:
        """At the `times` of each run, which are those of its samples and perhaps more."""
        kinds = [space.between.get(name, "held") for name in space.names]
        courses = []
        for run, own in zip(samples, times, strict=True):
            assert run.controls is not None
            nodes = own[:, None] + np.diff(own, append=own[-1])[:, None] * SHARES
            # A held input jumps at the step's end, which still belongs to the old value.
            starts = own[:, None].repeat(NODES, 1)
            columns = [
                interpolate(run.times.numpy(), values, starts if kind == "held" else nodes, kind)
                for values, kind in zip(run.controls.numpy().T, kinds, strict=True)
            ]
            courses.append(np.stack(columns, 2))
        return cls(space, np.concatenate(courses))

    def __getitem__(self, samples: Array) -> Self:
        return replace(self, courses=self.courses[samples])

    @property
    def at_samples(self) -> Array:
        """The values (sample, control) as they were given."""
        return self.courses[:, 0]

    def around_samples(self, firsts: Array) -> Array:
        """Those for integrals over time: where an input jumps, the mean of its two sides.

        `firsts` are the samples with which runs begin.
        """
        before = np.roll(self.courses[:, -1], 1, 0)
        before[firsts] = self.at_samples[firsts]
        return np.asarray((before + self.at_samples) / 2)

    def stages(self, samples: Array, substeps: int) -> Array:
        """The values at the start, the middle and the end of each substep after some samples.

        From indices (path, sample), the result has the shape (control, path, substep, 3).
        """
        shares = (np.arange(substeps)[:, None] + [0, 0.5, 1]).ravel() / substeps
        weights = np.vander(shares, NODES) @ np.linalg.inv(np.vander(SHARES))
        values = (weights @ self.courses[samples]).transpose(3, 0, 1, 2)
        return np.ascontiguousarray(values).reshape(len(values), len(samples), -1, 3)
