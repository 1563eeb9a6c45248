"""What a contender hands in, and what several of them need to make it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import DOP853
from sklearn.decomposition import PCA

SHORT = 0.5
"""A fit of fewer seconds is run again, so that nothing that is loaded on first use counts."""
MOST_EVALUATIONS = 100_000
"""A law that needs more is stiffer than the equations behind any of the data."""


@dataclass(frozen=True)
class Entry:
    """One fitted model. It must be scored before its contender is asked for the next."""

    method: str
    settings: str
    dimension: int
    """The numbers that a forecast carries from one step to the next."""
    seconds: float
    forecast: Callable
    remark: str = ""


def timed(fit, *arguments, **options):
    """The result of a fit, and its processor time."""
    times = []
    while not times or (len(times) == 1 and times[0] < SHORT):
        started = time.process_time()
        result = fit(*arguments, **options)
        times.append(time.process_time() - started)
    return result, min(times)


class Coordinates:
    """The leading principal components of a case's states, scaled so that the first has size 1."""

    def __init__(self, case, rank):
        self.pca = PCA(min(rank, case.rows.shape[1]), random_state=0).fit(case.rows)
        self.scale = self.pca.explained_variance_[0] ** 0.5
        self.train = self.of(case.train[None])[0]

    def of(self, runs):
        """(run, time, *state) → (run, time, coordinate)."""
        rows = runs.reshape(np.prod(runs.shape[:2]), -1)
        return self.pca.transform(rows).reshape(*runs.shape[:2], -1) / self.scale

    def states(self, rows):
        return self.scale * rows @ self.pca.components_ + self.pca.mean_


def integrated(rates, starts, duration):
    """Follow z' = rates(z) from all the rows `starts` at once, to a tolerance of 1e-9.

    A row that grows far beyond the starts is brought to a halt, and so holds up no other. Once most
    rows have, the law has blown up.
    """
    far = 20 * np.abs(starts).max()

    def slowed(_, flat):
        rows = flat.reshape(starts.shape)
        return (rates(rows) / (1 + (np.abs(rows).max(1, keepdims=True) / far) ** 16)).ravel()

    solver = DOP853(slowed, 0, starts.ravel(), duration, rtol=1e-9, atol=1e-9)
    while solver.status == "running" and solver.nfev < MOST_EVALUATIONS:
        solver.step()
        if np.median(np.abs(rows := solver.y.reshape(starts.shape)).max(1)) > far / 2:
            break
    return rows if solver.status == "finished" else np.full_like(starts, np.nan)


def iterated(step, state, count):
    for _ in range(count):
        state = step(state)
    return state
