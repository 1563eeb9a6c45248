"""The witness of recurrences: under a symmetry, the image of a stretch of the data is one too.

Close analogues in the data forecast the future of any state. Images of the data must
follow those forecasts. Where no image comes near the data, this witness cannot tell.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from symred.data.trajectories import spread
from symred.numerics.pod import pod
from symred.symmetry.detection.analogues import ANALOGUES, RIDGES, Library, Misses
from symred.symmetry.detection.judgement import Judgement, Status, percent
from symred.symmetry.detection.stretches import MOST_VALUES, Stretches
from symred.symmetry.finite_group import Map

LARGEST_STATE = 1 << 18
"""Of larger states, too few would fit into the library."""
PAIRS = 600
"""How many pairs of stretches are put to the test: fewer, if the states are large."""
MODES, SNAPSHOTS_A_MODE = 48, 12
"""Analogues are sought in so many POD modes, which leave out most of the noise of a field."""
CLOSE, FEWEST_CLOSE, CLOSEST = 0.2, 8, 20
"""An image is near the data within this share of the way that a stretch moves. So many of the
nearest can refute a map."""
APART, PARTS = 0.15, 5.0
"""They refute it if they end this share of the motion from their forecasts, and PARTS times as
far as they started and as the data's own stretches end. Noise and chaos do less."""
PEEK, GLANCE = 8, 32
"""The pairs of a first and a second look, after which most maps are done with."""
KEPT = 0.75
"""The share of the pairs that counts in the end, since some always lie where the data is sparse."""
DAMPING, DILUTION = 2.0, 1.5
"""A term that breaks a symmetry shows weaker in a stretch than in the rate of its field: by the
first factor since the dynamics damps it, and by the second if there are other fields."""


class _Pairs(NamedTuple):
    """The start of each, and its frames (stretch, 3, *state): the past, present and future."""

    starts: Tensor
    frames: Tensor


@dataclass(frozen=True)
class RecurrenceWitness:
    """Analogue forecasts from the `stretches`. Unless those are thorough, it does not try hard to
    refute."""

    stretches: Stretches

    def judge(self, act: Map, on_controls: Tensor, within: float) -> Judgement:
        """Confirmed if the images stray from their forecasts by less than the share `within`.

        Noise and the errors of single forecasts are taken out by the product of the misses of two
        close stretches, which share nothing but what is systematic.
        """
        stretches = self.stretches
        if self._obstacle:
            return _said("undecided", math.nan, self._obstacle)
        usual = float(self._own.after.norm(dim=1).median()) / stretches.motion
        for pairs in (PEEK, GLANCE, PAIRS):
            misses = self._misses(self._library, pairs, act, on_controls)
            before, after = (
                misses.before / stretches.motion,
                misses.after.norm(dim=1) / stretches.motion,
            )
            closest = before.argsort()[: min(CLOSEST, int((before < CLOSE).sum()))]
            start, end = float(before[closest].median()), float(after[closest].median())
            if len(closest) >= FEWEST_CLOSE and end > max(APART, PARTS * start, PARTS * usual):
                detail = f"images within {percent(start)} of the data end {percent(end)} from it"
                return _said("refuted", end, detail)
            # More pairs are worth their cost if they could confirm the map, or else refute it.
            may_hold = after.median() < max(APART, PARTS * usual)
            if not (may_hold or (stretches.thorough and before.min() < 2 * CLOSE)):
                break
        if len(closest) < FEWEST_CLOSE:
            return _said("undecided", math.nan, "few of its images come near the data")
        square, error = self._systematic(misses)
        broken = math.sqrt(max(0.0, square - max(0.0, self._systematic(self._own)[0])))
        layout = stretches.data.layout
        factor = DAMPING * DILUTION ** (len(layout.entries_by_field()) > layout.order)
        bound = factor * math.sqrt(max(0.0, square) + 3 * error)
        detail = f"its images stray from the data by {percent(broken)} of the motion"
        if bound <= within:
            return _said("confirmed", broken, detail)
        return _said("undecided", broken, f"{detail}, and it may be broken by {percent(bound)}")

    def _systematic(self, misses: Misses) -> tuple[float, float]:
        """The mean product of the misses in a pair, and its standard error."""
        stretches = self.stretches
        before = misses.before.view(-1, 2).amax(1)
        first, second = misses.after.unflatten(0, (-1, 2)).unbind(1)
        # Two stretches that lie far apart need not share even what is systematic.
        products = torch.where(
            self._gaps[: len(before)] < 2 * CLOSE * stretches.motion,
            (first * second).sum(1),
            first.norm(dim=1) * second.norm(dim=1),
        )
        kept = products[before.argsort()[: math.ceil(KEPT * len(before))]] / stretches.motion**2
        independent = min(len(kept), len(stretches.data) / stretches.timing[1] / 2)
        return float(kept.mean()), float(kept.std()) / math.sqrt(independent)

    def _misses(
        self, library: Library, pairs: int, act: Map = torch.clone, moved: Tensor | None = None
    ) -> Misses:
        stretches = self.stretches
        starts, frames = (part[: 2 * pairs] for part in self._pairs)
        images = act(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])
        return library.misses(
            starts,
            stretches.flat(images),
            stretches.controls(starts, moved),
            stretches.half(starts),
        )

    @cached_property
    def _obstacle(self) -> str:
        """Why the data shows no recurrences; "" if it may."""
        stretches = self.stretches
        if stretches.data.layout.size > LARGEST_STATE:
            return "the states are too large to compare"
        starts, every = stretches.starts, stretches.data.runs.starts(stretches.span)
        overlapping = 2 * stretches.span * len(starts) / max(1, len(every))
        if stretches.half(starts).bincount(minlength=2).min() <= ANALOGUES + overlapping:
            return "the data is too short"
        return "" if stretches.motion > 0 else "the data does not move"

    @cached_property
    def _own(self) -> Misses:
        return self._misses(self._library, PAIRS)

    @cached_property
    def _library(self) -> Library:
        """The kind that forecasts the data itself best. It has the past in its keys only if the
        present alone is no state, as one image of a video is not."""

        def error(option: Library) -> float:
            misses = self._misses(option, 4 * GLANCE)
            return float(misses.after.norm(dim=1).mean()) * option.keys.shape[1]

        whole = self._with_past
        keys = (whole.keys[:, 1:].contiguous(), whole.keys)
        return min((replace(whole, keys=k, curved=c) for k in keys for c in RIDGES), key=error)

    @cached_property
    def _with_past(self) -> Library:
        stretches = self.stretches
        starts = stretches.starts
        chunks = stretches.data.chunks(starts[spread(len(starts), MODES * SNAPSHOTS_A_MODE)])
        sample = torch.cat(
            [stretches.flat(stretches.frames(chunk))[:, 1].clone() for chunk in chunks]
        )
        modes = pod([sample], MODES)[1].float()
        keys = torch.empty(len(starts), 2, len(modes))
        futures = torch.empty(len(starts), modes.shape[1])
        for rows in stretches.data.chunks(torch.arange(len(starts))):
            frames = stretches.flat(stretches.frames(starts[rows]))
            keys[rows], futures[rows] = frames[:, :2] @ modes.T, frames[:, 2]
        keys = torch.cat([keys, stretches.controls(starts)], 2)
        return Library(starts, stretches.half(starts), keys, futures, modes, stretches.span)

    @cached_property
    def _pairs(self) -> _Pairs:
        """Stretches in random order, each followed by its best analogue in the other half."""
        library, stretches = self._with_past, self.stretches
        most = max(GLANCE, MOST_VALUES[stretches.thorough] // 32 // stretches.data.layout.size)
        seeded = torch.Generator().manual_seed(0)
        rows = torch.randperm(len(library.starts), generator=seeded)[: min(PAIRS, most)]
        others = library.nearest(
            library.starts[rows], library.keys[rows], 1 - library.halves[rows], 1
        )
        starts = library.starts[torch.stack([rows, others[:, 0]], 1).flatten()]
        return _Pairs(starts, stretches.frames(starts))

    @cached_property
    def _gaps(self) -> Tensor:
        """Between the two stretches of each pair."""
        presents = self.stretches.flat(self._pairs.frames)[:, 1] @ self._with_past.modes.T
        return torch.as_tensor((presents[::2] - presents[1::2]).norm(dim=1))


def _said(status: Status, broken: float, detail: str) -> Judgement:
    return Judgement(status, broken, "recurrences", detail)
