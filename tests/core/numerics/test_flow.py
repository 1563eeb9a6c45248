import math
from itertools import count

import numpy as np
import pytest
import torch

from symred.numerics.flow import Flow
from symred.numerics.lyapunov import lyapunov


@pytest.mark.parametrize(("points", "error"), [(4, 1e-5), (8, 1e-9)])
def test_each_state_flows_for_its_own_time(points, error):
    def exact(states):
        for n in count():
            yield lambda rows, n=n: states[rows] * math.exp(-0.1 * n)

    durations = torch.tensor([0, 0.03, 2.5, 0.7, 1.234], dtype=torch.float64)
    ends = Flow(exact, 0.1, points, 2)(torch.ones(5, 1).double(), durations)
    assert (ends[:, 0] - (-durations).exp()).abs().max() < error


def test_a_linear_map_has_the_logarithms_of_its_eigenvalues():
    matrix = torch.tensor([[1.1, 1, 0], [0, 0.5, 2], [0, 0, 0.9]], dtype=torch.float64)
    starts = torch.ones(3, 3).double()
    directions = torch.randn(3, 2, 3, generator=torch.Generator().manual_seed(0)).double()
    spectrum = lyapunov(lambda x: 1 + (x - 1) @ matrix, starts, directions, 0.5, 200)
    assert spectrum.exponents == pytest.approx([0.19062, -0.21072], abs=1e-3)


def test_a_passing_growth_is_within_the_error():
    shear = torch.tensor([[1, 0.5], [0, 1]], dtype=torch.float64)
    directions = torch.randn(16, 1, 2, generator=torch.Generator().manual_seed(0)).double()
    spectrum = lyapunov(lambda x: x @ shear, torch.ones(16, 2).double(), directions, 0.5, 20)
    assert 0.1 < spectrum.exponents[0] < 2 * spectrum.errors[0]


def test_a_start_that_recurs_is_stepped_once():
    stepped = []

    def march(states):  # y' = y
        stepped.append(len(states))
        return ((states * math.exp(0.1 * n)).__getitem__ for n in range(100))

    rng = np.random.default_rng(0)
    states, durations = (torch.from_numpy(rng.uniform(0, 2, shape)) for shape in ((9, 2), 40))
    starts = torch.from_numpy(rng.permutation(40) % 7 + 1)
    found = Flow(march, 0.1, 8, rows_at_once=3).sampled(states, starts, durations)
    torch.testing.assert_close(found, states[starts] * durations.exp()[:, None])
    assert stepped == [3, 3, 1]
