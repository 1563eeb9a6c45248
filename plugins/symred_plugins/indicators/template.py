"""An indicator for any finite group: which image of a fitted template is nearest."""

from typing import Self

import torch
from pydantic import PositiveInt
from torch import Tensor

import symred
from symred.data.layout import Layout
from symred.symmetry.finite_group import FiniteGroup

ROUNDS = 30
"""The most rounds of averaging for one template. Any template gives a valid domain, so stopping
early only makes the domain a little less compact."""
TIE_BREAK = 1e-3
"""The share of noise that is added to the template. It is large beside single-precision rounding,
and too small to move the boundary noticeably."""
SYMMETRIC_WITHIN = 1e-4
"""Data whose distances to the boundary all stay below this share of its scores lies on the
boundary, but for rounding. Those distances are then not scaled up."""


class Template(symred.LinearIndicator):
    """The domain of an element g holds the patterns that are nearest to g's image of a template.

    A pattern p has the score template · (g⁻¹ p - centre) for g, where the centre is the mean of the
    data over all its images. The best score names its element. This is a Dirichlet domain, which
    exists for any finite group. The template is fitted to the data as a mean is in k-means.

    Example:
        For the sign flip of one variable, the two domains are the two half-lines.

        >>> flip = Template(weights=torch.tensor([[1.0], [-1.0]]), offsets=torch.zeros(2))
        >>> flip.depths(torch.tensor([[0.5], [-0.25]]))
        tensor([[ 1.0000, -1.0000],
                [-0.5000,  0.5000]])
    """

    class Settings(symred.Settings):
        """How hard to look for a good template."""

        restarts: PositiveInt = 8
        """How many templates to fit, each from a random snapshot. The one that lies nearest to the
        data is kept."""

    @classmethod
    def fit(
        cls,
        settings: Settings,
        patterns: Tensor,
        group: FiniteGroup,
        layout: Layout,
        job: symred.Job,
    ) -> Self:
        """Fit the template to phase-aligned patterns (batch, *state)."""
        rng = job.rng("template")
        centre = group.images(patterns.mean(0, keepdim=True)).mean(1)
        centred = patterns - centre
        # At order 2, weigh values and rates alike, whatever the unit of time.
        slots = centred.reshape(len(centred), layout.order, -1)
        metric = (1 / slots.square().mean((0, 2))).nan_to_num(posinf=0)
        metric = metric.repeat_interleave(slots.shape[2]).view(layout.shape)
        starts = centred[rng.integers(len(centred), size=settings.restarts)]
        fits = [_averaged(start, centred, metric, group) for start in starts]
        template = max(fits, key=lambda fit: float((fit * metric * fit).sum())) * metric
        # Data on a symmetric subspace gives a symmetric template, whose images would coincide.
        noise = torch.from_numpy(rng.standard_normal(layout.shape)).float()
        template = template + TIE_BREAK * noise * template.norm() / noise.norm()

        weights = group.pull_back(template[None])[0][:, 0]
        unscaled = cls(weights=weights, offsets=-weights @ centre.flatten())
        deepest = unscaled.depths(patterns).max()
        if not deepest > SYMMETRIC_WITHIN * unscaled.features(patterns).abs().max():
            deepest = unscaled.features(patterns).abs().max().clamp(min=torch.finfo().tiny)
        return cls(weights=weights / deepest, offsets=unscaled.offsets / deepest)

    def depths_of(self, features: Tensor) -> Tensor:
        """Each score (batch, element) less the best of the others, which is a signed distance."""
        best, second = features.topk(2, dim=1).values.chunk(2, 1)
        return features - torch.where(features == best, second, best)


def _averaged(template: Tensor, centred: Tensor, metric: Tensor, group: FiniteGroup) -> Tensor:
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
