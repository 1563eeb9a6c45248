"""One pass over the snapshots, which leaves them in the chart and in the basis."""

import torch
from torch import Tensor

from symred.data.basis import Basis, BasisSettings
from symred.data.charted import ChartedData
from symred.data.trajectories import Trajectories
from symred.interfaces import Chart
from symred.job import progress
from symred.numerics.fourier import unwrap

BASIS_SAMPLE = 16_384


def fit_basis(settings: BasisSettings, chart: Chart, data: Trajectories) -> Basis:
    return Basis.fit(settings, chart.align(data.sample(BASIS_SAMPLE))[0], data.layout, chart.group)


def chart_data(chart: Chart, basis: Basis, data: Trajectories) -> ChartedData:
    action = basis.action(chart.group)
    coordinates = torch.empty(len(data), basis.size)
    elements, phases, overlap = [], [], []
    with progress("charting", len(data)) as bar:
        for indices in data.chunks():
            aligned, phase = chart.align(data.read(indices))
            depths = chart.depths(aligned)
            element = depths.argmax(1)
            coordinates[indices] = action(chart.group.inverse[element], basis.project(aligned))
            elements.append(element)
            phases.append(phase.double())
            overlap.append(_just_outside(depths, chart.overlap) + torch.tensor([indices[0], 0]))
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
        phases=unwrap(torch.cat(phases)),
        overlap=torch.cat(overlap),
    )


def _just_outside(depths: Tensor, reach: float) -> Tensor:
    return ((depths <= 0) & (depths > -reach)).nonzero()
