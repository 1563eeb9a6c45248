"""The parameters and inputs of the training data: their ranges, and what inputs do within steps."""

import math
from collections.abc import Iterator
from typing import get_args

import torch
from torch import Tensor

from symred.data.charted import ChartedData
from symred.data.controls import Between, ControlSpace
from symred.data.trajectories import Trajectories, spread
from symred.errors import UserError
from symred.interfaces import Chart
from symred.numerics.differences import BOOLE
from symred.numerics.library import Candidates, Library
from symred.numerics.pod import affine_fit, principal_axes, rank

STRETCHES, LONGEST_STRETCH, COMPONENTS = 4096, 8, 6
"""The regression that tells how an input varies: its rows, the most steps that one spans, and the
principal components of the state that it explains. They keep it to a fraction of a second."""
DEGREES, MOST_TERMS = (5, 3, 2), 84
"""Its polynomial has the highest of these degrees that needs no more terms than a cubic in six."""
CLEARLY_BETTER = 0.97
"""The likeliest kind stands unless another leaves at most this share of the squared residual."""


def with_controls(charted: ChartedData, chart: Chart, data: Trajectories) -> ChartedData:
    """The charted data with the controls of `data`, and with what the symmetry does to them."""
    if not (names := data.layout.controls):
        return charted
    if data.controls is None or data.controls.shape != (len(data), len(names)):
        raise UserError(f"The trajectories need a value of {', '.join(names)} at each snapshot.")
    commuting = _commuting(chart) if chart.commuting() else None
    known = (
        chart.control_action
        if commuting is None
        else chart.symmetry.control_action(chart.symmetry.finite)
    )
    images = (data.controls @ known.unique(dim=0)).flatten(0, 1)
    charted = charted.replace(
        control_space=ControlSpace.of(data.layout, images, data.between).exchanged_by(known),
        controls=data.controls,
        control_action=chart.control_action,
        commuting_controls=commuting,
    )
    for name in charted.control_space.unsettled:
        charted = _settled(charted, name)
    return charted


def _commuting(chart: Chart) -> Tensor:
    """A map that is no element of the finite group is a shift, which leaves the controls alone."""
    group = chart.symmetry.finite
    images, action = group.images(group.probe)[0], chart.symmetry.control_action(group)
    elements = [
        next((g for g, image in enumerate(images) if torch.allclose(image, own)), 0)
        for own in (move(group.probe)[0] for move in chart.commuting())
    ]
    return action[elements]


def _settled(charted: ChartedData, name: str) -> ChartedData:
    """With the kind of input under which a simple law best explains how the state changes."""
    space = charted.control_space
    options = {
        kind: charted.replace(control_space=space.taking(name, kind)) for kind in get_args(Between)
    }
    steps = max(1, min(charted.time_scale // 2, LONGEST_STRETCH))
    misses = {kind: min(_misses(option, steps)) for kind, option in options.items()}
    best = min(misses, key=misses.__getitem__)
    # An input that mostly repeats its last value is switched, and any other is likely smooth.
    values = charted.controls_from(0 * charted.elements, torch.arange(len(charted.elements)))
    columns = [space.names.index(partner) for partner in space.partners[name]]
    repeats = (values[:, columns].diff(dim=0) == 0).all(1).double().mean()
    likeliest: Between = "held" if repeats > 0.5 else "smooth"
    return options[best if misses[best] <= CLEARLY_BETTER * misses[likeliest] else likeliest]


def _misses(charted: ChartedData, steps: int) -> Iterator[float]:
    """What a polynomial ODE, and then a polynomial map, leave of the changes over some steps.

    Each has a term for the mean of each input. That of a held input lags by half a step, which no
    other term can make up for. Summing over several steps averages noise away.
    """
    space, starts = charted.control_space, charted.runs.starts(steps)
    starts = starts[spread(len(starts), STRETCHES)]
    charts = charted.elements[starts]
    states = torch.stack([charted.seen_from(charts, starts + n)[0] for n in range(steps + 1)], 1)
    courses = torch.stack([charted.courses_from(charts, starts + n) for n in range(steps)], 1)
    # Variables of the user's own, and rates, each have their own unit.
    own_units = charted.basis.modes is None or charted.basis.layout.order == 2
    states = (states / states.std((0, 1))).nan_to_num(0, 0, 0) if own_units else states
    mean, deviations, axes = principal_axes(states[:, 0].double())
    points = ((states - mean) @ axes / deviations)[..., : min(COMPONENTS, rank(deviations))]

    size = points.shape[2]
    affordable = (d for d in DEGREES if math.comb(size + d, d) <= min(MOST_TERMS, len(starts) / 4))
    terms = Library.of(Candidates(degree=next(affordable, 1)), size)(points.flatten(0, 1))
    terms = terms.unflatten(0, points.shape[:2])
    forcing = torch.tensor(BOOLE, dtype=torch.float64) @ space.standardised(courses)
    changes = points[:, -1] - points[:, 0]
    for states_seen in ((terms[:, 1:] + terms[:, :-1]) / 2, terms[:, :-1]):
        products = (states_seen[..., : 1 + size, None] * forcing[:, :, None]).flatten(2)
        features = torch.cat([states_seen, products], 2).sum(1)
        weight, bias = affine_fit(features, changes)
        left = (features @ weight + bias - changes).square().mean(0)
        # In a geometric mean, as in a likelihood, a variable that is well explained counts too.
        yield float(left.clamp(min=torch.finfo(torch.float32).eps ** 2).log().mean().exp())
