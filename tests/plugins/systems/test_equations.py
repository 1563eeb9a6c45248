import contextlib
import logging

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import symred
from symred.app.config.resolve import resolve
from symred.numerics.formulas import parse

x, y = sympy.symbols("x y", real=True)
NAMES = {"x": x, "y": y, "lambda": sympy.Integer(3), "E": sympy.Integer(5), "β": sympy.Integer(2)}
LORENZ = ["x' = sigma*(y - x)", "dy/dt = x*(28 - z) - y", "z′ = x·y − 8/3*z"]


def proofs(equations, generator):
    system = {"name": "equations", "equations": equations, "parameters": {"sigma": 10}}
    setup = resolve(
        {"system": system, "data": {"dt": 0.01}, "symmetry": {"generators": [generator]}}
    )
    return [(finding.holds, finding.detail) for finding in setup.system.proofs(setup.symmetry)]


def test_any_word_is_an_ordinary_name():
    assert parse("lambda*x^2 - E*sin(β*y) + 1e-1", NAMES) == 3 * x**2 - 5 * sympy.sin(
        2 * y
    ) + sympy.Rational(1, 10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').system('true')", "Cannot read|may hold only|Unknown"),
        ("x.real", "may hold only"),
        ("2x", "Write products with"),
        ("sinn(x)", "Did you mean 'sin'"),
        ("x + lamda", "Did you mean 'lambda'"),
        ("9^9^9^9", "Powers go up to"),
        ("((((9^30)^30)^30)^30)", "too large"),
        ("x/0", "infinite"),
        ("-" * 900 + "x", "nest at most|Cannot read"),
    ],
)
def test_anything_but_a_formula_is_refused(text, message):
    with pytest.raises(symred.UserError, match=message):
        parse(text, NAMES)


@given(
    st.lists(st.sampled_from([*"xy+-*/^()0'.,", "2", "exp(", "sqrt(", " "]), max_size=12).map(
        "".join
    )
)
def test_any_text_gives_a_formula_or_a_clear_error(text):
    with contextlib.suppress(symred.UserError):
        assert parse(text, NAMES).free_symbols <= {x, y}


@pytest.mark.parametrize(
    ("equations", "generator"),
    [
        (LORENZ, {"sign": [-1, -1, 1]}),
        (["x'' = 64*sin(x) - x'/10"], {"sign": -1, "center": 3.141592653589793}),
        (["x' = x^2 - y^2", "y' = -2*x*y"], {"matrix": [[-0.5, -0.8660254], [0.8660254, -0.5]]}),
    ],
)
def test_a_true_symmetry_is_proved(equations, generator):
    assert proofs(equations, generator) == [(True, "proved symbolically")]


def test_a_false_symmetry_is_refuted_with_the_difference():
    assert proofs(LORENZ, {"sign": -1}) == [(False, "the two sides of y' differ by -2*x*z")]


def test_a_typed_oscillator_follows_its_closed_form():
    system = symred.system("equations", equations=["q'' = -w^2*q + sqrt(2)*0"], parameters={"w": 3})
    np.testing.assert_allclose(
        system.simulate([[1], [0]], 10, 0.1)[:, 0, 0], np.cos(0.3 * np.arange(11)), atol=1e-7
    )


def test_equations_that_blow_up_are_refused():
    with pytest.raises(symred.UserError, match="blows up"):
        symred.system("equations", equations=["x' = x^2"]).simulate([1.0], 1, 2.0)


def test_a_misspelt_parameter_is_named(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("symred"), "propagate", True)
    symred.system("equations", equations=["x' = -rate*x"], parameters={"rate": 1, "rat": 2})
    assert caplog.messages == ["The parameter 'rat' appears in no equation, so it has no effect."]
