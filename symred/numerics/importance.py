"""Drawing the samples of a batch in proportion to their errors."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

REVIEWS = 8
"""The errors are found anew at most this often in a training."""
STEPS_A_REVIEW = 100
"""A review costs as much as a few dozen steps, so the next comes no sooner than this."""
THINNING = 3
"""A review reads every third sample, since neighbours in time have like errors."""
ROWS_AT_ONCE = 4096
EVEN_SHARE = 0.15
"""This share of the draws ignores the errors, so that no sample is starved or weighs very much."""


def is_review(step: int, total: int) -> bool:
    """Whether the chances are renewed after this step, counted from 1, of `total` steps."""
    return step % max(STEPS_A_REVIEW, total // REVIEWS) == 0 and step + STEPS_A_REVIEW <= total


def chances_from(errors: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """The chance of each of the `rows`, as a multiple of the mean chance.

    Most of a gradient's noise comes from the few samples that are fitted worst, such as bursts.
    Drawing those more often, each with a smaller weight, gives the same gradient with less noise.

    Example:
        >>> chances_from(lambda rows: (rows >= 12).float(), torch.arange(18))[[0, -1]].round()
        tensor([0., 3.])
    """
    sizes = torch.cat([errors(part) for part in rows[::THINNING].split(ROWS_AT_ONCE)]).cpu()
    sizes = torch.avg_pool1d(sizes[None], THINNING, 1, THINNING // 2, count_include_pad=False)[0]
    sizes = sizes.repeat_interleave(THINNING)[: len(rows)] + torch.finfo(sizes.dtype).tiny
    return (1 - EVEN_SHARE) * sizes / sizes.mean() + EVEN_SHARE


def drawn(totals: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """So many positions, drawn with replacement, given the running `totals` of their chances."""
    return torch.searchsorted(totals, totals[-1] * torch.from_numpy(rng.random(count)))
