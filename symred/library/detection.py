"""From trajectories in memory to the symmetry that they show."""

from dataclasses import dataclass
from typing import Any

import torch

from symred.data.layout import Layout
from symred.data.trajectories import Trajectories
from symred.interfaces import DataSettings, DataSource, SymmetryGroup, System
from symred.job import Job, available_threads, torch_defaults
from symred.registry import installed
from symred.symmetry.detection.found import Candidate, FoundSymmetry
from symred.symmetry.detection.judge import Judge
from symred.symmetry.mirrors import permutes
from symred.symmetry.thinning import thinned

SAME_WITHIN = 0.1
"""Two maps are one if their images of the data differ by this share of its spread."""


@torch_defaults()
@available_threads()
def search_symmetry(
    source: DataSource, data: Trajectories, equations: System | None, thorough: bool = True
) -> FoundSymmetry:
    """This is `symred.find_symmetry` for those who have built the objects themselves.

    Args:
        source: Where the data comes from.
        data: The trajectories, in the user's own numbers.
        equations: A system whose solver explains the data. Without one, a law is sought.
        thorough: False for a quick look, which leaves more undecided.
    """
    data = data if equations else thinned(data)
    law = equations.witness(data.dt) if equations else None
    judge = Judge(data, law or installed().law_behind(data, thorough), thorough=thorough)
    return _default_kind(source).search(_Seen(source, data), judge)


def left_out(
    found: FoundSymmetry, declared: SymmetryGroup, source: DataSource, data: Trajectories
) -> list[Candidate]:
    """Those of the symmetries that were found which the declared group does not hold."""
    if data.layout.points and found.used:
        data, moves = thinned(data), declared.isometries()
        assert data.layout.points
        if moves is None or not all(permutes(data.layout.points, move) for move in moves):
            return []
        source, declared = _Seen(source, data), declared.replace(layout=data.layout)
    kind, states = _default_kind(source), data.sample(8).double().nan_to_num()
    nothing = {"translate": [], "phase": False, "generators": []}
    whole = kind.build(kind.Settings.parse(found.table), source)
    images = torch.stack([whole.aligned(part) for part in declared.finite.images(states).unbind(1)])

    def is_held(candidate: Candidate) -> bool:
        alone = kind.build(kind.Settings.parse(nothing | candidate.table), source)
        if not alone.maps:
            return set(alone.shifts) <= set(declared.shifts)
        if not set(declared.shifts) <= set(whole.shifts):
            return True  # On this data, it may do what one of those other shifts does.
        gaps = (images - whole.aligned(alone.finite.act(1, states))).flatten(1).norm(dim=1)
        return bool(gaps.min() <= SAME_WITHIN * (states - states.mean(0)).norm())

    return [candidate for candidate in found.used if not is_held(candidate)]


@dataclass(frozen=True)
class _Seen(DataSource):
    """A source as the judge sees it, which is at fewer points if it is a mesh."""

    source: DataSource
    data: Trajectories

    @property
    def layout(self) -> Layout:
        return self.data.layout

    def record(self, settings: DataSettings, split: str, job: Job) -> Trajectories:
        return self.data

    def symmetry(self) -> dict[str, Any]:
        return self.source.symmetry()


def _default_kind(source: DataSource) -> type[SymmetryGroup]:
    """The way to declare a symmetry that a section without a name has."""
    kind: type[SymmetryGroup] = installed().load(
        "symmetry", installed().defaults(source.layout)["symmetry"]
    )
    return kind
