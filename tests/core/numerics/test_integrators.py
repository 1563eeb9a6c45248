import math
from typing import get_args

import pytest
import torch

from symred import UserError
from symred.numerics.ode import Solver, advance, torchdiffeq_advance
from symred.numerics.semilinear import Semilinear

START = torch.tensor([[0.1]], dtype=torch.float64)
LOGISTIC = Semilinear(torch.ones(1, dtype=torch.float64), lambda v: -(v**2))


def logistic(time):
    return 1 / (1 + 9 * math.exp(-time))


def test_the_exponential_integrator_is_of_fourth_order():
    errors = [abs(next(LOGISTIC.march(START, 2.0, h)).item() - logistic(2)) for h in (0.1, 0.05)]
    assert math.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.15)


def test_it_finds_its_own_step_for_a_long_interval():
    assert next(LOGISTIC.march(START, 6.0)).item() == pytest.approx(logistic(6), rel=1e-4)


def test_it_refuses_a_solution_that_blows_up():
    explosive = Semilinear(torch.zeros(1, dtype=torch.float64), lambda v: v**2)
    with pytest.raises(UserError, match="blew up"):
        next(explosive.march(START + 1e12, 1.0))


@pytest.mark.parametrize(
    ("solver", "order"), [("euler", 1), ("midpoint", 2), ("heun3", 3), ("rk4", 4)]
)
def test_fixed_step_solvers_have_their_order(solver, order):
    errors = [
        abs(advance(lambda y: y * y, START + 0.4, 1.0, solver, n).item() - 1) for n in (64, 128)
    ]
    assert math.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("solver", ["midpoint", "rk4"])
def test_steps_written_by_hand_equal_those_of_torchdiffeq(solver):
    arguments = (torch.sin, torch.tensor([[0.3, 2.0]], dtype=torch.float64), 0.9, solver, 3)
    torch.testing.assert_close(
        advance(*arguments), torchdiffeq_advance(*arguments), rtol=0, atol=1e-14
    )


@pytest.mark.parametrize("solver", get_args(Solver))
def test_one_lost_state_does_not_spoil_its_batch(solver):
    later = advance(
        torch.neg, torch.tensor([[1.0], [math.nan]], dtype=torch.float64), 0.1, solver, 50
    )
    assert later[0].item() == pytest.approx(math.exp(-0.1), rel=1e-3)
    assert later[1].isnan().all()
