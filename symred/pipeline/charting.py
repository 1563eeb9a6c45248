"""One pass over the snapshots, which leaves them in the chart and in the basis."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from symred.data.basis import Basis, BasisSettings
from symred.data.charted import ChartedData
from symred.data.trajectories import Trajectories
from symred.interfaces import Chart
from symred.interfaces.indicator import deepest, just_outside
from symred.job import progress
from symred.memory import require_memory
from symred.numerics.ode import carry

BASIS_SAMPLE = 16_384


def aligned(
    chart: Chart, data: Trajectories, indices: Tensor, before: Tensor | None = None
) -> tuple[Any, Any]:
    """(patterns, phases) of some snapshots; and their time derivatives, if the data has any."""
    states = data.read(indices)
    align = partial(chart.align, near=chart.follow(states, before))
    return (
        carry(align, states, data.derivatives(indices))
        if data.derivatives
        else (align(states), None)
    )


def fit_basis(settings: BasisSettings, chart: Chart, data: Trajectories, noise: Tensor) -> Basis:
    pieces = [
        aligned(chart, data, chunk) for chunk in data.chunks(data.sample_indices(BASIS_SAMPLE))
    ]
    patterns = torch.cat([values[0] for values, _ in pieces])
    rates = torch.cat([rates[0] for _, rates in pieces if rates]) if data.derivatives else None
    return Basis.fit(settings, patterns, rates, data.layout, chart.group, noise)


def chart_data(chart: Chart, basis: Basis, data: Trajectories) -> ChartedData:
    action = basis.action(chart.group)
    require_memory(3 * 4 * len(data) * basis.size, f"Fitting to {len(data):,} snapshots")
    coordinates = torch.empty(len(data), basis.size)
    derivatives = torch.empty(len(data) if data.derivatives else 0, basis.size + len(chart.modes))
    elements, overlap = [], []
    phases: list[Tensor] = []
    with progress("charting", len(data)) as bar:
        for indices in data.chunks():
            (patterns, phase), rates = aligned(chart, data, indices, phases[-1] if phases else None)
            depths = chart.depths(patterns)
            back = chart.group.inverse[deepest(depths)]
            coordinates[indices] = action(back, basis.project(patterns))
            if rates:
                rate = action(back, basis.project_linearly(rates[0]), linearly=True)
                drift = (chart.turns[back] * rates[1][:, None]).sum(2).float()
                derivatives[indices] = torch.cat([rate, drift], 1)
            elements.append(chart.group.inverse[back])
            phases.append(phase.double())
            overlap.append(just_outside(depths, chart.overlap) + torch.tensor([indices[0], 0]))
            bar.update(len(indices))
    return ChartedData(
        basis=basis,
        action=action,
        table=chart.group.table,
        turns=chart.turns,
        lengths=list(data.runs.lengths),
        dt=data.dt,
        coordinates=coordinates,
        elements=torch.cat(elements),
        phases=torch.cat(phases),
        overlap=torch.cat(overlap),
        derivatives=derivatives if data.derivatives else None,
    )
