"""The symmetry from arrays alone: of the presets, and of the chaotic systems, whole and broken."""

import itertools
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline
from symred_plugins.groups.generator import Generator

pytestmark = pytest.mark.acceptance

SOME = {"data.snapshots": 2000}


@pytest.mark.parametrize(
    ("preset", "overrides", "translate", "order"),
    [
        ("kolmogorov", SOME, ["x"], 8),
        ("kolmogorov", SOME | {"system.wavenumber": 3, "system.reynolds": 25.0}, ["x"], 12),
        ("kolmogorov-n4", SOME, ["x"], 16),
        ("kuramoto-sivashinsky", SOME, ["x"], 2),
        ("pendulum", {}, [], 2),
        ("reaction-diffusion", {}, [], 4),
        ("lorenz", {"data.snapshots": 50_000}, [], 1),  # No map of the points turns its embedding.
    ],
)
def test_a_preset(preset, overrides, translate, order):
    train = Pipeline(resolve(preset, overrides)).train
    layout = train.layout
    values = torch.cat([layout.values(train.read(chunk)).float() for chunk in train.chunks()])
    clean = values.unflatten(0, (len(train.runs.lengths), -1)).numpy()
    said = {"periodic": {axis.name: axis.period for axis in layout.axes if axis.period}}
    noise = clean.std() * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    for share in (0, 0.02):
        data, started = clean + share * noise, time.process_time()
        group = symred.find_symmetry(data, axes=["time", *(a.name for a in layout.axes)], **said)
        assert time.process_time() - started < 30
        assert (group["translate"], group.order) == (translate, order)


def test_a_wave_that_turns(moving):
    wave = moving.turning_wave(*moving.square(40), 0.1 * np.arange(3000))
    group = symred.find_symmetry(wave, axes=["time", "x", "y"])
    assert (group["rotate"], group.order) == (["x", "y"], 1)


def rates(system, states):
    return (states[:, None] ** np.array(system.powers)).prod(2) @ np.array(system.coefficients)


def signed_permutations(system):
    """Those that the equations allow."""
    size = len(system.start)
    states = np.random.default_rng(0).normal(size=(2, size))
    maps = itertools.product(
        itertools.permutations(range(size)), itertools.product((1, -1), repeat=size)
    )
    own = rates(system, states)
    return [(p, s) for p, s in maps if np.allclose(rates(system, states[:, p] * s), own[:, p] * s)]


def worst_breaking(system, group):
    """The most by which a generator that was found breaks the true equations."""
    states = system.runs.reshape(-1, len(system.start))[::20]
    layout = symred.Layout(axes=[symred.Axis(name="field", size=len(system.start))])
    shares = [0.0]
    for table in group["generators"]:
        every = torch.from_numpy(np.stack([states, states + rates(system, states)]))
        images, later = (Generator(**table).apply(layout, part).numpy() for part in every)
        misses = np.linalg.norm(rates(system, images) - (later - images), axis=0)
        shares += list(misses / np.linalg.norm(later - images, axis=0))
    return max(shares)


@pytest.mark.shared
@pytest.mark.parametrize("noise", [0, 0.01])
def test_the_chaotic_systems(equation_sets, shared, noise):
    systems, missed = equation_sets.load(shared / "data")[0], []
    for system in systems:
        group = symred.find_symmetry(equation_sets.with_noise(system.runs, noise), system.dt)
        assert worst_breaking(system, group) < 0.01
        missed += [system.name] * (group.order < len(signed_permutations(system)))
    assert len(missed) <= 0.1 * len(systems), missed


@pytest.mark.shared
@pytest.mark.parametrize("noise", [0, 0.02])
def test_the_chaotic_systems_with_a_term_that_breaks_their_symmetry(equation_sets, shared, noise):
    for index, system in enumerate(equation_sets.load(shared / "data")[0]):
        size, order = len(system.start), len(signed_permutations(system))
        rng, broken, states = (
            np.random.default_rng([index, 1]),
            system,
            system.runs.reshape(-1, size),
        )
        while order > 1 and len(signed_permutations(broken)) == order:
            powers = np.bincount(rng.integers(size, size=rng.integers(4)), minlength=size)
            sizes = np.sqrt(
                np.square(rates(system, states)).mean(0) / np.square(states**powers).prod(1).mean()
            )
            weights = 0.02 * sizes * np.eye(size)[rng.integers(size)] * rng.choice([-1, 1])
            broken = replace(
                system,
                powers=[*system.powers, powers],
                coefficients=[*system.coefficients, weights],
            )
        if order > 1:
            group = symred.find_symmetry(equation_sets.with_noise(broken.runs, noise), system.dt)
            # A constant can merely move the centre, and so leave a true symmetry.
            assert worst_breaking(broken, group) < 0.005, system.name
