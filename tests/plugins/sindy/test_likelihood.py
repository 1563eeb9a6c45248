"""The parts of the fit, each against something computed another way."""

import itertools

import numpy as np
import pytest
import torch

from symred.data.samples import Samples
from symred_plugins.sindy.choice.subsets import Subsets
from symred_plugins.sindy.laws.dictionary import Dictionary
from symred_plugins.sindy.laws.families import DEFAULT_TERMS, Terms
from symred_plugins.sindy.laws.law import Entry, Law
from symred_plugins.sindy.laws.program import Program
from symred_plugins.sindy.laws.symmetry import Symmetry
from symred_plugins.sindy.laws.translation import equations_of
from symred_plugins.sindy.laws.wishes import Reader
from symred_plugins.sindy.likelihood.fit import Linearised, Misfit
from symred_plugins.sindy.likelihood.increments import Increments
from symred_plugins.sindy.likelihood.paths import Paths
from symred_plugins.sindy.measurements.record import Record

TIMES = np.linspace(0, 6, 300)
READER = Reader(["x", "y"], 1, {"K": 0.7})


def record_of(values, times=TIMES):
    return Record.of([Samples(torch.from_numpy(times), torch.from_numpy(values))])


def law_of(*entries):
    atoms = tuple((Entry(READER.term(text), equation),) for equation, text, _ in entries)
    return Law(atoms, np.array([weight for *_, weight in entries], float))


def test_every_candidate_has_one_value_compiled_stored_and_printed():
    record = record_of(np.c_[1.2 + 0.3 * np.cos(TIMES), np.sin(2 * TIMES)])
    own = [(Entry(READER.term(f"{f}(K*y)*x^-2"), 0),) for f in ("sinh", "cosh", "atan", "sign")]
    atoms = [a for s in Dictionary(record, DEFAULT_TERMS).shelves for a in s.atoms[::7]] + own
    law = Law(tuple(atoms), np.random.default_rng(0).normal(size=len(atoms)))
    states, equations = record.guess[5::60], equations_of(law, record, ["x", "y"])
    compiled = Program(law.atoms, (), record.centre).field(law.parameters, states.T.copy())
    np.testing.assert_allclose(equations.field(torch.from_numpy(states)), compiled.T, 1e-9)
    printed = [float(side) for side in equations.right_sides(states[0].tolist())]
    np.testing.assert_allclose(printed, compiled[:, 0], 1e-9)


def test_the_gradient_of_the_paths_equals_finite_differences():
    record = record_of(np.c_[1.2 + 0.3 * np.cos(TIMES), np.sin(TIMES)])
    law = law_of((0, "y", -0.2), (1, "x/(K + x)", 3.0), (1, "1", -1.9))
    paths = Paths.of(record)
    fit = paths.evaluate(law)
    for _ in range(4):  # The best starts, which the gradient takes for granted.
        fit = paths.moved(fit, np.zeros(4), paths.linearise(fit))
    form = paths.linearise(fit)
    for slope, nudge in zip(form.slopes * form.lengths, 1e-5 * np.eye(4), strict=True):
        up, down = (paths.moved(fit, sign * nudge, form).chi2 for sign in (1, -1))
        assert (down - up) / 4e-5 == pytest.approx(slope, rel=2e-3)


def test_the_weak_form_is_exact_for_a_polynomial_at_uneven_times():
    times = np.sort(np.random.default_rng(0).uniform(0, 2, 60))
    windows = Increments.of(record_of(times[:, None] ** 6, times), 5)
    np.testing.assert_allclose(windows.integrals @ (6 * times**5), windows.targets[0], 1e-7, 1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_best_of_all_subsets(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(60, 9)) + 3 * rng.normal(size=(60, 1))
    target = columns[:, :3] @ [1, -1, 0.6] + rng.normal(size=60)
    both = np.c_[columns, target]
    form, prices = Linearised.of(both.T @ both, np.zeros(0)), rng.uniform(3, 8, 9)
    arrays = np.zeros(9), prices, np.full(9, -1), np.arange(9) % 2
    subsets = Subsets(form, Misfit(1e9, 1, 30), *arrays, frozenset())
    subsets.search(frozenset(), thorough=True)

    def cost(kept):
        fitted = columns[:, kept] @ np.linalg.lstsq(columns[:, kept], target)[0]
        return np.square(target - fitted).sum() + prices[kept].sum()

    every = (list(kept) for n in range(1, 10) for kept in itertools.combinations(range(9), n))
    assert min(subsets.found, key=subsets.found.get) == set(min(every, key=cost))


def test_noise_is_told_to_be_constant_or_in_proportion():
    draws, decay = np.random.default_rng(0).normal(size=(2, 300)), np.exp(-TIMES)
    noise = record_of(np.c_[decay + 0.02 * draws[0], decay * (1 + 0.05 * draws[1])]).noise
    deviations = np.sqrt(noise.variances(np.array([[0.01, 0.01], [1, 1]])))
    np.testing.assert_allclose(deviations, [[0.02, 0.0005], [0.02, 0.05]], 0.25)


@pytest.mark.parametrize(
    ("angle", "count"), [(np.pi, 12), (np.pi / 2, 6), (2 * np.pi / 3, 6), (1, 4)]
)
def test_rotations_leave_the_cubic_laws_that_theory_counts(angle, count):
    """In w = x + iy, the term wᵃ w̄ᵇ commutes if a - b - 1 turns are a whole number of 2π."""
    record = record_of(np.c_[np.cos(TIMES), 0.5 + np.sin(TIMES)])
    turn = np.array([[[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]])
    symmetry = Symmetry(record, turn, np.zeros((1, 2)))
    (shelf,) = Dictionary(record, [Terms(degree=3)], symmetry=symmetry).shelves
    assert len(shelf.atoms) == count
    assert all(map(symmetry.keeps, shelf.atoms))
