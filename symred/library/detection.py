"""From trajectories in memory to the symmetry that they show."""

import torch

from symred.data.trajectories import Trajectories
from symred.interfaces import DataSource, SymmetryGroup, System
from symred.job import available_threads, torch_defaults
from symred.registry import installed
from symred.symmetry.detection.found import Candidate, FoundSymmetry
from symred.symmetry.detection.judge import Judge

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
    law = equations.witness(data.dt) if equations else None
    judge = Judge(data, law or installed().law_behind(data, thorough), thorough=thorough)
    return _default_kind(source).search(source, judge)


def left_out(
    found: FoundSymmetry, declared: SymmetryGroup, source: DataSource, data: Trajectories
) -> list[Candidate]:
    """Those of the symmetries that were found which the declared group does not hold."""
    kind, states = _default_kind(source), data.sample(8).double().nan_to_num()
    nothing = {"translate": [], "phase": False, "generators": []}
    whole = kind.build(kind.Settings.parse(found.table), source)
    shifts = declared if set(whole.shifts) <= set(declared.shifts) else whole
    images = torch.stack(
        [shifts.aligned(part) for part in declared.finite.images(states).unbind(1)]
    )

    def is_held(candidate: Candidate) -> bool:
        alone = kind.build(kind.Settings.parse(nothing | candidate.table), source)
        if not alone.maps:
            return set(alone.shifts) <= set(declared.shifts)
        gaps = (images - shifts.aligned(alone.finite.act(1, states))).flatten(1).norm(dim=1)
        return bool(gaps.min() <= SAME_WITHIN * (states - states.mean(0)).norm())

    return [candidate for candidate in found.used if not is_held(candidate)]


def _default_kind(source: DataSource) -> type[SymmetryGroup]:
    """The way to declare a symmetry that a section without a name has."""
    kind: type[SymmetryGroup] = installed().load(
        "symmetry", installed().defaults(source.layout)["symmetry"]
    )
    return kind
