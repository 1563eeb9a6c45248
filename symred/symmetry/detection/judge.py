"""The one judge of symmetries, for those that are declared and for those that are sought."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from symred.data.trajectories import Trajectories
from symred.errors import UserError
from symred.symmetry.detection.judgement import Judgement
from symred.symmetry.detection.law import LawWitness
from symred.symmetry.detection.recurrences import RecurrenceWitness
from symred.symmetry.detection.stretches import Stretches
from symred.symmetry.finite_group import Map
from symred.symmetry.group import Symmetry

RESOLUTION = 0.02
"""A term of 2% of the rate breaks a mirror by 4%, and a shift by about 3%. Both must show."""
ANGLES = (1.0, 2.4, 4.1)
"""Multiples of a generic shift, of which no discrete symmetry passes for all."""


@dataclass(frozen=True)
class Judge:
    """Asks the equations behind the data, if there are any, and then its recurrences."""

    data: Trajectories
    law: LawWitness | None = None
    within: float = RESOLUTION
    """A map is confirmed only if the data shows that it is broken by less than this share."""
    thorough: bool = True
    """If not, it looks at less data, and at no recurrences where there are equations."""
    _recurrences: dict[tuple[str, ...], RecurrenceWitness] = field(default_factory=dict)

    def of_generator(self, symmetry: Symmetry, name: str) -> Judgement:
        """Of one of the symmetry's generators. Recurrences are sought up to its shifts."""
        on_controls = symmetry.control_maps().get(name, self._unmoved)
        return self._of_map(symmetry.maps[name], on_controls, symmetry, is_exact=True)

    def of_action(self, symmetry: Symmetry, column: int) -> Judgement:
        """Of one of the symmetry's continuous actions, by a few of its maps."""

        def shifted(phases: Tensor, states: Tensor) -> Tensor:
            return symmetry.shift(states, phases.expand(len(states), -1))

        step, action = symmetry.generic_phases.diag()[column], symmetry.actions[column]
        found = []
        for angle in ANGLES:
            act = partial(shifted, angle * step)
            found.append(self._of_map(act, self._unmoved, None, action.is_exact))
            if found[-1].status != "confirmed":
                return found[-1]
        return max(found, key=lambda judgement: judgement.broken)

    def _of_map(
        self, act: Map, on_controls: Tensor, modulo: Symmetry | None, is_exact: bool
    ) -> Judgement:
        """Equations cannot judge a map that interpolates, since they amplify its errors."""
        law, by_law = self.law if self.law and self.law.trusted else None, None
        with suppress(UserError):  # A solver may give up on images that no true state is like.
            by_law = law.judge(act, on_controls, self.within) if law and is_exact else None
        if by_law and by_law.status != "undecided":
            return by_law
        if law and not self.thorough:
            return by_law or Judgement("undecided", math.nan, "equations", "they cannot judge it")
        shifts = modulo.shifts if modulo else ()
        new = RecurrenceWitness(Stretches(self.data, modulo, self.thorough))
        witness = self._recurrences.setdefault(shifts, new)
        by_recurrences = witness.judge(act, on_controls, self.within)
        return by_law if by_law and by_recurrences.status == "undecided" else by_recurrences

    @property
    def _unmoved(self) -> Tensor:
        return torch.eye(len(self.data.layout.controls), dtype=torch.float64)
