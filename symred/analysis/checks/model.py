"""Laws of a fitted chart and model."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from symred.analysis.checks.symmetry import within
from symred.data.trajectories import Trajectories
from symred.interfaces import Chart, Finding
from symred.io.storage import read_model, write_model
from symred.model import ReducedModel
from symred.numerics.ode import jvp
from symred.symmetry.slices import turning

SAMPLE = 16
"""States to try. A broken component fails on any one of them."""
MOST_JUMPS = 0.02
"""A slice is healthy if at most this share of the steps turn its mode by over a radian."""


def chart_checks(chart: Chart, data: Trajectories) -> Iterator[Finding]:
    """Whether the chart's round trip closes, copies share a pattern, and its slice is regular."""
    probes, exact = chart.symmetry.probes(SAMPLE), chart.to(torch.float64)
    patterns, elements, phases = exact.split(probes)
    yield within(
        "The chart's join undoes its split", exact.join(patterns, elements, phases), probes, 1e-5
    )
    if len(chart.equivariance_group) > 1:
        copies = exact.split(chart.equivariance_group.images(probes[:1])[0])[0]
        yield within(
            "Symmetric copies have one pattern", copies, patterns[:1].expand_as(copies), 1e-5
        )
    if modes := chart.modes:
        jumps = (turning(data, modes, len(data)) > 1).any(0)
        numbers = ", ".join(str(mode.mode) for mode in modes)
        detail = f"{int(jumps.sum())} of {len(jumps):,} steps turn mode {numbers} by over a radian"
        yield Finding(
            "The slice stays clear of its border",
            bool(jumps.double().mean() <= MOST_JUMPS) or None,
            detail,
        )


def model_checks(model: ReducedModel, data: Trajectories) -> Iterator[Finding]:
    """Whether the encoder is differentiable, derivatives fit the data, and saving loses nothing."""
    states, exact, order = data.sample(SAMPLE), model.to(torch.float64), model.layout.order
    coordinates = exact.basis.project(exact.chart.split(states.double())[0])
    direction = coordinates.roll(1, 0) - coordinates
    controls = data.controls_at(data.sample_indices(SAMPLE))
    encode = partial(exact.reducer.encode_state, order=order, controls=controls)
    estimate = (
        encode(coordinates + 1e-6 * direction) - encode(coordinates - 1e-6 * direction)
    ) / 2e-6
    yield within(
        "The encoder carries derivatives", jvp(encode, coordinates, direction)[1], estimate, 1e-3
    )
    if data.derivatives:
        yield _given_derivatives(data)

    def forecast(with_: ReducedModel) -> Tensor:
        return with_.states_of(with_.path_from(with_.code_of(states, controls), 2)).nan_to_num()

    with tempfile.TemporaryDirectory() as folder:
        write_model(model, Path(folder))
        yield within(
            "A saved model forecasts the same",
            forecast(read_model(type(model), Path(folder))),
            forecast(model),
            0,
        )


def _given_derivatives(data: Trajectories) -> Finding:
    """By the trapezoidal rule; snapshots too far apart for it leave the question open."""
    assert data.derivatives
    starts = data.runs.starts(1)[data.sample_indices(256).clamp(max=len(data.runs.starts(1)) - 1)]
    before, after = data.derivatives(starts), data.derivatives(starts + 1)
    change = (data.read(starts + 1) - data.read(starts)) / data.dt
    finding = within(
        "The derivatives are those of the snapshots", (before + after) / 2, change, 0.2
    )
    coarse = (after - before).norm() > 0.7 * before.norm()
    return (
        Finding(finding.law, None, "the snapshots are too far apart to tell") if coarse else finding
    )
