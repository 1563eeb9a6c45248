"""Where some trajectories lie among the parameters that a model was trained at, in words."""

from typing import get_args

from symred.data.controls import ControlSpace, Place
from symred.data.trajectories import Trajectories

MOST_NAMED = 3
"""A sentence lists this many values, and counts the rest."""
BETWEEN = {
    "held": "held from each sample to the next",
    "linear": "going straight from each sample to the next",
    "smooth": "varying smoothly between its samples",
}


def coverage(space: ControlSpace, data: Trajectories) -> tuple[Place | None, list[str]]:
    """The farthest place of any of the data, and sentences on the parameters and the inputs."""
    sentences = space.unlearned()
    for name, kind in space.between.items():
        if name not in space.constant and not data.layout.past:
            source = "as you stated" if name in space.stated else "which fits the data best"
            sentences.append(f"The input {name} is taken as {BETWEEN[kind]}, {source}.")
    if not space.parameters:
        return None, sentences
    found: dict[Place, list[str]] = {place: [] for place in get_args(Place)}
    for row, *_ in data.by_parameters():
        found[space.place(row)].append(space.describe(row))
    if space.varying_parameters:
        sentences.append(f"The model was trained for {space.describe_range()}.")
    if between := found["interpolation"]:
        sentences.append(f"At {_listed(between)}, the scores test interpolation to unseen values.")
    elif space.varying_parameters:
        sentences.append(
            "No value between the trained ones was scored, so interpolation is untested."
        )
    if beyond := found["extrapolation"]:
        sentences.append(f"At {_listed(beyond)}, the scores test extrapolation beyond that range.")
    return next(place for place in reversed(found) if found[place]), sentences


def _listed(values: list[str]) -> str:
    rest = len(values) - MOST_NAMED
    return "; ".join(values[:MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
