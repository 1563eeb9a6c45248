import numpy as np
import pysindy
import pytest
import sympy
import torch

from symred.numerics.library import Candidates, Library
from symred.numerics.network import Network
from symred.numerics.ode import jvp

POINTS = np.random.default_rng(0).standard_normal((7, 3))


def test_a_library_has_the_terms_of_pysindy_and_reads_as_it_computes():
    library = Library.of(Candidates(degree=3, sines=True, cosines=True), 3)
    values = library(torch.from_numpy(POINTS)).numpy()
    theirs = (pysindy.PolynomialLibrary(3) + pysindy.FourierLibrary()).fit_transform(POINTS)
    np.testing.assert_allclose(np.sort(values), np.sort(np.asarray(theirs)))
    symbols = sympy.symbols("a b c")
    np.testing.assert_allclose(
        values[0], sympy.lambdify(symbols, library.symbolic(symbols))(*POINTS[0])
    )


def test_monomials_are_written_as_sympy_prints_them():
    library, names = Library.of(Candidates(degree=3), 5), ["z10", "z2", "x'", "T", "x"]
    printed = map(str, library.symbolic([sympy.Symbol(name) for name in names]))
    assert library.written(names, 4) == [term.replace("**", "^") for term in printed]


def test_rates_enter_linearly_unless_asked():
    z, v = sympy.symbols("z v")
    assert Library.of(Candidates(degree=2, sines=True), 1, 2).symbolic([z, v]) == [
        1,
        z,
        v,
        z**2,
        z * v,
        sympy.sin(z),
    ]
    assert v**2 in Library.of(Candidates(degree=2, any_rates=True), 1, 2).symbolic([z, v])


@pytest.mark.parametrize("activation", ["silu", "relu", "sigmoid", "tanh"])
def test_derivatives_carried_by_hand_equal_automatic_ones(activation):
    network = Network.random([3, 5, 4, 2], activation, np.random.default_rng(0)).replace(
        bypass=torch.ones(3, 2)
    )
    network, (x, rate, acceleration) = (
        network.to(torch.float64),
        torch.from_numpy(POINTS[:6]).view(3, 2, 3),
    )

    def with_rate(both):
        return torch.stack(jvp(network, *both))

    (value, first), (_, second) = jvp(
        with_rate, torch.stack([x, rate]), torch.stack([rate, acceleration])
    )
    torch.testing.assert_close(
        network.jet(torch.stack([x, rate, acceleration])), torch.stack([value, first, second])
    )
