"""One pass over the snapshots, which leaves them in the chart and in the basis."""

from typing import Any

import torch
from torch import Tensor

from symred.data.basis import Basis, BasisSettings
from symred.data.charted import ChartedData
from symred.data.normalisation import Normalisation
from symred.data.trajectories import Trajectories
from symred.errors import UserError
from symred.interfaces import Chart
from symred.job import progress
from symred.machine import require_memory
from symred.model.basis import basis_of
from symred.numerics.fourier import wrap
from symred.numerics.ode import jvp
from symred.symmetry.domains import just_outside
from symred.symmetry.representation import group_in_basis, maps_in_basis

BASIS_SAMPLE = 16_384
"""Snapshots that the basis is fitted to: 64 for each of the most modes that it keeps by default."""
SMOOTHER = 4
"""The mean pattern is free of noise. But it has been interpolated already, and so errs at most half
as much as a snapshot does."""
CONSISTENT_WITHIN = 1e-4
"""Far above the rounding of a chart that was fitted in single precision, and far below a slip."""


def require_consistent(chart: Chart) -> None:
    """Refuse a chart whose own `split` and `join` disagree with each other or with its group."""
    chart, states = chart.to(torch.float64), chart.symmetry.probes(8)
    patterns, elements, phases = chart.split(states)
    if phases.shape != (len(states), len(chart.modes)) or elements.max() >= len(chart.group):
        raise UserError(
            "A chart must give one phase for each of its `modes`, and elements of its `group`."
        )
    moved = chart.group.act(last := len(chart.group) - 1, patterns)
    requirements = {
        "`join` must undo `split`": (chart.join(patterns, elements, phases), states),
        "patterns must lie in its slice": (chart.align(patterns)[0], patterns),
        "`join` must act with an element as its `group` does": (
            chart.join(moved, 0 * elements, phases),
            chart.join(patterns, 0 * elements + last, phases),
        ),
    }
    for requirement, (found, expected) in requirements.items():
        if not (found - expected).norm() <= CONSISTENT_WITHIN * expected.norm():
            raise UserError(f"The chart {type(chart).__name__} is broken: its {requirement}.")


def split_along(
    chart: Chart, data: Trajectories, indices: Tensor, before: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor, Any]:
    """`chart.split` with phases that do not jump; and any rates of patterns and phases."""
    states = data.read(indices)
    followed = chart.follow(states, before)
    # On a higher mode, that phase may differ from the chart's own by a part of a turn.
    turned = any(mode.mode > 1 for mode in chart.modes)

    def split(states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return chart.split(chart.symmetry.shift(states, -followed) if turned else states)

    if data.derivatives:
        (patterns, elements, phases), tangents = jvp(split, states, data.derivatives(indices))
        rates = tangents[0], tangents[2]
    else:
        (patterns, elements, phases), rates = split(states), None
    return patterns, elements, followed + (phases if turned else wrap(phases - followed)), rates


def fit_basis(
    settings: BasisSettings,
    chart: Chart,
    data: Trajectories,
    noise: Tensor,
    normalisation: Normalisation,
) -> Basis:
    """Fit to a sample of the patterns; `noise` is the deviation at each of their entries."""
    indices = data.survey_indices(BASIS_SAMPLE)
    patterns = torch.empty(len(indices), *data.layout.shape)
    rates = torch.empty_like(patterns) if data.derivatives else None
    for rows in data.chunks(torch.arange(len(indices))):
        patterns[rows], _, _, slopes = split_along(chart, data, indices[rows])
        if rates is not None:
            rates[rows] = slopes[0]
    blur = SMOOTHER * chart.blur(patterns.mean(0, keepdim=True))
    group, actions = chart.group, []
    if settings.compress and chart.commuting():
        group, actions = chart.symmetry.finite, chart.symmetry.actions
    return basis_of(
        settings, patterns, rates, data.layout, group, noise, normalisation, actions, blur
    )


def chart_data(
    chart: Chart, basis: Basis, data: Trajectories, matrices: bool = False
) -> ChartedData:
    """Split every snapshot, and project its pattern on the basis.

    With `matrices`, the maps that the chart asks a law to commute with are written in the basis.
    """
    action = group_in_basis(chart.group, basis)
    require_memory(3 * 4 * len(data) * basis.size, f"Fitting to {len(data):,} snapshots")
    coordinates = torch.empty(len(data), basis.size)
    derivatives = torch.empty(len(data) if data.derivatives else 0, basis.size + len(chart.modes))
    elements, overlap = [], []
    phases: list[Tensor] = []
    with progress("charting", len(data)) as bar:
        for indices in data.chunks():
            patterns, element, phase, rates = split_along(
                chart, data, indices, phases[-1] if phases else None
            )
            coordinates[indices] = basis.project(patterns)
            if rates:
                drift = (chart.phase_action[chart.group.inverse[element]] * rates[1][:, None]).sum(
                    2
                )
                derivatives[indices] = torch.cat(
                    [basis.project_linearly(rates[0]), drift.float()], 1
                )
            elements.append(element)
            phases.append(phase.double())
            rows, beyond = just_outside(chart.depths(patterns), chart.overlap).T
            overlap.append(
                torch.stack([indices[rows], chart.group.table[element[rows], beyond]], 1)
            )
            bar.update(len(indices))
    return ChartedData(
        basis=basis,
        action=action,
        commuting=maps_in_basis(maps, basis) if matrices and (maps := chart.commuting()) else None,
        table=chart.group.table,
        phase_action=chart.phase_action,
        lengths=list(data.runs.lengths),
        dt=data.dt,
        coordinates=coordinates,
        elements=torch.cat(elements),
        phases=torch.cat(phases),
        overlap=torch.cat(overlap),
        derivatives=derivatives if data.derivatives else None,
    )
