"""The first-Fourier-mode slice (Budanur et al. 2015): shift each state to put a crest at zero."""

from typing import Any, Self

from torch import Tensor

import symred
from symred.data.trajectories import Trajectories


class Slice(symred.Chart):
    @classmethod
    def fit(
        cls, settings: Any, data: Trajectories, symmetry: symred.SymmetryGroup, job: symred.Job
    ) -> Self:
        return cls(symmetry=symmetry)

    def phase(self, states: Tensor) -> Tensor:
        return self.symmetry.phase(states)
