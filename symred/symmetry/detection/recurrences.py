"""The witness of recurrences: under a symmetry, the image of a stretch of the data is one too.

Close analogues in the data forecast the future of any state (Lorenz 1969). Images of the data must
follow those forecasts. Where no image comes near the data, this witness cannot tell.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from symred.data.trajectories import Reader, Trajectories, spread
from symred.numerics.pod import pod
from symred.symmetry.detection.judgement import Judgement, Status, percent
from symred.symmetry.finite_group import Map
from symred.symmetry.group import Symmetry

MOST_STRETCHES, MOST_VALUES = 20_000, {True: 1 << 25, False: 1 << 23}
"""The size of the library of analogues, whose futures are kept whole: thorough, and quick."""
LARGEST_STATE = 1 << 18
"""Of larger states, too few would fit into the library."""
PAIRS = 600
"""How many pairs of stretches are put to the test: fewer, if the states are large."""
MODES, SNAPSHOTS_A_MODE = 48, 12
"""Analogues are sought in so many POD modes, which leave out most of the noise of a field."""
ANALOGUES = 24
"""A forecast mixes this many, which is enough to follow the curvature of a few dimensions."""
WIDTH, RIDGES = 2.0, {True: 1e-4, False: 0.1}
"""In squares of the distance to the farthest analogue: the kernel's width, and the noise that is
allowed for when following the curvature and when averaging."""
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
DAMPING = 2.0
"""A term that breaks a symmetry shows up to this much weaker in a stretch than in the rate, since
the dynamics damps it."""


class _Stretches(NamedTuple):
    """The start of each, and its frames (stretch, 3, *state): the past, present and future."""

    starts: Tensor
    frames: Tensor


class _Misses(NamedTuple):
    """How far the analogues are from each present, and (stretch, entry) from each future."""

    before: Tensor
    after: Tensor


@dataclass(frozen=True)
class _Library:
    """Stretches in the POD `modes`, and their whole futures. Its two halves share no snapshots, so
    that forecasts from them have independent noise."""

    starts: Tensor
    halves: Tensor
    keys: Tensor
    """(stretch, frame, mode): what analogues must share, which is the present or also the past.
    Any parameters and inputs follow the modes."""
    futures: Tensor
    modes: Tensor
    span: int
    """The snapshots in a stretch. One that overlaps another is no analogue of it."""
    curved: bool = False
    """Whether forecasts follow the curvature between the analogues, or average over their noise."""

    def misses(self, starts: Tensor, frames: Tensor, controls: Tensor, half: Tensor) -> _Misses:
        """Of the forecasts for flat frames, each from the library's `half` that it names."""
        known = frames[:, 2 - self.keys.shape[1] : 2]
        keys = torch.cat([known @ self.modes.T, controls[:, -known.shape[1] :]], 2)
        nearest = self.nearest(starts, keys, half, ANALOGUES)
        offsets = (self.keys[nearest] - keys[:, None]).flatten(2).double()
        weights = _mixing(offsets, self.curved)
        mixed = torch.einsum("sa,safm->sfm", weights, self.keys[nearest])
        rebuilt = mixed[..., : len(self.modes)] @ self.modes
        forecasts = torch.nn.functional.embedding_bag(
            nearest, self.futures, per_sample_weights=weights, mode="sum"
        )
        # Distant analogues can rebuild a present too, but they say nothing about its future.
        before = (known - rebuilt).norm(dim=2).amax(1).maximum(offsets[:, 0].norm(dim=1) / 2)
        return _Misses(before.float(), frames[:, 2] - forecasts)

    def nearest(self, starts: Tensor, keys: Tensor, half: Tensor, count: int) -> Tensor:
        """(stretch, count): the places of the best analogues."""
        distances = torch.cdist(keys.flatten(1), self.keys.flatten(1))
        barred = (half[:, None] != self.halves) | (
            (starts.int()[:, None] - self.starts.int()).abs() < self.span
        )
        return distances.masked_fill_(barred, torch.inf).topk(count, largest=False).indices


@dataclass(frozen=True)
class RecurrenceWitness:
    """Analogue forecasts from the data, with the continuous part of `modulo` factored out."""

    data: Trajectories
    modulo: Symmetry | None = None
    thorough: bool = True
    """If not, it has a small library, and does not try hard to refute."""

    def judge(self, act: Map, on_controls: Tensor, within: float) -> Judgement:
        """Confirmed if the images stray from their forecasts by less than the share `within`.

        Noise and the errors of single forecasts are taken out by the product of the misses of two
        close stretches, which share nothing but what is systematic.
        """
        if self._obstacle:
            return _said("undecided", math.nan, self._obstacle)
        usual = float(self._own.after.norm(dim=1).median()) / self._motion
        for pairs in (PEEK, GLANCE, PAIRS):
            misses = self._misses(self._library, pairs, act, on_controls)
            before, after = misses.before / self._motion, misses.after.norm(dim=1) / self._motion
            closest = before.argsort()[: min(CLOSEST, int((before < CLOSE).sum()))]
            start, end = float(before[closest].median()), float(after[closest].median())
            if len(closest) >= FEWEST_CLOSE and end > max(APART, PARTS * start, PARTS * usual):
                detail = f"images within {percent(start)} of the data end {percent(end)} from it"
                return _said("refuted", end, detail)
            # More pairs are worth their cost if they could confirm the map, or else refute it.
            may_hold = after.median() < max(APART, PARTS * usual)
            if not (may_hold or (self.thorough and before.min() < 2 * CLOSE)):
                break
        if len(closest) < FEWEST_CLOSE:
            return _said("undecided", math.nan, "few of its images come near the data")
        square, error = self._systematic(misses)
        broken = math.sqrt(max(0.0, square - max(0.0, self._systematic(self._own)[0])))
        bound = DAMPING * math.sqrt(max(0.0, square) + 3 * error)
        detail = f"its images stray from the data by {percent(broken)} of the motion"
        if bound <= within:
            return _said("confirmed", broken, detail)
        return _said("undecided", broken, f"{detail}, and it may be broken by {percent(bound)}")

    def _systematic(self, misses: _Misses) -> tuple[float, float]:
        """The mean product of the misses in a pair, and its standard error."""
        before = misses.before.view(-1, 2).amax(1)
        first, second = misses.after.unflatten(0, (-1, 2)).unbind(1)
        # Two stretches that lie far apart need not share even what is systematic.
        products = torch.where(
            self._gaps[: len(before)] < 2 * CLOSE * self._motion,
            (first * second).sum(1),
            first.norm(dim=1) * second.norm(dim=1),
        )
        kept = products[before.argsort()[: math.ceil(KEPT * len(before))]] / self._motion**2
        independent = min(len(kept), len(self.data) / self._timing[1] / 2)
        return float(kept.mean()), float(kept.std()) / math.sqrt(independent)

    def _misses(
        self, library: _Library, pairs: int, act: Map = torch.clone, moved: Tensor | None = None
    ) -> _Misses:
        starts, frames = (part[: 2 * pairs] for part in self._pairs)
        images = act(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])
        return library.misses(
            starts, self._flat(images), self._controls(starts, moved), self._half(starts)
        )

    @cached_property
    def _obstacle(self) -> str:
        """Why the data shows no recurrences; "" if it may."""
        if self.data.layout.size > LARGEST_STATE:
            return "the states are too large to compare"
        starts, every = self._starts, self.data.runs.starts(self._span)
        overlapping = 2 * self._span * len(starts) / max(1, len(every))
        if self._half(starts).bincount(minlength=2).min() <= ANALOGUES + overlapping:
            return "the data is too short"
        return "" if self._motion > 0 else "the data does not move"

    @cached_property
    def _own(self) -> _Misses:
        return self._misses(self._library, PAIRS)

    @cached_property
    def _library(self) -> _Library:
        """The kind that forecasts the data itself best. It has the past in its keys only if the
        present alone is no state, as one image of a video is not."""

        def error(option: _Library) -> float:
            misses = self._misses(option, 4 * GLANCE)
            return float(misses.after.norm(dim=1).mean()) * option.keys.shape[1]

        whole = self._with_past
        keys = (whole.keys[:, 1:].contiguous(), whole.keys)
        return min((replace(whole, keys=k, curved=c) for k in keys for c in RIDGES), key=error)

    @cached_property
    def _with_past(self) -> _Library:
        starts = self._starts
        chunks = self.data.chunks(starts[spread(len(starts), MODES * SNAPSHOTS_A_MODE)])
        sample = torch.cat([self._flat(self._frames(chunk))[:, 1].clone() for chunk in chunks])
        modes = pod([sample], MODES)[1].float()
        keys = torch.empty(len(starts), 2, len(modes))
        futures = torch.empty(len(starts), modes.shape[1])
        for rows in self.data.chunks(torch.arange(len(starts))):
            frames = self._flat(self._frames(starts[rows]))
            keys[rows], futures[rows] = frames[:, :2] @ modes.T, frames[:, 2]
        keys = torch.cat([keys, self._controls(starts)], 2)
        return _Library(starts, self._half(starts), keys, futures, modes, self._span)

    @cached_property
    def _pairs(self) -> _Stretches:
        """Stretches in random order, each followed by its best analogue in the other half."""
        library, most = (
            self._with_past,
            max(GLANCE, MOST_VALUES[self.thorough] // 32 // self.data.layout.size),
        )
        seeded = torch.Generator().manual_seed(0)
        rows = torch.randperm(len(library.starts), generator=seeded)[: min(PAIRS, most)]
        others = library.nearest(
            library.starts[rows], library.keys[rows], 1 - library.halves[rows], 1
        )
        starts = library.starts[torch.stack([rows, others[:, 0]], 1).flatten()]
        return _Stretches(starts, self._frames(starts))

    @cached_property
    def _gaps(self) -> Tensor:
        """Between the two stretches of each pair."""
        presents = self._flat(self._pairs.frames)[:, 1] @ self._with_past.modes.T
        return torch.as_tensor((presents[::2] - presents[1::2]).norm(dim=1))

    @cached_property
    def _motion(self) -> float:
        """How far a stretch typically moves."""
        frames = self._flat(self._frames(self._starts[spread(len(self._starts), GLANCE)]))
        return float((frames[:, 2] - frames[:, 1]).square().sum(1).mean().sqrt())

    @cached_property
    def _starts(self) -> Tensor:
        starts = self.data.runs.starts(self._span)
        starts = starts[self._half(starts) == self._half(starts + self._span)]
        entries = math.prod(self.data.layout.field_shape)
        return starts[
            spread(len(starts), min(MOST_STRETCHES, MOST_VALUES[self.thorough] // entries))
        ]

    def _half(self, starts: Tensor) -> Tensor:
        """The halves alternate in blocks, so that both see all of a long transient."""
        return starts // min(16 * self._span, max(1, len(self.data) // 2)) % 2

    @property
    def _span(self) -> int:
        return sum(self._timing)

    @cached_property
    def _timing(self) -> tuple[int, int, int]:
        """The steps from past to present; those from there to the future, in which the state moves
        by about its spread; and the snapshots that are averaged in a frame, against noise."""
        data, steps = self.data, 1
        while 16 * steps < max(data.runs.lengths):
            starts = data.runs.starts(steps)
            starts = starts[spread(len(starts), 2 * GLANCE)]
            now, later = (self._scaled(self._read(starts + ahead)) for ahead in (0, steps))
            if (later - now).square().mean(0).sum() > 0.4 * now.var(0).sum():
                break
            steps += math.ceil(steps / 2)
        values = 3 * data.layout.size * min(len(data), MOST_STRETCHES)
        affordable = MOST_VALUES[self.thorough] // values
        return math.ceil(steps / 2), steps, max(1, min(steps // 2, affordable))

    def _frames(self, starts: Tensor) -> Tensor:
        back, ahead, width = self._timing
        places = starts[:, None] + torch.tensor([0, back, back + ahead])
        total = sum((self._read(places.flatten() + step) for step in range(width)), torch.zeros(()))
        return (total / width).reshape(*places.shape, *self.data.layout.shape)

    def _controls(self, starts: Tensor, moved: Tensor | None = None) -> Tensor:
        """(stretch, 2, ·): the controls at three times from the past on, and from the present on.
        Over their own spread, they count as much as the state does."""
        data, (back, ahead, _) = self.data, self._timing
        steps = torch.tensor([[0, back // 2, back], [back, back + ahead // 2, back + ahead]])
        values = data.controls_at((starts[:, None, None] + steps).flatten())
        every = data.controls_at(torch.arange(len(data)))
        spreads = (every - every.mean(0)).square().mean(0).sqrt()
        values = ((values if moved is None else values @ moved) - every.mean(0)) * self._motion
        return (values / spreads.where(spreads > 0, torch.inf)).view(len(starts), 2, -1).float()

    def _read(self, indices: Tensor) -> Tensor:
        states = self._reader(indices)
        return states.where(states.isfinite(), self._units[0].to(states))

    @cached_property
    def _reader(self) -> Reader:
        """Small states are read over and over, which takes long unless they are in memory."""
        data = self.data
        if len(data) * data.layout.size > MOST_VALUES[False]:
            return data.read
        return torch.cat([data.read(chunk) for chunk in data.chunks()]).__getitem__

    def _flat(self, frames: Tensor) -> Tensor:
        """(stretch, frame, entry), shifted so that the present has no phase."""
        if self.modulo and self.modulo.shifts:
            back = -self.modulo.phase(frames[:, 1])
            frames = torch.stack([self.modulo.shift(f, back) for f in frames.unbind(1)], 1)
        return self._scaled(frames.flatten(0, 1)).reshape(*frames.shape[:2], -1)

    def _scaled(self, states: Tensor) -> Tensor:
        """Flat, and without the rates of order 2, which are noisier than the past."""
        mean, scale = self._units
        scaled = (states - mean.to(states)).mul_(scale.to(states))
        return self.data.layout.values(scaled).flatten(1).float()

    @cached_property
    def _units(self) -> tuple[Tensor, Tensor]:
        """The mean of each field, and a factor that makes all count alike."""
        data, layout = self.data, self.data.layout
        sample = data.sample(8 * GLANCE).double()
        present = layout.by_field(sample[0].isfinite().double())
        mean = layout.by_field(sample.mean(0).nan_to_num()) / present
        variances = layout.by_field(sample.var(0).nan_to_num())
        weights = layout.weights if data.weights is None else data.weights
        scale = (weights / weights.mean() / variances.where(variances > 0, 1)).sqrt()
        return mean, scale


def _mixing(offsets: Tensor, curved: bool) -> Tensor:
    """Weights with a sum of one for analogues at these (stretch, analogue, mode) from the present.

    They are those of kriging, with a wide Gaussian kernel or with a linear one.
    """
    points = torch.cat([0 * offsets[:, :1], offsets], 1)
    squares = torch.cdist(points, points).square()
    squares = squares / (squares[:, :1].amax(2, keepdim=True) + torch.finfo(torch.float32).tiny)
    variogram = -torch.expm1(-squares / WIDTH) * WIDTH if curved else squares
    gram = variogram[:, 1:, :1] + variogram[:, :1, 1:] - variogram[:, 1:, 1:]
    gram = gram + RIDGES[curved] * torch.eye(ANALOGUES)
    weights = torch.linalg.solve(gram, gram.new_ones(len(gram), ANALOGUES))
    return torch.as_tensor(weights / weights.sum(1, keepdim=True)).float()


def _said(status: Status, broken: float, detail: str) -> Judgement:
    return Judgement(status, broken, "recurrences", detail)
