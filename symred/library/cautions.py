"""The warnings of a forecast that has gone where its model knows nothing."""

import numpy as np

from symred.errors import warn
from symred.model import Code, ReducedModel
from symred.model.boundary import arrivals
from symred.model.extent import Extent

CHECKS = 4
"""Times along a forecast at which it is checked for divergence."""


def warn_if_lost(model: ReducedModel, extent: Extent | None, path: Code, first: int) -> bool:
    """Whether the `path`, which begins at the step `first`, earns a warning."""
    return _warn_if_diverged(model, extent, path, first) or _warn_if_at_boundary(model, path, first)


def _warn_if_at_boundary(model: ReducedModel, path: Code, first: int) -> bool:
    for axis, steps in arrivals(model, path).items():
        if count := int(steps.isfinite().sum()):
            which = f"{count} of {len(steps)} forecasts" if path.shape[:-1] else "the forecast"
            warn(
                f"In {which}, the pattern reaches the boundary of '{axis}' at step "
                f"{first + int(steps.min())}. The model knows no boundary, and lets it pass."
            )
            return True
    return False


def _warn_if_diverged(model: ReducedModel, extent: Extent | None, path: Code, first: int) -> bool:
    last = path.shape[-1] - 1
    steps = np.unique(np.linspace(0, last, CHECKS + 1).round().astype(int)[1:])
    seen = path[..., steps]
    lost = extent.diverged(model, seen) if extent else ~model.coordinates_of(seen).isfinite().all(1)
    if not (lost := lost.view(-1, len(steps))).any():
        return False
    which = (
        f"{int(lost.any(1).sum())} of {len(lost)} forecasts" if path.shape[:-1] else "The forecast"
    )
    step = first + int(steps[int(lost.any(0).byte().argmax())])
    warn(f"{which} diverged, leaving the range of the training data by step {step}.")
    return True
