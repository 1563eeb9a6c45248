"""Measurements on single snapshots and single steps."""

import torch

from symred.evaluation.bench import Bench, distances
from symred.interfaces.indicator import deepest

SNAPSHOTS = 20_000
TIED = 1e-4


def reconstruction(bench: Bench) -> dict[str, float]:
    """The mean squared error, and that as a share of the phase-aligned variance."""
    indices = bench.starts(0, SNAPSHOTS)
    total = 0.0
    for states in map(bench.test.read, bench.test.chunks(indices)):
        total += float(distances(states, bench.decode(bench.encode(states))).square().sum())
    mse = total / len(indices) / bench.test.layout.size
    return {"mse": mse, "relative": mse / bench.aligned_variance}


def classifier_agreement(bench: Bench) -> dict[str, float]:
    """How often the classifier names the indicator's element, one step after an interior state."""
    model, chart = bench.model, bench.model.chart
    named, true = [], []
    for indices in bench.test.chunks(bench.starts(1, SNAPSHOTS)):
        _, elements, phases = chart.split(bench.test.read(indices))
        later = chart.align(bench.test.read(indices + 1), near=phases)[0]
        later = chart.group.act(chart.group.inverse[elements], later)
        latents = model.reducer.encode_state(model.basis.project(later), model.layout.order)
        depths = chart.depths(later)
        clear = depths.amax(1) > TIED  # A state that a symmetry fixes has no one element.
        named.append(model.classify(latents)[clear])
        true.append(deepest(depths)[clear])
    agrees, exits = (torch.cat(named) == torch.cat(true)).double(), torch.cat(true) != 0
    return {"all": float(agrees.mean()), "exits": float(agrees[exits].mean())}
