"""Does a symmetry fit the data? The witness of recurrences.

If g x comes close to another snapshot y, then their futures must stay about as close as those
of any two close snapshots do. Where no image comes close, the data cannot tell.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.data.trajectories import Trajectories, chunk_length, spread
from symred.interfaces import Finding, SymmetryGroup
from symred.numerics.fourier import wrap
from symred.symmetry.finite_group import Map

SNAPSHOTS = 4000
"""All pairs of these are compared, so the cost grows with the square."""
PAIRS, FEWEST_PAIRS = 40, 8
"""The closest pairs to judge by, and the fewest whose median means something."""
CLOSE = 0.2
"""Two states are close if they are this share of the way that they go on to move."""
APART = 0.15
"""Pairs that end nearer than this, in units of their motion, refute nothing, since noise does as
much."""
FITS, REFUTES = 2.5, 5.0
"""Gaps that grow at most FITS times as fast as usual support a symmetry. Those that grow REFUTES
times as fast, and end at least APART, refute it. They must also end FITS times as far apart as
usual, since noisy states can be close by chance."""


@dataclass(frozen=True)
class Recurrences:
    """Close pairs among the snapshots and their images, and how those pairs part."""

    data: Trajectories
    symmetry: SymmetryGroup

    def of_generator(self, law: str, act: Map) -> Finding:
        """Shifts are factored out, so a wrong one would show here too."""
        now, later = self._pairs
        return self._verdict(
            law, self._aligned(act(now), act(later)), self._aligned(now, later), None
        )

    def of_shift(self, law: str, column: int) -> Finding:
        """Whether states that differ by a small shift of this action have the same future."""
        phases = self.symmetry.phase(self._pairs[0])[:, column]
        # Only small shifts: a large one may be a discrete symmetry, and prove nothing.
        elsewhere = (wrap(phases[:, None] - phases).abs() - 0.65).abs() < 0.35
        aligned = self._aligned(*self._pairs)
        return self._verdict(law, aligned, aligned, elsewhere)

    def _verdict(
        self,
        law: str,
        moved: tuple[Tensor, Tensor],
        own: tuple[Tensor, Tensor],
        allowed: Tensor | None,
    ) -> Finding:
        before, after = self._gaps(moved, own, allowed)
        if len(before) < FEWEST_PAIRS:
            return Finding(law, None, "the data cannot tell: its images come nowhere near it")
        detail = (
            f"{len(before)} close pairs start {before.median():.2g} apart and end "
            f"{after.median():.2g} apart, in units of their motion"
        )
        growth, usual_end = self._usual
        usual = growth * max(float(before.median()), 1e-5)
        if after.median() <= FITS * usual:
            return Finding(law, True, detail)
        if after.median() > max(APART, REFUTES * usual, FITS * usual_end):
            return Finding(law, False, detail)
        return Finding(law, None, f"the data cannot tell: {detail}")

    def _gaps(
        self, first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor], allowed: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The distances of the closest pairs, before and after they move."""
        (now, later), (other, other_later) = (
            (self._flat(a), self._flat(b)) for a, b in (first, second)
        )
        centre = other.mean(0)
        distances = torch.cdist(now - centre, other - centre)
        least, nearest = (
            distances if allowed is None else distances.where(allowed, torch.inf)
        ).min(1)
        motion = (later - now).norm(dim=1)
        moving = least.isfinite() & (motion > 0.1 * motion.quantile(0.9))
        before = torch.where(moving, (now - other[nearest]).norm(dim=1) / motion, torch.inf)
        closest = before.argsort()[: min(PAIRS, int((before < CLOSE).sum()))]
        return before[closest], ((later - other_later[nearest]).norm(dim=1) / motion)[closest]

    @cached_property
    def _usual(self) -> tuple[float, float]:
        """How much the gaps between the data's own close pairs grow, and where they end."""
        others = ~torch.eye(len(self._pairs[0]), dtype=torch.bool)
        before, after = self._gaps(self._pairs, self._pairs, others)
        if not len(before):
            return 1.0, 0.0
        end = float(after.median())
        return max(1.0, end / max(float(before.median()), 1e-6)), end

    @cached_property
    def _pairs(self) -> tuple[Tensor, Tensor]:
        """Snapshots, and the same ones when they have moved by about half the data's spread."""
        data, steps = self.data, 1
        most = min(SNAPSHOTS, max(256, 8 * chunk_length(data.layout)))
        while True:
            starts = data.runs.starts(steps)
            starts = starts[spread(len(starts), most)]
            now, later = data.read(starts), data.read(starts + steps)
            moved = (self._flat(later) - self._flat(now)).square().sum(1).mean()
            if moved > 0.25 * self._flat(now).var(0).sum() or 8 * steps > max(data.runs.lengths):
                return now, later
            steps *= 2

    @cached_property
    def _units(self) -> Tensor:
        """The spread of each field and of its rate, so that all count, whatever their units."""
        variances = self.data.layout.by_field(self.data.sample(1024).var(0))
        return torch.where(variances > 0, variances.sqrt(), 1)

    def _flat(self, states: Tensor) -> Tensor:
        return (states / self._units).flatten(1)

    def _aligned(self, now: Tensor, later: Tensor) -> tuple[Tensor, Tensor]:
        back = -self.symmetry.phase(now)
        return self.symmetry.shift(now, back), self.symmetry.shift(later, back)
