"""Forecasts at times that need not be whole steps."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.model.code import Code
from symred.model.reduced import ReducedModel

DIGITS = 9
"""A time within 1e-9 steps of a whole step is that step, as 0.3 / 0.1 should be."""
NODES = 4
"""A map is interpolated by the cubic through the nearest steps, which errs by O(dt⁴)."""


def steps_needed(model: ReducedModel, times: NDArray[Any]) -> int:
    """How many whole steps a forecast must make to give its states at these times."""
    steps = (times / model.dt).round(DIGITS)
    if model.dynamics.takes_fractions or not (steps % 1).any():
        return int(steps.max())
    return max(int(steps.max()) + NODES // 2, NODES - 1)


def states_at(
    model: ReducedModel, path: Code, times: NDArray[Any], courses: Tensor | None = None
) -> Tensor:
    """The normalised states (start, time, *state) along a `path` of shape (start, step).

    A dynamics that is continuous in time goes part of the way from the whole step before. So the
    state at one time never depends on which other times are asked for. Any `courses` of the
    inputs reach one step past the path.
    """
    whole, fractions = np.divmod((times / model.dt).round(DIGITS), 1)
    whole, shape = whole.astype(int), (path.shape[0], len(times), *model.layout.shape)
    if model.dynamics.takes_fractions or not fractions.any():
        own = None if courses is None else courses[:, whole]
        return model.states_of(_part_way(model, path[:, whole], fractions, own)).view(shape)

    first = (whole + 1 - NODES // 2).clip(0)
    powers = np.vander(whole + fractions - first, NODES)
    weights = np.linalg.solve(np.vander(np.arange(NODES)).T, powers.T).round(DIGITS + 3)
    states = torch.zeros(shape, dtype=torch.float32 if path.single else torch.float64)
    for node, row in enumerate(torch.from_numpy(weights).to(states)):
        shares = row.view(-1, *[1] * len(model.layout.shape))
        states += shares * model.states_of(path[:, first + node]).view(shape)
    return states


def _part_way(
    model: ReducedModel, code: Code, fractions: NDArray[Any], courses: Tensor | None
) -> Code:
    latent, element, phase = code.latent.copy(), code.element.copy(), code.phase.copy()
    for fraction in np.unique(fractions[fractions > 0]):
        chosen = fractions == fraction
        course = None if courses is None else courses[:, chosen].flatten(0, 1)
        later = model.part_way(code[:, chosen], float(fraction), course)
        latent[:, chosen], phase[:, chosen] = later.latent, later.phase
        element[:, chosen] = later.element
    return replace(code, latent=latent, element=element, phase=phase)
