"""Measurements on single snapshots and single steps."""

import torch

from symred.evaluation.bench import Bench, distances

SNAPSHOTS = 20_000


def reconstruction(bench: Bench) -> dict[str, float]:
    """The mean squared error, and that as a share of the phase-aligned variance."""
    indices = bench.starts(0, SNAPSHOTS)
    total = 0.0
    for states in map(bench.test.read, bench.test.chunks(indices)):
        total += float(distances(states, bench.decode(bench.encode(states))).square().sum())
    mse = total / len(indices) / bench.test.layout.size
    return {"mse": mse, "relative": mse / max(bench.aligned_variance, torch.finfo().tiny)}


def classifier_agreement(bench: Bench) -> dict[str, float]:
    """How often the classifier names the indicator's element, one step after an interior state."""
    model, chart = bench.model, bench.model.chart
    named, true = [], []
    for indices in bench.test.chunks(bench.starts(1, SNAPSHOTS)):
        back = chart.group.inverse[chart.split(bench.test.read(indices))[1]]
        later = chart.group.act(back, chart.align(bench.test.read(indices + 1))[0])
        latents = model.reducer.encode_state(model.basis.project(later), model.layout.order)
        named.append(model.classify(latents))
        true.append(chart.depths(later).argmax(1))
    agrees, exits = (torch.cat(named) == torch.cat(true)).double(), torch.cat(true) != 0
    return {"all": float(agrees.mean()), "exits": float(agrees[exits].mean())}
