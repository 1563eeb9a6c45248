import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import settings

import symred
from symred.app.cli import main

SHARED = Path(__file__).parents[2] / "shared"
SMALL = Path(__file__).parent / "small.toml"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not SHARED.is_dir():
        pytest.skip("there is no ../shared folder")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Tests never touch the user's cache, unless SYMRED_TEST_CACHE names one to reuse."""
    os.environ["SYMRED_CACHE"] = os.environ.get("SYMRED_TEST_CACHE") or str(
        tmp_path_factory.mktemp("cache")
    )
    if "PYTEST_XDIST_WORKER" in os.environ:
        torch.set_num_threads(1)


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(scope="session")
def small():
    """A config of Kolmogorov flow that runs in seconds."""
    return SMALL


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "small"
    symred.run(SMALL, out=folder)
    return folder


@pytest.fixture(scope="session")
def model(small_run):
    return symred.load(small_run)


@pytest.fixture(scope="session")
def flow():
    return symred.system("kolmogorov", grid=16)


@pytest.fixture(scope="session")
def states(flow):
    """Six snapshots that no model has seen."""
    return flow.simulate(flow.starts(6, np.random.default_rng(99)).numpy(), 1, 40.0)[:, -1]


def unjudged(pipeline):
    fitted = pipeline.fit.model
    return symred.Model(**{name: getattr(fitted, name) for name in type(fitted).model_fields})


@pytest.fixture(scope="session")
def model_of():
    """A pipeline's model as users hold it, without the time that a verdict takes."""
    return unjudged


@pytest.fixture
def fit():
    """The model of the small config with some overrides, without scores or report."""
    from symred.app.config.resolve import resolve
    from symred.app.pipeline.stages import Pipeline

    return lambda overrides, source=SMALL: unjudged(Pipeline(resolve(source, overrides)))


@pytest.fixture
def command(capsys):
    """Runs the command line here, and gives its exit status and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def recorded():
    """Trajectories from an array (trajectory, time, *state); by default, of plain variables."""
    from symred.data.layout import Axis, Layout
    from symred.data.trajectories import Trajectories

    def record(runs, layout=None, dt=0.1):
        runs = torch.as_tensor(runs).float()
        layout = layout or Layout(axes=[Axis(name="field", size=runs.shape[-1])])
        return Trajectories.of(layout, runs, dt)

    return record


@pytest.fixture
def planted(recorded):
    """Training data with no symmetry from an array (trajectory, time, variable)."""
    from symred.data.basis import BasisSettings
    from symred.data.normalisation import Normalisation
    from symred.model.charting import chart_data, fit_basis
    from symred_plugins.charts.none import NoChart
    from symred_plugins.groups.generated import Generated

    def chart(runs, dt=0.1):
        data = recorded(runs, dt=dt)
        layout = data.layout
        none = NoChart(symmetry=Generated(layout=layout, declared=[]))
        basis = fit_basis(
            BasisSettings(compress=False),
            none,
            data,
            torch.zeros(layout.shape),
            Normalisation.identity(),
        )
        return chart_data(none, basis, data)

    return chart


@pytest.fixture(scope="session")
def equilibrium_eigenvalues():
    """For first-order sympy equations: the sorted eigenvalues at each equilibrium, in a row."""
    import sympy
    from scipy.optimize import fsolve

    def find(equations):
        state, field = [e.lhs.args[0] for e in equations], sympy.Matrix([e.rhs for e in equations])
        rate, slope = (sympy.lambdify([state], m) for m in (field, field.jacobian(state)))
        roots = []
        for guess in (
            np.random.default_rng(0).standard_normal((300, len(state)))
            * np.geomspace(1, 30, 300)[:, None]
        ):
            root, _, found, _ = fsolve(
                lambda z: rate(z)[:, 0], guess, fprime=slope, full_output=True
            )
            if (
                found == 1
                and abs(root).max() < 100
                and not any(np.allclose(root, r, atol=1e-3) for r in roots)
            ):
                roots.append(root)
        return np.sort_complex(
            [value for root in roots for value in np.linalg.eigvals(slope(root)).round(5)]
        )

    return find


@pytest.fixture(scope="session")
def solved():
    """The path (time, variable) of an ODE from a start, to nearly double precision."""
    from scipy.integrate import solve_ivp

    def solve(rate, start, dt, count):
        times = dt * np.arange(count)
        options = {"t_eval": times, "rtol": 1e-11, "atol": 1e-12, "method": "DOP853"}
        return solve_ivp(lambda _, x: rate(*x), (0, times[-1]), start, **options).y.T

    return solve


@pytest.fixture(scope="session")
def spring(solved):
    """x' = v, v' = -2x - 0.3v from (1, 0): 600 rows at dt = 0.05."""
    return solved(lambda x, v: [v, -2 * x - 0.3 * v], [1, 0], 0.05, 600)


@pytest.fixture(scope="session")
def lorenz(solved):
    """4,000 rows on the attractor at dt = 0.01."""

    def rate(x, y, z):
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    return solved(rate, [-8, 7, 27], 0.01, 4500)[500:]


@pytest.fixture
def read():
    """The training trajectories and the system of some `files` settings, with nothing held out."""
    from symred.app.config.resolve import resolve
    from symred.app.pipeline.stages import Pipeline

    def trajectories(path, **settings):
        system = {"name": "files", "path": str(path), "held_out": 0} | settings
        setup = resolve({"system": system}, {"reducer": "pod", "dynamics": "linear"})
        data = Pipeline(setup, cache=False).train
        notes = " ".join(setup.system.notes())
        values = data.layout.write(data.read(torch.arange(len(data))), (len(data),))
        return SimpleNamespace(values=values, notes=notes, **vars(data))

    return trajectories


@pytest.fixture(scope="session")
def viewed():
    """A path (time, 3) as 128 values that no linear map undoes: "bumps", or a random "tanh" net."""

    def view(path, kind, seed=0):
        z = 0.4 * (path - path.mean(0)) / path.std(0)
        if kind == "bumps":
            centres = np.array([-2 / 3, 0, 2 / 3])[:, None] + 0.15 * z[:, :, None]
            return np.exp(-((12 * (np.linspace(-1, 1, 128) - centres)) ** 2)).sum(1)
        draw = np.random.default_rng(seed).standard_normal
        return np.tanh(np.tanh(z @ draw((3, 16)) + draw(16)) @ draw((16, 128)) / 2)

    return view


@pytest.fixture(scope="session")
def moving():
    """The module of patterns that turn or travel."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "moving_sets.py")))


@pytest.fixture(scope="session")
def field_sets():
    """The module of planted fields, which the tests of several folders share."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "field_sets.py")))


@pytest.fixture(scope="session")
def mesh_sets():
    """The module of a planted wake on a mesh."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "mesh_sets.py")))


@pytest.fixture(scope="session")
def equation_sets():
    """The module that makes and judges the two benchmark sets of small systems."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "equation_sets.py")))


@pytest.fixture(scope="session")
def driven():
    """The module of runs with parameters and inputs."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "driven_sets.py")))
