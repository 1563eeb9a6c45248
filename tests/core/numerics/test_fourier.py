import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from symred.numerics.fourier import Waves, translate, unwrap, wave


def grid(size, period=2 * math.pi):
    return torch.arange(size, dtype=torch.float64) * period / size


@given(st.floats(-50, 50), st.integers(7, 20))
def test_translate_moves_a_wave_to_the_right(phase, size):
    x = grid(size)
    moved = translate(torch.sin(3 * x)[None], torch.tensor([phase], dtype=torch.float64), -1)
    torch.testing.assert_close(moved[0], torch.sin(3 * (x - phase)))


def test_wave_reads_a_coefficient_on_a_grid_that_is_not_square():
    x, y = torch.meshgrid(grid(8), grid(11), indexing="ij")
    coefficient = (wave((8, 11), (1, -2)) * torch.cos(x - 2 * y + 0.3)).sum()
    assert complex(coefficient) == pytest.approx(0.5 * complex(math.cos(0.3), math.sin(0.3)))


@given(st.floats(-3, 3))
def test_unwrap_recovers_a_steady_drift(speed):
    drift = speed * torch.arange(40.0, dtype=torch.float64)
    torch.testing.assert_close(unwrap(torch.atan2(drift.sin(), drift.cos())), drift)


def test_waves_differentiate_and_drop_aliased_modes():
    waves, x = Waves(16, 4.0), grid(16, 4.0)
    k = 2 * math.pi / 4
    amplitudes = (torch.sin(5 * k * x + 1) + torch.cos(6 * k * x)) @ waves.analysis
    slope = amplitudes @ waves.derivative @ waves.synthesis
    torch.testing.assert_close(slope, 5 * k * torch.cos(5 * k * x + 1))
