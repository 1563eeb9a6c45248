"""The two benchmark sets of small systems: their data, and what counts as right."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import sympy
from scipy.integrate import solve_ivp

TIMES = np.linspace(0, 10, 512)


def solved(field, start, times):
    solution = solve_ivp(
        lambda _, x: field(x), (0, times[-1]), start, "DOP853", times, rtol=1e-10, atol=1e-12
    )
    return solution.y.T


@dataclass
class Chaotic:
    """A polynomial system of dysts (Gilpin 2021)."""

    name: str
    start: list
    dt: float
    powers: list
    coefficients: list

    @cached_property
    def runs(self):
        """Five runs of 1,000 steps from starts 1% apart, after 500 that are dropped."""
        powers, coefficients = np.array(self.powers), np.array(self.coefficients)
        starts = self.start * (
            1 + 0.01 * np.random.default_rng(0).normal(size=(5, len(self.start)))
        )
        times = self.dt * np.arange(500, 1500)
        return np.stack(
            [solved(lambda x: (x**powers).prod(1) @ coefficients, s, times) for s in starts]
        )

    def terms(self):
        """The coefficient of each (equation, powers)."""
        return {
            (equation, tuple(powers)): value
            for powers, row in zip(self.powers, self.coefficients, strict=True)
            for equation, value in enumerate(row)
            if value
        }

    def error(self, found):
        """Of all the coefficients together, relative to their size."""
        true = self.terms()
        misses = [true.get(key, 0) - found.get(key, 0) for key in true.keys() | found.keys()]
        return np.linalg.norm(misses) / np.linalg.norm(list(true.values()))


def with_noise(runs, share, seed=0):
    noise = np.random.default_rng(seed).normal(size=runs.shape)
    return runs + share * np.sqrt(np.mean(runs**2)) * noise


@dataclass
class Textbook:
    """A system of ODEBench (d'Ascoli et al. 2024)."""

    id: int
    equations: list
    starts: list

    @cached_property
    def paths(self):
        """From each of the two starts."""
        symbols = sympy.symbols(f"x_0:{len(self.equations)}")
        field = sympy.lambdify([symbols], [sympy.sympify(side) for side in self.equations])
        return np.stack([solved(field, start, TIMES) for start in self.starts])


def measured(path, sigma, dropped, seed=0):
    """The times and samples: each times (1 + σε), and with a share dropped at random."""
    rng = np.random.default_rng(seed)
    noisy = path * (1 + sigma * rng.normal(size=path.shape))
    kept = np.sort(rng.permutation(len(path))[: round((1 - dropped) * len(path))])
    return TIMES[kept], noisy[kept]


def follows(forecast, path):
    """Whether R², weighted by variance, exceeds 0.9."""
    with np.errstate(all="ignore"):
        return bool(np.sum((forecast - path) ** 2) < 0.1 * np.sum((path - path.mean(0)) ** 2))


@cache
def load(folder: Path):
    """The chaotic systems, and those of ODEBench."""
    chaotic, textbook = (
        json.loads((folder / f"{name}.json").read_text())
        for name in ("chaotic_systems", "odebench")
    )
    return [Chaotic(**entry) for entry in chaotic], [Textbook(**entry) for entry in textbook]


def by_powers(model):
    """A model's coefficient of each (equation, powers). Other terms stand under their names."""
    equations, found = model.dynamics.equations, {}
    size, library = len(equations.names), equations.library
    for term, equation in equations.coefficients.nonzero().tolist():
        factors = library.factors[term].tolist()
        powers = tuple(factors.count(index + 1) for index in range(size))
        name = powers if max(factors) <= size else equations.term_names[term]
        found[equation, name] = float(equations.coefficients[term, equation])
    return found
