"""Fitting the basis: the POD of the patterns and of all their images under the chart's group."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from symred.data.basis import Basis, BasisSettings
from symred.data.layout import Layout
from symred.data.normalisation import Normalisation
from symred.data.trajectories import CHUNK_VALUES
from symred.errors import UserError
from symred.numerics.pod import modes_needed, past_ties, pod, snapshot_pod, whole_pairs
from symred.symmetry.actions import ContinuousAction
from symred.symmetry.finite_group import FiniteGroup, Map

MOST_UNCOMPRESSED = 4096
"""Each element acts on the coordinates by a square matrix, which takes 67 MB at this size."""
FAR_FROM_ZERO = 30
"""A variable this many of its deviations from zero loses too many digits in single precision."""
ORDINARY_SIZES = (1e-6, 1e6)
"""Beyond these, powers of a variable could leave the range of single precision."""
ABOVE_NOISE = 1.3
"""A mode must exceed the energy that noise can reach by this factor, since the level of the noise
is itself known only to about a tenth."""
ROUNDING = 5e-7
"""What single precision and a shift leave in a normalised pattern, even in a constant one."""
MOST_BLURRED = 0.99
"""Of the variance. Below 1, so that a mode is kept however little the patterns vary."""
WIDEST_COVARIANCE, ROWS_A_BLOCK = 1536, 512
"""Narrow patterns are decomposed at once, and wider ones in blocks, which is quicker for them."""
WIDEST_COPY, SPARE = 1 << 16, 10
"""Yet wider ones are never copied, and only those modes are formed that could be kept: the ones
above the noise, down to a tolerance that is SPARE times as strict."""


def basis_of(
    settings: BasisSettings,
    patterns: Tensor,
    derivatives: Tensor | None,
    layout: Layout,
    group: FiniteGroup,
    noise: Tensor,
    normalisation: Normalisation,
    actions: Sequence[ContinuousAction] = (),
    blur: float = 0.0,
) -> Basis:
    """The basis of the patterns, their derivatives, and all their images under `group`.

    The group then maps the span to itself, as do any continuous `actions`. `noise` is the deviation
    of the white noise at each entry, and modes that hold no more than that are left out. So are
    those within the `blur`, the squared error of interpolation in a pattern. To save memory, the
    patterns and their derivatives are overwritten.
    """
    if torch.equal(patterns, patterns[:1].expand_as(patterns)):
        raise UserError("All the snapshots have one pattern: there is nothing to model.")
    if not settings.compress:
        if len(group) > 1 and layout.size > MOST_UNCOMPRESSED:
            raise UserError(f"States of over {MOST_UNCOMPRESSED} values need basis.compress.")
        return _uncompressed(layout, normalisation)

    blurred = blur / layout.values(patterns).var(0).sum() if blur else 0.0
    tolerance = max(settings.tolerance, min(float(blurred), MOST_BLURRED))
    mean = _sum(patterns, lambda rows: rows.sum(0, keepdim=True)) / len(patterns)
    for action in actions:
        mean = action.mean(mean)
    mean = layout.values(group.images(mean).mean(1)).flatten()
    room = 2 * settings.most_modes + len(group)
    parts, weights = _parts(patterns, derivatives, mean)
    variances = torch.tensor(weights[: layout.order]) ** 2 @ (noise.view(-1, len(mean)) ** 2)
    edge = (1 + (len(mean) / len(patterns)) ** 0.5) ** 2  # Marchenko and Pastur (1967).

    def worth_forming(energies: Tensor) -> int:
        clear = int((energies > edge * len(patterns) * variances.mean()).sum())
        return max(1, min(room, clear, modes_needed(energies, tolerance / SPARE)))

    def decomposed(
        blocks: Iterable[Tensor], count: Callable[[Tensor], int]
    ) -> tuple[Tensor, Tensor]:
        return snapshot_pod(blocks, count) if len(mean) > WIDEST_COPY else pod(blocks, room)

    rows = len(patterns) if len(mean) <= WIDEST_COVARIANCE else ROWS_A_BLOCK
    energies, modes = decomposed((b for part in parts for b in part.split(rows)), worth_forming)
    elements: list[Map] = [partial(group.act_linearly, g) for g in range(len(group))]
    for maps in [*map(_even_turns, actions), elements] if len(group) > 1 or actions else ():
        # Images of the few weighted modes stand in for images of all the snapshots.
        factor = modes.mul_((energies / len(maps)).sqrt()[:, None]).unflatten(1, layout.field_shape)
        states = factor if layout.order == 1 else torch.stack([factor, factor], 1)
        images = (layout.values(move(states)).flatten(1) for move in maps)
        energies, modes = decomposed(images, lambda _: room)

    floor = len(patterns) * modes.square() @ (variances + ROUNDING**2).to(modes)
    above_noise = (energies > ABOVE_NOISE * edge * floor).nonzero()[:, 0].tolist() or [0]
    count = whole_pairs(energies, modes_needed(energies, tolerance))
    count = min(count, settings.most_modes, above_noise[-1] + 1)
    kept = modes[: past_ties(energies, count)].to(torch.float32, copy=True)
    lost = min(float(energies[len(kept) :].sum() / energies.sum()), tolerance)
    gains = torch.ones(len(mean))
    return Basis(layout=layout, mean=mean.float(), modes=kept, gains=gains, lost=lost)


def _even_turns(action: ContinuousAction) -> list[Map]:
    """So many that a mean over them is the mean over all angles, for a product of two states."""
    count = 2 * action.highest_mode + 1

    def turned(angle: float, states: Tensor) -> Tensor:
        return action.act(states, states.new_full((len(states),), angle))

    return [partial(turned, 2 * torch.pi * turn / count) for turn in range(count)]


def _uncompressed(layout: Layout, normalisation: Normalisation) -> Basis:
    """The coordinates are the user's own numbers, wherever single precision can hold those."""
    offset = layout.values(normalisation.offset.expand(1, *layout.shape)).flatten()
    sizes, scale = (
        values.expand(layout.field_shape).flatten()
        for values in (normalisation.sizes, normalisation.scale)
    )
    decade = 10 ** sizes.log10().floor()
    origin = torch.where(
        offset.abs() > FAR_FROM_ZERO * sizes, (offset / decade).round() * decade, 0
    )
    unit = decade.where(sizes != sizes.clamp(*ORDINARY_SIZES), 1)
    ordinary = not origin.any() and (unit == 1).all()
    return Basis(
        layout=layout,
        mean=(origin - offset) / scale,
        modes=None,
        gains=scale / unit,
        origin=None if ordinary else origin,
        unit=None if ordinary else unit,
    )


def _parts(
    patterns: Tensor, derivatives: Tensor | None, mean: Tensor
) -> tuple[list[Tensor], list[float]]:
    """Centred values, then each time derivative, scaled in place to weigh the same; and by what."""
    values, *rates = patterns.reshape(len(patterns), -1, len(mean)).unbind(1)
    if derivatives is not None:
        rates.append(derivatives.reshape(len(patterns), -1, len(mean))[:, -1])
    parts = [values.sub_(mean.float()), *rates]
    norms = [float(_sum(part, lambda rows: rows.square().sum())) ** 0.5 for part in parts]
    weights = [norms[0] / norm if norm else 0.0 for norm in norms]
    return [part.mul_(weight) for part, weight in zip(parts, weights, strict=True)], weights


def _sum(rows: Tensor, term: Callable[[Tensor], Tensor]) -> Tensor:
    """The sum of a term over pieces of the rows, each in double precision."""
    pieces = rows.split(1 + CHUNK_VALUES // rows[0].numel())
    return torch.as_tensor(sum(term(piece.double()) for piece in pieces))
