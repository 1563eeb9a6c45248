"""No symmetry reduction."""

from typing import Any, Self

import symred
from symred.data.trajectories import Trajectories


class NoChart(symred.Chart):
    """Each state is its own pattern."""

    @classmethod
    def fit(
        cls, settings: Any, data: Trajectories, symmetry: symred.SymmetryGroup, job: symred.Job
    ) -> Self:
        return cls(symmetry=symmetry)
