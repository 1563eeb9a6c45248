"""neuraloperator: a Fourier neural operator that gives the change over one step."""

import math
import time
from functools import partial

import torch
from neuralop.models import FNO

from .entries import Entry, iterated

SECONDS, PILOT_SECONDS = 60, 4
"""The processor time of the training, and of a trial of each learning rate."""
CHECKPOINTS = (0.125, 0.25, 0.5, 1.0)
RATES = (3e-3, 1e-2)
SIZES = {1: {"hidden_channels": 24, "n_layers": 3}, 2: {"hidden_channels": 16, "n_layers": 3}}
"""By the number of axes. Larger networks would take too few steps in the time."""
VALUES_A_BATCH = 2048


def entries(case):
    def pilot_error(rate):
        *_, last = _training(case, rate, PILOT_SECONDS)
        return case.validation_error(last.forecast)

    yield from _training(case, min(RATES, key=pilot_error), SECONDS)


def _training(case, rate, budget):
    torch.manual_seed(0)
    fields = torch.from_numpy(case.train).float()[:, None]
    size, change, shape = fields.std(), fields.diff(dim=0).std(), fields.shape[2:]
    modes = tuple(points // 2 for points in shape)
    # Only a forced flow has a law that depends on the place.
    embedding = None if case.forcing is None else "grid"
    network = FNO(modes, 1, 1, positional_embedding=embedding, **SIZES[len(shape)])
    optimizer = torch.optim.Adam(network.parameters(), rate)
    batch, seconds, steps = max(2, VALUES_A_BATCH // shape.numel()), 0.0, 0

    def step(states):
        return states + change * network(states / size)

    for share in CHECKPOINTS:
        while seconds < share * budget:
            started = time.process_time()
            optimizer.param_groups[0]["lr"] = rate * math.cos(math.pi / 2 * seconds / budget) ** 2
            rows = torch.randint(len(fields) - 1, (batch,))
            misses = (step(fields[rows]) - fields[rows + 1]) / change
            optimizer.zero_grad()
            misses.flatten(1).norm(dim=1).mean().backward()
            optimizer.step()
            seconds, steps = seconds + time.process_time() - started, steps + 1
        settings = f"rate {rate}, {steps} steps"
        yield Entry("FNO", settings, shape.numel(), seconds, partial(_forecast, case, step))


@torch.no_grad()
def _forecast(case, step, pasts):
    return iterated(step, torch.from_numpy(pasts[:, -1:]).float(), case.lead).numpy()
