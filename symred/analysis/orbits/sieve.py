"""Closing loops on one flow, and keeping each orbit once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from symred.analysis.orbits.identity import Traced, shortened, trace
from symred.analysis.orbits.loops import Loops, batches
from symred.analysis.orbits.newton import Newton
from symred.job import progress


@dataclass
class Sieve:
    newton: Newton
    dt: float
    tolerance: float
    within: float
    """Orbits that differ by less are one."""
    found: list[Traced] = field(default_factory=list)

    def sift(self, guesses: Iterable[Loops], label: str) -> tuple[list[Traced], list[Loops]]:
        """The orbits that are new, and the guesses that led to none at all."""
        known, pending, failed = len(self.found), list(guesses), list[Loops]()
        left = sum(loops.legs * len(loops) for loops in pending)
        with progress(label, left) as bar:
            while pending:
                waiting, pending = list(batches(pending)), []
                for batch in waiting:
                    loops, residuals, _ = self.newton.converge(batch, self.tolerance)
                    closed = residuals <= self.tolerance
                    failed += batch[~closed]
                    if closed.any():
                        pending += self._keep(
                            loops[closed].centred(self.newton.symmetry), residuals[closed]
                        )
                    bar.update(done := min(batch.legs * len(batch), left))
                    left -= done
        return self.found[known:], failed

    def _keep(self, loops: Loops, residuals: Tensor) -> list[Loops]:
        """Keep the prime loops, and return what the others repeat."""
        flow, symmetry = self.newton.flow, self.newton.symmetry
        shorter = shortened(loops, flow, symmetry, self.dt, self.within * self.newton.size)
        prime = torch.tensor([loop is None for loop in shorter])
        for new in trace(loops[prime], residuals[prime], flow, symmetry) if prime.any() else ():
            if not any(new.is_like(old, self.within, self.newton.size) for old in self.found):
                self.found.append(new)
        return [loop for loop in shorter if loop]
