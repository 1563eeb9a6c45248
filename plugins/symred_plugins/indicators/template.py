"""An indicator for any finite group: which image of a fitted template is nearest."""

from typing import Any, Self

import torch
from pydantic import PositiveInt
from torch import Tensor

import symred
from symred.data.layout import Layout
from symred.symmetry.finite_group import FiniteGroup

ROUNDS = 30
TIE_BREAK = 1e-3


class Template(symred.LinearIndicator):
    """A pattern's score for g is template · (g⁻¹ pattern - centre), and the best score wins."""

    class Settings(symred.Settings):
        restarts: PositiveInt = 8
        """Templates to fit from random snapshots. The one nearest to the data is kept."""

    @classmethod
    def fit(
        cls, settings: Any, patterns: Tensor, group: FiniteGroup, layout: Layout, job: symred.Job
    ) -> Self:
        rng = job.rng("template")
        centre = group.images(patterns.mean(0, keepdim=True)).mean(1)
        centred = patterns - centre
        # At order 2, weigh values and rates alike, whatever the unit of time.
        slots = centred.reshape(len(centred), layout.order, -1)
        metric = (1 / slots.square().mean((0, 2))).nan_to_num(posinf=0)
        metric = metric.repeat_interleave(slots.shape[2]).view(layout.shape)
        starts = centred[rng.integers(len(centred), size=settings.restarts)]
        fits = [_settle(start, centred, metric, group) for start in starts]
        template = max(fits, key=lambda fit: float((fit * metric * fit).sum())) * metric
        # Data on a symmetric subspace gives a symmetric template, whose images would coincide.
        noise = torch.from_numpy(rng.standard_normal(layout.shape)).float()
        template = template + TIE_BREAK * noise * template.norm() / noise.norm()

        weights = group.pull_back(template[None])[0][:, 0]
        unscaled = cls(weights=weights, offsets=-weights @ centre.flatten())
        deepest = unscaled.depths(patterns).max()
        if not deepest > 1e-4 * unscaled.features(patterns).abs().max():
            deepest = unscaled.features(patterns).abs().max().clamp(min=torch.finfo().tiny)
        return cls(weights=weights / deepest, offsets=unscaled.offsets / deepest)

    def depths_of(self, features: Tensor) -> Tensor:
        best, second = features.topk(2, dim=1).values.chunk(2, 1)
        return features - torch.where(features == best, second, best)


def _settle(template: Tensor, centred: Tensor, metric: Tensor, group: FiniteGroup) -> Tensor:
    """Bring each snapshot to its image nearest the template, average, and repeat."""
    flat, previous = centred.flatten(1), None
    for _ in range(ROUNDS):
        nearest = (flat @ group.pull_back((template * metric)[None])[0][:, 0].T).argmax(1)
        if previous is not None and nearest.equal(previous):
            break
        sums = flat.new_zeros(len(group), flat.shape[1]).index_add_(0, nearest, flat) / len(flat)
        template = group.act_linearly(group.inverse, sums.view(-1, *template.shape)).sum(0)
        previous = nearest
    return template
