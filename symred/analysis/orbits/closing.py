"""Closing many guesses under one flow, and keeping each orbit once."""

from collections.abc import Iterable

import torch

from symred.analysis.orbits.duplicates import ClosedOrbit, DuplicateFilter
from symred.analysis.orbits.newton import Newton
from symred.analysis.orbits.shooting import ShootingGuesses, batches
from symred.job import progress


class OrbitCloser:
    """Newton's method followed by a duplicate filter, which remembers the orbits of earlier calls.

    Args:
        newton: The method, with its flow.
        dt: The time step of the data.
        tolerance: The relative residual at which a guess counts as closed.
        within: The relative difference under which two orbits count as one.
    """

    def __init__(self, newton: Newton, dt: float, *, tolerance: float, within: float) -> None:
        self.newton, self._tolerance = newton, tolerance
        self._distinct = DuplicateFilter(newton.flow, newton.symmetry, dt, newton.size, within)

    def close(
        self, guesses: Iterable[ShootingGuesses], label: str | None, guide: Newton | None = None
    ) -> tuple[list[ClosedOrbit], list[ShootingGuesses]]:
        """The orbits that are new, and the guesses that led to no orbit at all.

        A guess that closes as a repeat of a shorter orbit is cut to that orbit, and closed again.
        The `label` is that of the progress bar, if one is wanted. A `guide` is a method on the same
        flow with cheaper derivatives, which is tried first on all but steady guesses.
        """
        known, pending, failed = len(self._distinct.found), list(guesses), list[ShootingGuesses]()
        left = sum(batch.segments * len(batch) for batch in pending)
        with progress(label or "", left, quiet=not label) as bar:
            while pending:
                waiting, pending = list(batches(pending)), []
                for batch in waiting:
                    start = self._guided(batch, guide) if guide else batch
                    moved, residuals, _ = self.newton.converge(
                        start, self._tolerance, all_step=not guide
                    )
                    closed = residuals <= self._tolerance
                    failed += batch[~closed]
                    if closed.any():
                        centred = moved[closed].centred(self.newton.symmetry)
                        pending += self._distinct.admit(centred, residuals[closed])
                    bar.update(done := min(batch.segments * len(batch), left))
                    left -= done
        return self._distinct.found[known:], failed

    def _guided(self, batch: ShootingGuesses, guide: Newton) -> ShootingGuesses:
        """The batch, with those guesses closed that the guide can close."""
        batch, rows = batch[torch.arange(len(batch))], (~batch.steady).nonzero()[:, 0]
        if len(rows):
            moved, residuals, _ = guide.converge(batch[rows], self._tolerance, all_step=False)
            closed = residuals <= self._tolerance
            batch[rows[closed]] = moved[closed]
        return batch
