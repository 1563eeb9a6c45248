"""When a forecast carries its pattern to the end of an open axis."""

import torch
from torch import Tensor

from symred.data.trajectories import chunk_length
from symred.model.code import Code
from symred.model.reduced import ReducedModel


def arrivals(model: ReducedModel, path: Code) -> dict[str, Tensor]:
    """For each open axis, the first step at which each forecast reaches an end; inf if none does.

    The pattern's width is taken where the forecast comes nearest to that end.
    """
    exact, steps, found = model.in_precision(torch.float64), path.shape[-1], {}
    for column, action in enumerate(exact.chart.symmetry.actions[: len(exact.chart.modes)]):
        if not action.has_ends:
            continue
        codes = Code.of(path.flat(), (path.element.size,))
        phases = codes.flat()[2][:, column].view(-1, steps).nan_to_num()
        reached = torch.zeros_like(phases, dtype=torch.bool)
        for side, sign in enumerate((-1, 1)):
            nearest = steps * torch.arange(len(phases)) + (sign * phases).argmax(1)
            chunks = (codes[rows.numpy()] for rows in nearest.split(chunk_length(model.layout)))
            limits = torch.cat([action.room(_unshifted(exact, code))[:, side] for code in chunks])
            reached |= sign * (phases - limits[:, None]) > 0
        found[action.name] = reached.double().argmax(1).double().where(reached.any(1), torch.inf)
    return found


def _unshifted(model: ReducedModel, code: Code) -> Tensor:
    return model.basis.expand(model.action(code.flat()[1], model.coordinates_of(code)))
