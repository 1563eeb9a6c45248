"""How large a term the equations could lack, for all that their residual shows."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from symred.data.trajectories import spread
from symred_plugins.sindy.fields.record import Record
from symred_plugins.sindy.fields.stepping import Integrator, substeps_for

STEPS, STEP_VALUES = 64, 1 << 16
"""The single steps to take, or fewer with this many numbers in all."""
STEP_ERROR, STEP_CARRIED = 1e-3, 0.95
"""Of a step's change: the error of integrating it, and the share in the modes that are watched."""
DAMPING = 2.0
"""Over a step, the dynamics damps the mean square of a term's effect by up to this factor."""


def beyond_noise(
    missed: Tensor, noise: Tensor, motion: Tensor, samples: int, carried: float
) -> float:
    """From the mean squares in each mode: what is missed beyond noise, and a standard error of
    that, over the motion. Only the strongest modes count, which hold the share `carried` of it."""
    motion, order = motion.sort(descending=True)
    main = order[: 1 + int((motion.cumsum(0) < carried * motion.sum()).sum())]
    error = noise[main].norm() * math.sqrt(2 / samples)
    return float(((missed - noise)[main].sum().clamp(min=0) + error) / motion.sum())


def unseen_in_steps(integrator: Integrator, record: Record, rng: np.random.Generator) -> float:
    """`beyond_noise` for single steps from the data. Unlike the weak form, this has no error of its
    own where the snapshots are too far apart to follow the fastest motion."""
    count = max(4, min(STEPS, STEP_VALUES // record.grid.layout.size))
    now, later = record.modes[spread(len(record.modes), count), :2].unbind(1)
    draw = torch.view_as_complex(torch.from_numpy(rng.standard_normal((*now.shape, 2))))
    draw = draw * (record.noise[:, None] / 2).sqrt()
    starts = torch.cat([now, now + draw]) * record.is_signal
    substeps = substeps_for(
        partial(integrator.advance, starts[:2], record.dt), starts[:2], STEP_ERROR
    )
    own, nudged = integrator.advance(starts, record.dt, substeps).chunk(2)
    missed, carried, motion = (
        part.abs().square().mean(0) for part in (own - later, nudged - own, later - now)
    )
    fields = zip(missed, carried + record.noise[:, None], motion, strict=True)
    shares = torch.tensor([beyond_noise(*field, len(now), STEP_CARRIED) for field in fields])
    return DAMPING * float(shares.nan_to_num(math.inf).max())
