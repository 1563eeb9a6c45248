"""Training data in latent coordinates: what dynamics and classifiers are fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symred.data.charted import ChartedData
from symred.data.controls import ControlSpace
from symred.data.samples import Samples
from symred.data.trajectories import chunk_length, spread
from symred.interfaces.chart import Chart
from symred.interfaces.reducer import Reducer
from symred.symmetry.domains import deepest, just_outside

ROWS_AT_ONCE = 8192
LABELLED_DEPTH = 0.5
"""How far outside the domain classifiers learn, in the indicator's units."""


@dataclass(frozen=True)
class LatentData:
    """The training data as the reducer encodes it. `segments` suits most fits of a dynamics.

    Example:
        >>> def mean_step(data: LatentData):
        ...     latents, phases = data.segments(1)
        ...     return (latents[:, 1] - latents[:, 0]).mean(0)
    """

    charted: ChartedData
    reducer: Reducer
    chart: Chart
    measured: Sequence[Samples] = ()
    """The normalised states as they were measured, if their times are uneven or values are missing.
    `charted` then holds their interpolation."""

    @property
    def dt(self) -> float:
        """The time between snapshots."""
        return self.charted.dt

    @property
    def order(self) -> int:
        """2 if each latent is followed by its rate, and otherwise 1."""
        return self.charted.basis.layout.order

    @property
    def control_space(self) -> ControlSpace:
        """The parameters and inputs; false if the data has none."""
        return self.charted.control_space

    def origins(self, steps: int, most: int | None = None, overlap: bool = False) -> Tensor:
        """Where each of the `segments` starts: rows (snapshot, the element of its chart).

        A forecast runs on a little outside the domain. With `overlap`, such starts are added.
        """
        charted = self.charted
        if overlap:
            rows = charted.members[charted.runs.remaining[charted.members[:, 0]] >= steps]
        else:
            starts = charted.runs.starts(steps)
            rows = torch.stack([starts, charted.elements[starts]], 1)
        return rows[spread(len(rows), most)] if most else rows

    def segments(self, steps: int, most: int | None = None) -> tuple[Tensor, Tensor]:
        """All stretches of `steps` steps, or `most` of them, each in its first snapshot's chart.

        Returns latents (segment, steps + 1, size), and phases (segment, steps + 1, shift) from 0.
        """
        starts, charts = self.origins(steps, most).T
        latents = [self.seen_from(charts, starts + step)[0] for step in range(steps + 1)]
        phases = [self.charted.phase_change(starts, step) for step in range(steps + 1)]
        return torch.stack(latents, 1), torch.stack(phases, 1)

    def courses(self, steps: int, most: int | None = None) -> Tensor:
        """The controls (segment, steps, node, control) across each step of the same `segments`."""
        starts, charts = self.origins(steps, most).T
        return torch.stack([self.charted.courses_from(charts, starts + n) for n in range(steps)], 1)

    def samples(self) -> list[Samples]:
        """The latents (time, size) of each trajectory as measured, cut where it changes chart."""
        charted, reducer = self.charted, self.reducer.to(torch.float64)
        if self.measured:
            basis = charted.basis.to(torch.float64)
            projected = (run.through(basis.project) for run in self.measured)
            return [
                replace(run, values=reducer.encode_state(run.values, self.order, run.controls))
                for run in projected
            ]
        controls = charted.controls_from(charted.elements, torch.arange(len(charted.elements)))
        pieces = (t.split(ROWS_AT_ONCE) for t in (charted.coordinates.double(), controls))
        latents = torch.cat(
            [reducer.encode_state(rows, self.order, own) for rows, own in zip(*pieces, strict=True)]
        )
        changes = charted.elements.diff().nonzero()[:, 0] + 1
        cuts = torch.cat([charted.runs.firsts[1:], changes]).unique()
        return [
            Samples(
                self.dt * torch.arange(len(run), dtype=torch.float64),
                run,
                own if self.control_space else None,
            )
            for run, own in zip(
                latents.tensor_split(cuts), controls.tensor_split(cuts), strict=True
            )
        ]

    def labelled(self) -> tuple[Tensor, Tensor]:
        """Latents in the chart and well beyond it, and the element of each: 0 inside the domain.

        A forecast whose exit is missed runs on past the chart, where it must still be caught.
        """
        snapshots, charts = self.charted.members.T
        size = chunk_length(self.charted.basis.layout)
        chunks = torch.arange(len(self.charted.elements)).split(size)
        parts = [self.seen_from(charts, snapshots), *map(self._beyond, chunks)]
        latents, elements = zip(*parts, strict=True)
        return torch.cat(latents), torch.cat(elements)

    def seen_from(self, charts: Tensor, snapshots: Tensor) -> tuple[Tensor, Tensor]:
        """`ChartedData.seen_from`, with latents in place of coordinates."""
        pieces = zip(charts.split(ROWS_AT_ONCE), snapshots.split(ROWS_AT_ONCE), strict=True)
        latents, elements = [], []
        for piece in pieces:
            rows, own = self.charted.seen_from(*piece)
            controls = self.charted.controls_from(*piece)
            latents.append(self.reducer.encode_state(rows, self.order, controls))
            elements.append(own)
        return torch.cat(latents), torch.cat(elements)

    def _beyond(self, snapshots: Tensor) -> tuple[Tensor, Tensor]:
        """Images outside the domain, at most as many as the snapshots.

        The reducer never saw these, so each is labelled by what its latent decodes to.
        """
        charted, depths = self.charted, self._depths(self.charted.coordinates[snapshots])
        near = just_outside(depths, LABELLED_DEPTH)
        if not len(near):
            return depths.new_zeros(0, self.order * self.reducer.dimension), snapshots[:0]
        rows, elements = near[spread(len(near), len(snapshots))].T
        charts = charted.table[charted.elements[snapshots[rows]], elements]
        latents = self.seen_from(charts, snapshots[rows])[0]
        controls = charted.controls_from(charts, snapshots[rows])
        decoded = self.reducer.decode_state(latents, self.order, controls)
        return latents, deepest(self._depths(decoded))

    @cached_property
    def _depths(self) -> Callable[[Tensor], Tensor]:
        assert self.chart.indicator
        return self.chart.indicator.in_basis(self.charted.basis)
