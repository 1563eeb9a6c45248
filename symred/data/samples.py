"""A trajectory as it was measured: at any times, and perhaps with values missing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor


@dataclass(frozen=True)
class Samples:
    """The measurements of one trajectory, in double precision."""

    times: Tensor
    """Increasing, of shape (time,)."""
    values: Tensor
    """Of shape (time, ...), with NaN for each value that is missing."""
    controls: Tensor | None = None
    """The parameters and the inputs at those times, of shape (time, control), if there are any."""

    def __getitem__(self, rows: slice) -> Samples:
        controls = None if self.controls is None else self.controls[rows]
        return Samples(self.times[rows], self.values[rows], controls)

    def through(self, function: Callable[[Tensor], Tensor]) -> Samples:
        """The same times and controls, with a function of the values."""
        return replace(self, values=function(self.values))
