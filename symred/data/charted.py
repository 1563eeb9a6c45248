"""Training data in the chart and the basis: what a reducer is fitted to."""

from functools import cached_property

import torch
from torch import Tensor

from symred.data.basis import Action, Basis
from symred.data.controls import ControlSpace, moved
from symred.data.trajectories import Runs, spread
from symred.fitted import Fitted

STEPS_AHEAD = 2
"""A forecast leaves the domain by one step before it changes chart, and by two if that is noticed
late."""
MOST_VALUES, FEWEST_ROWS = 1 << 24, 100_000
"""A fit holds 64 MB of coordinates at once, but never fewer rows than a network needs."""


class ChartedData(Fitted):
    """Snapshot i is shift(elements[i] · pattern i, phases[i]), its pattern in the domain.

    Example:
        A reducer's `fit` is given one, and usually needs only its points (row, size).

        >>> def mean_pattern(data: ChartedData):
        ...     return data.points().mean(0)
    """

    basis: Basis
    action: Action
    table: Tensor
    phase_action: Tensor
    """How each element turns the phases: (element, shift, shift)."""
    lengths: list[int]
    dt: float
    coordinates: Tensor
    elements: Tensor
    phases: Tensor
    overlap: Tensor
    """Rows (snapshot, element): the snapshot is just outside that element's domain."""
    derivatives: Tensor | None = None
    """The exact time derivatives of the coordinates, and then of the phases, in the domain."""
    commuting: Action | None = None
    """The maps of the coordinates that the model must commute with, in double precision, if the
    chart asks for that. The identity is not among them."""
    noise: float = 0.0
    """The white noise found in the snapshots, as a share of their root mean square."""
    control_space: ControlSpace = ControlSpace()
    controls: Tensor | None = None
    """The parameters and inputs (snapshot, control) as they were given, if there are any."""
    control_action: Tensor | None = None
    """How each element acts on rows of those: (element, control, control)."""
    commuting_controls: Tensor | None = None
    """The same for each of the maps in `commuting`."""

    @cached_property
    def runs(self) -> Runs:
        """Which snapshots belong to which trajectory."""
        return Runs(self.lengths)

    def seen_from(self, charts: Tensor, snapshots: Tensor) -> tuple[Tensor, Tensor]:
        """Each snapshot as the chart of that element shows it, and the element it has there."""
        relative = self.table[self.table.argmin(1)[charts], self.elements[snapshots]]
        return self.action(relative, self.coordinates[snapshots]), relative

    def controls_from(self, charts: Tensor, snapshots: Tensor) -> Tensor:
        """Each snapshot's controls (row, control), as the chart of that element shows them."""
        return self.in_charts(charts, self._controls[snapshots])

    def in_charts(self, charts: Tensor, controls: Tensor) -> Tensor:
        """Given controls (row, ..., control), as the chart of each row's element shows them."""
        if self.control_action is None:
            return controls
        return moved(self.control_action, self.table.argmin(1)[charts], controls)

    def courses_from(self, charts: Tensor, snapshots: Tensor) -> Tensor:
        """Likewise the course (row, node, control) of the step that follows each snapshot."""
        return self.in_charts(charts, self._courses[snapshots])

    @cached_property
    def _controls(self) -> Tensor:
        none = torch.zeros(len(self.elements), 0, dtype=torch.float64)
        return none if self.controls is None else self.controls

    @cached_property
    def _courses(self) -> Tensor:
        return self.control_space.courses_along(self.lengths, self._controls)

    def phase_change(self, starts: Tensor, steps: int, charts: Tensor | None = None) -> Tensor:
        """How far the phases move in `steps`, with the signs of `charts`, or of each start's."""
        charts = self.elements[starts] if charts is None else charts
        back = self.phase_action[self.table.argmin(1)[charts]]
        change = self.phases[starts + steps] - self.phases[starts]
        return (back @ change[..., None])[..., 0].float()

    @cached_property
    def members(self) -> Tensor:
        """Rows (snapshot, element), sorted, of all that lies in a chart.

        That is the interior, the overlap, and what a forecast reaches before it changes chart.
        """
        count = len(self.table)
        keys = [self.overlap[:, 0] * count + self.overlap[:, 1]]
        for steps in range(STEPS_AHEAD + 1):
            starts = self.runs.starts(steps)
            keys.append((starts + steps) * count + self.elements[starts])
        merged = torch.cat(keys).unique()
        return torch.stack([merged // count, merged % count], 1)

    @cached_property
    def time_scale(self) -> int:
        """The steps in which a pattern moves by about its own spread: one radian of a cycle."""
        variance, steps = self.coordinates[spread(len(self.coordinates), 4096)].var(0), 1
        while len(starts := self.runs.starts(2 * steps)):
            starts = starts[spread(len(starts), 1024)]
            later = self.seen_from(self.elements[starts], starts + steps)[0]
            moved = (later - self.coordinates[starts]).square().mean(0)
            # Values and rates have their own units, so weigh each against its own variance.
            slots = torch.stack([moved, variance]).view(2, self.basis.layout.order, -1).sum(2)
            if (slots[0] / slots[1]).nanmean() >= 0.8:
                break
            steps += 1 + steps // 4
        return steps

    def stretches(self, wanted: int, times: int = 1) -> tuple[int, Tensor]:
        """A count n ≤ `wanted`, and the snapshots whose next `times` · n steps keep their element.

        n is the largest, halving from `wanted`, that leaves a fifth of the data.
        """
        changes = (self.elements.diff(prepend=self.elements[:1]) != 0).cumsum(0)
        while True:
            starts = self.runs.starts(times * wanted)
            starts = starts[changes[starts] == changes[starts + times * wanted]]
            if wanted == 1 or 5 * len(starts) >= len(self.elements):
                return wanted, starts
            wanted //= 2

    def points(self) -> Tensor:
        """What a reducer must represent: the chart's members in time order, without rates.

        Of very many, they are a sample spread over all the data: neighbours in time add little.
        """
        snapshots, charts = self.members[spread(len(self.members), self.most_rows)].T
        return self.seen_from(charts, snapshots)[0].chunk(self.basis.layout.order, 1)[0]

    def point_controls(self) -> Tensor:
        """The controls (row, control) at each of the `points`."""
        snapshots, charts = self.members[spread(len(self.members), self.most_rows)].T
        return self.controls_from(charts, snapshots)

    @property
    def most_rows(self) -> int:
        """How many sets of coordinates a fit should hold at once."""
        return max(FEWEST_ROWS, MOST_VALUES // self.basis.size)
