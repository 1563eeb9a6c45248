"""Whether a declared symmetry fits the dynamics that the data shows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from symred.data.trajectories import Trajectories
from symred.interfaces import Finding, SymmetryGroup, System
from symred.registry import installed
from symred.symmetry.detection.judge import Judge
from symred.symmetry.detection.judgement import Judgement
from symred.symmetry.thinning import thinned

SUPPORTED, BROKEN = 0.2, 0.1
"""A symmetry that the user vouches for needs less proof than one that is found: the data must only
show that it is no wrong map, which would be broken by 100%. Nor is one refused for a slight flaw,
which a model may well leave out, but only if it is clearly broken by this much."""
UNMOVED = "if it changes a parameter or an input too, say so, as in inputs = {u = -1}"


def data_checks(
    data: Trajectories, declared: SymmetryGroup, found: System | None = None
) -> Iterator[Finding]:
    """One finding for each shift and each generator.

    Equations that were `found` behind the data decide first, and then its recurrences. Only where
    those cannot tell are other equations sought.
    """
    isometries = declared.isometries()
    # A rotation interpolates, and so needs all the points.
    if data.layout.points and isometries is not None and not (found or declared.shifts):
        data = thinned(data, isometries)
        declared = declared.replace(layout=data.layout)
    first = Judge(data, found.witness(data.dt) if found else None, SUPPORTED)
    second = cache(lambda: replace(first, law=installed().law_behind(data, thorough=False)))

    def finding(name: str, ask: Callable[[Judge], Judgement]) -> Finding:
        said = ask(first)
        if said.status == "undecided" and not found and second().law:
            said = ask(second())
        holds = {"confirmed": True, "refuted": False if said.broken >= BROKEN else None}
        return Finding(f"The data obeys {name}", holds.get(said.status), said.detail)

    for column, action in enumerate(declared.actions):
        yield finding(action.label, partial(Judge.of_action, symmetry=declared, column=column))
    for name in declared.maps:
        own = finding(name, partial(Judge.of_generator, symmetry=declared, name=name))
        if own.holds is False and data.layout.controls and name not in declared.control_maps():
            own = replace(own, detail=f"{own.detail}; {UNMOVED}")
        yield own
