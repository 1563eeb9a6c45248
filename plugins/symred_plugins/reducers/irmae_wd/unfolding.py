"""A linear start for a small latent that does not fold the manifold onto itself.

Training cannot undo a fold, and the leading principal components often make one: they follow the
variance, and the overtones of a cycle can be as strong as the cycle. But overtones are faster. So
the start is sought among the slowest linear features (Wiskott and Sejnowski 2002).
"""

from itertools import combinations

import torch
from torch import Tensor

from symred.data.trajectories import spread

MOST_MODES, WEAKEST = 16, 1e-2
"""Features are made of so many principal components, down to this share of the first one's size."""
SPARE_FEATURES = 3
"""The slowest features may be functions of faster ones, as a cycle's growing amplitude is."""
USUAL_STEPS, LEAP = 0.9, 2
"""A step over twice as long as nine in ten are is left out, as a change of chart or of run."""
SAMPLE, NEIGHBOURS = 1024, 4
"""Points, and the nearest ones of each, that show a fold. Some of those then lie on each sheet."""
CLEARLY_LESS = 0.5
"""The principal components stay, unless other features leave under this share of their misfit."""


def unfolded(points: Tensor, parameters: Tensor, dimension: int) -> Tensor | None:
    """Columns (size, dimension) that fold far less than the first `dimension` axes do, if any.

    Args:
        points: The rows (row, size) in order of time, centred and in their principal axes.
        parameters: Those (row, parameter) of each point. Each value has its own manifold.
        dimension: The size of the latent.

    Example:
        A cycle with a stronger overtone is seen whole in the plane of its fundamental.

        >>> t = torch.linspace(0, 20 * torch.pi, 999)[:, None]
        >>> points = torch.cat([2 * (2 * t).cos(), 2 * (2 * t).sin(), t.cos(), t.sin()], 1)
        >>> unfolded(points, points[:, :0], 2).norm(dim=1).round()
        tensor([0., 0., 1., 1.])
    """
    features = _slow_features(points)[:, : dimension + SPARE_FEATURES]
    rows = spread(len(points), SAMPLE)
    sample, values = points[rows], parameters[rows]

    def misfit(columns: Tensor) -> float:
        """The mean squared distance between points that are neighbours in this projection."""
        seen = torch.cat([sample @ columns, values], 1)
        nearest = torch.cdist(seen, seen).topk(min(len(rows), 1 + NEIGHBOURS), largest=False)[1]
        return float((sample[nearest] - sample[:, None]).square().mean())

    choices = [features[:, list(own)] for own in combinations(range(features.shape[1]), dimension)]
    principal = torch.eye(points.shape[1], dimension)
    best = min(choices, key=misfit, default=principal)
    return best if misfit(best) < CLEARLY_LESS * misfit(principal) else None


def _slow_features(points: Tensor) -> Tensor:
    """Columns that give uncorrelated features of unit variance, the slowest first."""
    deviations = points[:, :MOST_MODES].std(0)
    deviations = deviations[: int((deviations > WEAKEST * deviations[0]).sum())]
    whitening = torch.eye(points.shape[1], len(deviations)) / deviations
    steps = (points @ whitening).diff(dim=0)
    lengths = steps.norm(dim=1)
    steps = steps[lengths <= LEAP * lengths.quantile(USUAL_STEPS)]
    features: Tensor = whitening @ torch.linalg.eigh(steps.T @ steps)[1]
    return features
