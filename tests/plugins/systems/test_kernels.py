"""A compiled kernel is only a faster form of its plain equation."""

import numpy as np
import pytest
import torch

import symred


@pytest.mark.parametrize(
    ("precision", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 1e-4)]
)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("kolmogorov", {"grid": 16}),
        ("kolmogorov", {"grid": (15, 20), "aspect": 0.6, "wavenumber": 3, "reynolds": 40}),
        ("kolmogorov", {"grid": (18, 13), "wavenumber": 4}),
        ("kuramoto-sivashinsky", {"grid": 32}),
        ("kuramoto-sivashinsky", {"grid": 45, "length": 36.0}),
    ],
)
def test_the_kernel_equals_the_plain_equation(name, settings, precision, tolerance):
    system = symred.system(name, **settings)
    plain, compiled = system.equation(), system.compiled(precision)
    # White noise with a mean fills every mode, also those that dealiasing must drop.
    noise = np.random.default_rng(0).normal(0.3, 1, (35, *system.layout.shape))
    states = torch.from_numpy(noise).to(precision)
    for result in (lambda e: e.derivative(states), lambda e: next(e.march(states, 0.5, 0.05))):
        expected = result(plain)
        assert (result(compiled) - expected).norm() < tolerance * expected.norm()
