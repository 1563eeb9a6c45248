"""A trajectory as it was measured: at any times, and perhaps with values missing."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Samples:
    """The measurements of one trajectory, in double precision."""

    times: Tensor
    """Increasing, of shape (time,)."""
    values: Tensor
    """Of shape (time, ...), with NaN for each value that is missing."""

    def through(self, function: Callable[[Tensor], Tensor]) -> "Samples":
        """The same times, with a function of the values."""
        return Samples(self.times, function(self.values))
