"""Trial forecasts, which decide whether a model needs a fence."""

import torch
from torch import Tensor

from symred.data.trajectories import spread
from symred.interfaces import LatentData
from symred.model.code import Code
from symred.model.fence import Fence
from symred.model.reduced import ReducedModel

STARTS, STEPS_AT_ONCE = 8, 500
"""A step of so few forecasts costs no more than a step of one. They stop once one has strayed."""
MOST_LATENTS = 16_384
"""Sixteen for each box of the fence."""
MOST_COORDINATES = 32
"""In more, the data is too sparse for boxes to outline it."""
BEYOND = 0.2
"""A forecast strays if a latent passes the data's range by this share of that range."""
LATE, GROWN = 0.1, 0.02
"""Data whose last tenth is 2% larger than all before it is still growing, and rightly leaves."""


def fenced(model: ReducedModel, data: LatentData, steps: int) -> ReducedModel:
    """The model, with a fence if free forecasts of that many `steps` leave the data's range."""
    # Other inputs rightly drive a state where the data never was.
    if model.dimension * model.layout.order > MOST_COORDINATES or model.layout.inputs:
        return model
    charted, runs = data.charted, data.charted.runs
    snapshots, charts = charted.members[spread(len(charted.members), MOST_LATENTS)].T
    latents = data.seen_from(charts, snapshots)[0].double()
    run = torch.bucketize(snapshots.contiguous(), runs.firsts, right=True) - 1
    is_late = runs.remaining[snapshots] < LATE * torch.tensor(runs.lengths)[run]
    sizes = ((latents - latents.mean(0)) / latents.std(0)).nan_to_num().norm(dim=1)
    if sizes.max() > (1 + GROWN) * sizes.where(~is_late, 0).max():
        return model
    now, later = data.segments(1, MOST_LATENTS)[0].unbind(1)
    rows = spread(len(now), STARTS)
    starts, own_charts = data.origins(1, MOST_LATENTS)[rows].T
    controls = charted.controls_from(own_charts, starts)
    if not _strays(model, now[rows].double(), controls, latents, steps):
        return model
    if charted.controls is not None:
        # The boxes are to span the gaps between the values of the parameters.
        run = charted.controls[snapshots].unique(dim=0, return_inverse=True)[1]
    return model.replace(fence=Fence.around(latents, run, later - now))


def _strays(
    model: ReducedModel, starts: Tensor, controls: Tensor, latents: Tensor, steps: int
) -> bool:
    low, high = latents.aminmax(dim=0)
    identity = torch.zeros(len(starts), dtype=torch.long)
    phases = starts.new_zeros(len(starts), len(model.chart.modes))
    code = Code.of(
        (starts, identity, phases, identity, identity[:, None][:, :0], controls), (len(starts),)
    )
    for done in range(0, steps, STEPS_AT_ONCE):
        path = model.path_from(code, min(STEPS_AT_ONCE, steps - done))
        reach = (torch.from_numpy(path.latent) - (low + high) / 2).abs()
        if not (reach <= (0.5 + BEYOND) * (high - low)).all():
            return True
        code = path[:, -1]
    return False
