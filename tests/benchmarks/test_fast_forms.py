"""What each fast form gains over the library call that it stands for.

A fast form earns its code only while it is faster, so each test fails once it no longer is.
"""

import time
from functools import partial

import numpy as np
import pytest
import torch

import symred
from symred.model.synthesis import plain_synthesis, synthesis_of
from symred.numerics.equations import Equations
from symred.numerics.library import Candidates, Library
from symred.numerics.loops import aligned, analyse, synthesise
from symred.numerics.network import Network
from symred.numerics.ode import advance, jvp, torchdiffeq_advance
from symred.numerics.soap import RECIPES, RENEWAL, Moments, descend
from symred_plugins.classifiers.svm import Svm
from symred_plugins.sindy.stepping import in_numpy, in_torch

pytestmark = pytest.mark.benchmark

DEFAULT_ODE = [10, 128, 128, 128, 10]


@pytest.fixture(autouse=True)
def _one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def compare(label, fast, plain, rounds=300):
    """Both give the same result, and the fast one takes less time. They are timed in turns."""
    expected = plain()
    assert (fast() - expected).norm() <= 1e-4 * expected.norm() > 0

    def seconds(work):
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    own, other = np.median([[seconds(fast), seconds(plain)] for _ in range(rounds)], 0)
    print(f"\n{label}: {1e6 * own:.0f} µs; the plain form takes {other / own:.1f} times as long")
    assert own < other


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(1).standard_normal(shape)).float()


def random_network(widths, activation="silu"):
    return Network.random(widths, activation, np.random.default_rng(0))


@pytest.mark.parametrize("batch", [1, 30])
def test_a_network_against_torch_modules(batch):
    network, rows, layers = random_network(DEFAULT_ODE), noise(batch, 10), []
    for weight, bias in zip(network.weights, network.biases, strict=True):
        linear = torch.nn.Linear(*weight.shape)
        linear.load_state_dict({"weight": weight.T, "bias": bias})
        layers += [linear, torch.nn.SiLU()]
    module = torch.nn.Sequential(*layers[:-1]).requires_grad_(False)
    compare(f"network, {batch} rows", partial(network, rows), partial(module, rows))


@pytest.mark.parametrize("activation", ["silu", "sigmoid"])
@pytest.mark.parametrize("order", [1, 2])
def test_a_jet_against_jacobian_vector_products(order, activation):
    network, jets = random_network([32, 96, 96, 3], activation), noise(order + 1, 256, 32)
    parameters = [tensor.requires_grad_() for tensor in network.tensors()]

    def by_torch(jets):
        if order == 1:
            return torch.stack(jvp(network, *jets))
        lower, higher = torch.func.jvp(partial(jvp, network), (*jets[:2],), (*jets[1:],))
        return torch.stack([*lower, higher[1]])

    def gradient(jet):
        gradients = torch.autograd.grad(jet(jets).square().mean(), parameters)
        return torch.cat([part.flatten() for part in gradients])

    label = f"gradient through a jet of order {order}, {activation}"
    compare(label, partial(gradient, network.jet), partial(gradient, by_torch), rounds=50)


@pytest.mark.parametrize("solver", ["euler", "midpoint", "rk4"])
def test_a_step_against_torchdiffeq(solver):
    arguments = (random_network(DEFAULT_ODE), noise(1, 10), 1.0, solver)
    compare(solver, partial(advance, *arguments), partial(torchdiffeq_advance, *arguments))


@pytest.mark.parametrize("batch", [1, 200])
def test_the_support_vector_machine_against_scikit_learn(batch):
    from sklearn.svm import SVC

    points, fresh = (0.2 * noise(3000 + batch, 10)).split([3000, batch])
    octants = 1 + (points[:, :3] > 0).long() @ torch.tensor([1, 2, 4])
    own = Svm.solved(points, octants, 1000.0, torch.zeros(10), torch.ones(10))
    other = SVC(C=1000.0, gamma=1.0).fit(points.numpy(), octants.numpy())
    compare(
        f"support vector machine, {batch} rows",
        lambda: own.classify(fresh).float(),
        lambda: torch.from_numpy(other.predict(fresh.numpy())).float(),
        rounds=50,
    )


@pytest.mark.parametrize("batch", [1, 80])
@pytest.mark.parametrize("name", ["kolmogorov", "kuramoto-sivashinsky"])
def test_a_kernel_against_its_plain_equation(name, batch):
    system = symred.system(name)
    starts = system.starts(batch, np.random.default_rng(0))

    def hundred_steps(equation):
        return next(equation.march(starts, 5.0, 0.05))

    forms = (system.compiled(torch.float32), system.equation())
    compare(f"{name}, {batch} states", *(partial(hundred_steps, form) for form in forms), rounds=3)


@pytest.mark.parametrize("batch", [1, 1000])
def test_steps_of_found_equations(batch):
    library = Library.of(Candidates(degree=2), 3)
    coefficients, names = noise(len(library), 3).double(), ["x", "y", "z"]
    equations = Equations(library=library, coefficients=coefficients, names=names, order=1)
    given = (equations, noise(batch, 3).double(), None, 0.01, 2)
    compare(f"{batch} states of an equation", partial(in_numpy, *given), partial(in_torch, *given))


@pytest.mark.parametrize(("product", "shape"), [(synthesise, (16, 11)), (analyse, (11, 16))])
def test_a_compiled_product_against_blas(product, shape):
    """The transforms along x of sixteen Kolmogorov states."""
    matrix, like = noise(*shape).numpy(), np.empty(0, np.float32)
    rows, out, other = (aligned(n * 512, like).reshape(n, -1) for n in (shape[1], *shape[:1] * 2))
    rows[:] = noise(*rows.shape)

    def repeated(multiply, into):
        for _ in range(20):
            multiply(matrix, rows, into)
        return torch.from_numpy(into)

    compare(f"product {shape}", partial(repeated, product, out), partial(repeated, np.dot, other))


def test_decoding_into_fourier_modes_against_the_plain_decoding(fit):
    model = fit({"system.grid": 32})
    elements = torch.arange(256) % len(model.chart.group)
    parts = noise(256, model.dimension), elements, noise(256, 1).double(), torch.zeros(256, 0)
    forms = synthesis_of(model), partial(plain_synthesis, model)
    compare("decoding", *(partial(form, *parts) for form in forms), rounds=30)


def test_soap_against_the_library():
    """The two take different steps, so each fits the same planted network."""
    library = pytest.importorskip("pytorch_optimizer")
    rows, recipe, steps = noise(512, 10), RECIPES["soap"], 300
    goal = random_network([10, 16, 10], "tanh")(3 * rows)

    def fitted(stepper):
        network, seconds = random_network(DEFAULT_ODE), 0
        step = stepper([weight.requires_grad_() for weight in network.tensors()])
        for count in range(1, steps + 1):
            (error := (network(rows) - goal).square().mean()).backward()
            started = time.perf_counter()
            step(count, 3e-3 * (1 - count / steps))
            seconds += time.perf_counter() - started
        return seconds, error.item()

    def ours(weights):
        moments = [Moments.of(weight, recipe) for weight in weights]
        return partial(descend, weights, moments, [0] * len(weights), recipe)

    def theirs(weights):
        betas = (recipe.first, recipe.second)
        soap = library.SOAP(weights, betas=betas, weight_decay=0, precondition_frequency=RENEWAL)

        def step(_, rate):
            soap.param_groups[0]["lr"] = rate
            soap.step()
            soap.zero_grad()

        return step

    (own, own_error), (other, other_error) = fitted(ours), fitted(theirs)
    print(f"\nSOAP: the library takes {other / own:.1f} times as long;", own_error, other_error)
    assert own < other and own_error < 2 * other_error
