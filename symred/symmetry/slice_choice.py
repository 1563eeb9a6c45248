"""Picking, from the data, a slice that stays clear of its border."""

import logging
from collections.abc import Iterable
from itertools import islice, product

import torch

from symred.data.trajectories import Trajectories
from symred.errors import UserError
from symred.numerics.fourier import wrap
from symred.symmetry.finite_group import FiniteGroup, Map
from symred.symmetry.group import Symmetry
from symred.symmetry.slices import Mode, phases_of, turning

STEPS = 8192
"""Steps of the data to look at: enough to see several jumps at the rate `RARE`."""
PROFILE_SAMPLE = 256
"""Snapshots, with their images, from which the leading profiles are taken."""
RARE = 1e-3
"""A jump rate that does a fit no harm. A first mode under it is kept without a search."""
MOST_COMBINATIONS = 200
"""With several shifts, the combinations of modes beyond the best few hundred are all poor."""


def choose_slice(
    data: Trajectories, symmetry: Symmetry, group: FiniteGroup, mode: int | None
) -> list[Mode]:
    """One mode for each continuous action: those whose phases jump least in the data, among the
    slices that `group` maps onto themselves. `mode` fixes the number of the Fourier mode."""
    first, generators = symmetry.first_modes, group.generators.values()
    # A weak mode would magnify the errors of interpolation, however smoothly it turns.
    plain = mode in (None, 1) and all(action.is_exact for action in symmetry.actions)
    if (
        plain
        and max(jump_rates(data, first), default=0) < RARE
        and _is_kept(first, symmetry, generators)
    ):
        return first
    sample = group.images(data.sample(max(8, PROFILE_SAMPLE // len(group)))).flatten(0, 1)
    ranked = []
    for action in symmetry.actions:
        modes = list(
            action.slice_modes(symmetry.actions, data.layout.values(sample).double(), mode)
        )
        # Mode m makes the finite group m times as large, so it has to be clearly better.
        costs = [
            (r + RARE) * m.mode**2 for r, m in zip(jump_rates(data, modes), modes, strict=True)
        ]
        ranked.append(sorted(zip(costs, modes, strict=True), key=lambda pair: pair[0]))
    combinations = sorted(product(*ranked), key=lambda pairs: sum(cost for cost, _ in pairs))
    for combination in islice(combinations, MOST_COMBINATIONS):
        if _is_kept(modes := [candidate for _, candidate in combination], symmetry, generators):
            for name, chosen in zip(symmetry.shifts, modes, strict=True):
                if chosen.mode > 1 and not mode:
                    logging.getLogger("symred").info(
                        "Slicing along %s on mode %d: lower ones come near zero.", name, chosen.mode
                    )
            return modes
    raise UserError("No slice was found that the finite group maps onto itself. Set chart=slice.")


def jump_rates(data: Trajectories, modes: list[Mode]) -> list[float]:
    """For each mode, the mean of min(1, |Δθ|)⁴ over the steps, where Δθ is the angle that it turns
    by. This is a smooth count of the share of steps that turn it by a radian or more."""
    return [float(angles.clamp(max=1).pow(4).mean()) for angles in turning(data, modes, STEPS)]


def _is_kept(modes: list[Mode], symmetry: Symmetry, generators: Iterable[Map]) -> bool:
    """Whether each generator moves all of the slice by one shift."""
    layout, probes = symmetry.layout, symmetry.probes(3)
    aligned = symmetry.shift(probes, -phases_of(modes, layout.values(probes)))
    periods = torch.tensor([2 * torch.pi / mode.mode for mode in modes], dtype=torch.float64)
    offsets = (phases_of(modes, layout.values(generator(aligned))) for generator in generators)
    return all(bool((wrap(offset - offset[0], periods).abs() < 1e-6).all()) for offset in offsets)
