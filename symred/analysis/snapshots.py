"""Measurements on single snapshots and single steps."""

from collections.abc import Iterator

import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData
from symred.data.controls import moved
from symred.symmetry.domains import deepest

SNAPSHOTS = 20_000
"""Enough to hold the rare events that dominate a mean squared error."""
TIED = 1e-4
"""A depth under which a state is on a boundary, for all that single precision can tell."""


def squared_error(bench: EvaluationData, most: int) -> float:
    """The mean square of the distance from a snapshot to its reconstruction."""
    return float(
        sum((miss * bench.factors).square().sum() for miss in _misses(bench, most))
        / min(most, len(bench.test))
    )


def reconstruction(bench: EvaluationData) -> dict[str, float]:
    """The mean squared error in the state's units, and its share of the phase-aligned variance."""
    normalisation, layout = bench.model.normalisation, bench.test.layout
    squares = sum(miss.double().square().sum(0) for miss in _misses(bench, SNAPSHOTS)) / min(
        SNAPSHOTS, len(bench.test)
    )
    entries = (
        layout.size if normalisation.present is None else layout.order * normalisation.present.sum()
    )
    return {
        "mse": float((squares * normalisation.sizes**2).sum() / entries),
        "relative": float((squares * bench.factors**2).sum()) / bench.aligned_variance,
    }


def _misses(bench: EvaluationData, most: int) -> Iterator[Tensor]:
    for indices in bench.test.chunks(bench.starts(0, most)):
        states, controls = bench.test.read(indices), bench.test.controls_at(indices)
        yield bench.model.states_of(bench.model.code_of(states, controls)) - states


def classifier_agreement(bench: EvaluationData) -> dict[str, float]:
    """How often the classifier names the indicator's element, one step after an interior state."""
    model, chart = bench.parts, bench.chart
    named, true = [], []
    for indices in bench.test.chunks(bench.starts(1, SNAPSHOTS)):
        _, elements, phases = chart.split(bench.test.read(indices))
        later, own, _ = chart.split(chart.align(bench.test.read(indices + 1), near=phases)[0])
        later = chart.group.act(chart.group.table[chart.group.inverse[elements], own], later)
        back = chart.group.inverse[elements]
        controls = moved(chart.control_action, back, bench.test.controls_at(indices + 1))
        latents = model.reducer.encode_state(
            model.basis.project(later), model.layout.order, controls
        )
        depths = chart.depths(later)
        clear = depths.amax(1) > TIED  # A state that a symmetry fixes has no one element.
        named.append(bench.model.classify(latents, controls)[clear])
        true.append(deepest(depths)[clear])
    agrees, exits = (torch.cat(named) == torch.cat(true)).double(), torch.cat(true) != 0
    return {"all": float(agrees.mean()), "exits": float(agrees[exits].mean())}
