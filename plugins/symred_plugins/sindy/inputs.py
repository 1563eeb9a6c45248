"""Inputs in a weak form, where a sum over the samples stands for an integral in time."""

import torch
from torch import Tensor

from symred.data.controls import ControlSpace
from symred.numerics.differences import BOOLE

FROM_MEANS = (-1 / 12, 7 / 12, 7 / 12, -1 / 12)
"""A function's value at a sample, to fourth order, from its means over the four nearest steps."""


def felt(space: ControlSpace, courses: Tensor) -> Tensor:
    """The controls (window, time, control) to sum, from the `courses` of the steps that follow.

    An input that jumps or bends at its samples acts through its means over the steps. Any other
    control keeps its samples.
    """
    means, times = courses.new_tensor(BOOLE) @ courses, torch.arange(courses.shape[1])
    near = [means[:, (times + step).clamp(0, len(times) - 2)] for step in (-2, -1, 0, 1)]
    rough = torch.stack(near, 3) @ courses.new_tensor(FROM_MEANS)
    kinds = [space.between.get(name, "smooth") for name in space.names]
    return courses[:, :, 0].where(torch.tensor([kind == "smooth" for kind in kinds]).bool(), rough)
