"""A fence around the training latents, for a dynamics that knows nothing away from them.

A latent often has more coordinates than the attractor has dimensions: a torus needs three. No data
says what happens across the attractor, so a network may push forecasts off it. The fence is a chain
of small boxes that hug the data. Inside them it does nothing, and outside it pulls a latent back.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor

from symred.fitted import Fitted
from symred.numerics.pod import farthest_points

POSTS = 1024
"""On a surface, that many boxes follow its curvature to about 1% of its size."""
REACH = 2.5
"""A box holds the data within this many of the widest gaps, so that neighbours overlap."""
NEIGHBOURS_A_LATENT = 8
"""It also holds at least this many points for each coordinate, enough to find its directions."""
MOST_RUNS = 16
"""And the nearest point of each of this many runs: what lies between two runs is no error."""
SLACK = 1.5
"""The boxes are this much wider than their points, to admit held-out data."""


class Fence(Fitted):
    """Boxes in standardised latents, each at one training latent and along the data there."""

    scale: Tensor
    posts: Tensor
    """The latent that each box surrounds, of shape (post, size)."""
    axes: Tensor
    """The principal axes of the data near each post, as columns: (post, size, size)."""
    widths: Tensor
    """How far each box extends along each axis, to either side: (post, size)."""
    pull: float
    """The share of a latent's excess that one step removes. It acts as fast as the latent moves,
    and so faster than any instability that a fitted law could hide."""

    @classmethod
    def around(cls, latents: Tensor, runs: Tensor, steps: Tensor) -> Self:
        """From training latents (row, size), the run that each is from, and typical steps."""
        scale = latents.std(0).double().clamp(min=torch.finfo(torch.float32).tiny)
        points = latents / scale
        posts = points[farthest_points(points, POSTS)]
        distances = torch.cdist(posts, points)
        fewest = min(len(points), NEIGHBOURS_A_LATENT * points.shape[1])
        reach = distances.kthvalue(fewest).values.clamp(min=REACH * distances.amin(0).max())
        is_near = distances <= reach[:, None]
        for run in runs.unique()[:MOST_RUNS]:
            nearest = distances.where(runs == run, torch.inf).argmin(1)
            is_near[torch.arange(len(posts)), nearest] = True
        axes, widths = zip(
            *(_box(points[near] - post) for post, near in zip(posts, is_near, strict=True)),
            strict=True,
        )
        return cls(
            scale=scale,
            posts=posts,
            axes=torch.stack(axes),
            widths=SLACK * torch.stack(widths),
            pull=min(1.0, 2 * float((steps / scale).square().mean().sqrt())),
        )

    def restrain(self, latents: Tensor, fraction: float = 1.0) -> Tensor:
        """The latents (batch, size), after a `fraction` of one step's pull toward the boxes."""
        points = latents / self.scale
        nearest = self._farness(points.detach()).min(1).indices
        axes, widths = self.axes[nearest], self.widths[nearest]
        along = ((points - self.posts[nearest])[:, None] @ axes)[:, 0]
        excess = (axes @ (along - along.clamp(-widths, widths))[..., None])[..., 0]
        return latents - fraction * self.pull * self.scale * excess

    @cached_property
    def _farness(self) -> Callable[[Tensor], Tensor]:
        """‖post‖² - 2 post · x, which orders the posts as their distances from x do."""
        return partial(self.posts.square().sum(1).addmm, mat2=-2 * self.posts.T)


def _box(offsets: Tensor) -> tuple[Tensor, Tensor]:
    axes = torch.linalg.eigh(offsets.T @ offsets)[1]
    return axes, (offsets @ axes).abs().amax(0)
