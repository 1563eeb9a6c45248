"""The quick steps of found equations against the plain ones."""

import numpy as np
import pytest
import torch

from symred.numerics.equations import Equations
from symred.numerics.library import Formula, Library
from symred_plugins.sindy.stepping import in_numpy, in_torch, stepped


def drawn(order, controls, functions, scaled, phases, seed=0):
    """Random equations of two variables, with latents and a course for them."""
    rng, count = np.random.default_rng(seed), 2 * order + controls

    def numbers(*shape):
        return torch.from_numpy(rng.uniform(0.5, 1.5, shape))

    factors = rng.integers(0, 3 * count + 2 if functions else count + 1, (12, 3))
    factors[0, 0] = 3 * count + 1 if functions else 0
    library = Library(
        variables=count,
        factors=torch.from_numpy(factors),
        centre=numbers(count) if scaled else None,
        formulas=[Formula(text="1/(k0 + x1**2)", constants=[2.0])] * functions,
    )
    equations = Equations(
        library=library,
        coefficients=numbers(12, 2 + phases) - 1,
        names=["x", "y"],
        order=order,
        parameters=["p"][:controls],
        inputs=["u"][: max(0, controls - 1)],
        **({"origin": numbers(2), "unit": numbers(2)} if scaled else {}),
    )
    course = numbers(3, 5, controls)
    course[..., :1] = course[:, :1, :1].clone()
    return equations, numbers(3, 2 * order) - 1, course if controls else None


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("controls", [0, 1, 2])
@pytest.mark.parametrize(("functions", "scaled", "phases"), [(0, 0, 0), (1, 1, 0), (0, 1, 1)])
def test_both_forms_take_the_same_steps(order, controls, functions, scaled, phases):
    given = (*drawn(order, controls, functions, scaled, phases), 0.1, 3)
    torch.testing.assert_close(in_numpy(*given), in_torch(*given), rtol=1e-12, atol=1e-13)


def test_every_kind_of_derivative_passes_through_a_step():
    equations, latents, course = drawn(1, 2, 0, 1, 0)

    def step(rows):
        return stepped(equations, rows, course, 0.1, 2)

    push = torch.ones_like(latents)
    expected = (step(latents + 1e-6 * push) - step(latents - 1e-6 * push)) / 2e-6
    with torch.no_grad():
        torch.testing.assert_close(torch.func.jvp(step, (latents,), (push,))[1], expected)
        with torch.autograd.forward_ad.dual_level():
            dual = step(torch.autograd.forward_ad.make_dual(latents, push))
            torch.testing.assert_close(torch.autograd.forward_ad.unpack_dual(dual)[1], expected)
        many = torch.func.vmap(step)(torch.stack([latents, 2 * latents]))
        torch.testing.assert_close(many[1], step(2 * latents))
    torch.testing.assert_close(torch.autograd.functional.jvp(step, latents, push)[1], expected)
