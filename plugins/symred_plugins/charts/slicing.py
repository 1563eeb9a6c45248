"""Picking, from the data, a slice that stays clear of its border.

The border is where the slicing mode vanishes. Near it the phase, and with it the pattern, swings
wildly from one snapshot to the next.
"""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice, product

import torch
from torch import Tensor

import symred
from symred.data.trajectories import Trajectories
from symred.numerics.fourier import wrap
from symred.symmetry.finite_group import FiniteGroup, Map
from symred.symmetry.slices import ROTATION, SliceMode, phases_of, turning

logger = logging.getLogger("symred")

STEPS = 8192
HIGHEST_MODE = 8
PROFILES, PROFILE_SAMPLE = 3, 256
CALM = 1e-3
"""A first mode with less unrest than this is kept without a search."""
MOST_COMBINATIONS = 200


def choose_slice(
    data: Trajectories, symmetry: symred.SymmetryGroup, group: FiniteGroup, mode: int | None
) -> list[SliceMode]:
    """The calmest modes, one for each shift, whose slice `group` maps onto itself."""
    first, generators = symmetry.first_modes, group.generators.values()
    calm = mode in (None, 1) and all(value < CALM for value in unrest(data, first))
    if calm and _is_kept(first, symmetry, generators):
        return first
    ranked = []
    for shift in symmetry.shifts:
        candidates = list(_candidates(data, symmetry, group, shift, mode))
        # Every higher mode multiplies the group, so it has to be clearly calmer.
        costs = [
            (value + CALM) * c.mode**2
            for value, c in zip(unrest(data, candidates), candidates, strict=True)
        ]
        ranked.append(sorted(zip(costs, candidates, strict=True), key=lambda pair: pair[0]))
    for combination in islice(
        sorted(product(*ranked), key=lambda c: sum(cost for cost, _ in c)), MOST_COMBINATIONS
    ):
        if _is_kept(modes := [candidate for _, candidate in combination], symmetry, generators):
            for shift, chosen in zip(symmetry.shifts, modes, strict=True):
                if chosen.mode > 1 and not mode:
                    logger.info(
                        "Slicing along %s on mode %d: lower ones come near zero.",
                        shift,
                        chosen.mode,
                    )
            return modes
    raise symred.UserError(
        "No slice was found that the finite group maps onto itself. Set chart=slice."
    )


def unrest(data: Trajectories, modes: list[SliceMode]) -> list[float]:
    """For each mode, about the share of steps that turn it by a radian or more."""
    return [float(turned.clamp(max=1).pow(4).mean()) for turned in turning(data, modes, STEPS)]


def _candidates(
    data: Trajectories,
    symmetry: symred.SymmetryGroup,
    group: FiniteGroup,
    shift: str,
    mode: int | None,
) -> Iterator[SliceMode]:
    layout, rotates = data.layout, ROTATION in symmetry.shifts
    translated = [layout.dim(name) for name in symmetry.shifts if name != ROTATION]
    sample = layout.values(
        group.images(data.sample(max(8, PROFILE_SAMPLE // len(group)))).flatten(0, 1)
    ).double()

    def profiles(fields: Tensor) -> Tensor:
        """The leading shapes of complex fields along the axes that are not translated."""
        fields = fields.mean(translated, keepdim=True) if translated else fields
        shapes = torch.linalg.svd(fields.flatten(1), full_matrices=False)[2][:PROFILES]
        return shapes.conj().resolve_conj().view(-1, *fields.shape[1:])  # type: ignore[no-any-return]

    if shift == ROTATION:
        yield SliceMode.of(layout, shift)
        for profile in profiles(torch.view_as_complex(sample.contiguous())[..., None]):
            yield SliceMode.of(layout, shift, profile=profile.conj())
        return
    highest = min(HIGHEST_MODE, (layout.axis(shift).size - 1) // 2)
    for m in [mode] if mode else range(1, max(highest, 1) + 1):
        if not rotates:
            yield SliceMode.of(layout, shift, m)
            shapes = profiles(sample * layout.wave({shift: m}))
            if shapes[0].numel() > 1:
                yield from (SliceMode.of(layout, shift, m, profile) for profile in shapes)
        yield SliceMode.of(layout, shift, m, squared=True)


def _is_kept(
    modes: list[SliceMode], symmetry: symred.SymmetryGroup, generators: Iterable[Map]
) -> bool:
    """Whether each generator moves all of the slice by one shift."""
    layout, probes = symmetry.layout, symmetry.probes(3)
    aligned = symmetry.shift(probes, -phases_of(modes, layout.values(probes)))
    periods = torch.tensor([2 * torch.pi / mode.mode for mode in modes], dtype=torch.float64)
    offsets = (phases_of(modes, layout.values(generator(aligned))) for generator in generators)
    return all(bool((wrap(offset - offset[0], periods).abs() < 1e-6).all()) for offset in offsets)
