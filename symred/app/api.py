"""The functions that Python users call on systems, configs and run folders."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symred.app.config.resolve import make_system, resolve
from symred.interfaces import Finding
from symred.library.model import Model, with_warning
from symred.registry import installed

if TYPE_CHECKING:
    from symred.analysis.orbits.orbit import Orbit
    from symred.library.branches import Branches


def system(name: str, /, **settings: Any) -> Any:
    """A registered system with these settings, to simulate with.

    Example:
        >>> import numpy as np
        >>> flow = system("kuramoto-sivashinsky", length=22.0)
        >>> starts = flow.starts(2, np.random.default_rng(0))
        >>> flow.simulate(starts, steps=10, dt=0.25).shape
        (2, 11, 64)
    """
    return make_system({"name": name, **settings})


def run(
    config: str | Path | dict[str, Any],
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Model:
    """Fit, score and report a preset or a config file, as `symred run` does.

    Args:
        config: The name of a preset, the path of a TOML file, or such a file's tables.
        out: The run folder; by default a free one under runs/.
        overrides: Settings by dotted key, such as `{"reducer.dimension": 8}`.
        seed: Draws the training.

    Example:
        >>> model = run("kolmogorov", overrides={"classifier": "svm"})  # doctest: +SKIP
    """
    from symred.app.pipeline.runs import execute

    setup = resolve(config, {**(overrides or {}), **({} if seed is None else {"seed": seed})})
    name = "run" if isinstance(config, dict) else Path(config).stem
    return with_warning(execute(setup, None if out is None else Path(out), name).model)


def load(folder: str | Path, plugins: Iterable[str | Path] = ()) -> Model:
    """The model that a run or `Model.save` left in a folder.

    Loading runs no code from the folder. If the model uses classes of your own, define or import
    them first, or name their files in `plugins`.

    Example:
        >>> model = load("runs/kolmogorov")  # doctest: +SKIP
    """
    for path in plugins:
        installed().add_file(Path(path))
    return Model.load(folder)


def find_orbits(
    run: str | Path,
    guesses: int | None = None,
    longest: float | None = None,
    plugins: Iterable[str | Path] = (),
) -> list["Orbit"]:
    """The invariant solutions of a run folder, which gets them too, as with `symred orbits`.

    It tries `guesses` near-recurrences, of periods up to `longest`: by default 400 steps.

    Example:
        >>> orbits = find_orbits("runs/kolmogorov", guesses=50)  # doctest: +SKIP
        >>> periods = [orbit.period for orbit in orbits if orbit.exact]  # doctest: +SKIP
    """
    from symred.app.pipeline.orbits import find_orbits

    return find_orbits(load(run, plugins), Path(run), guesses, longest)


def find_branches(
    source: Model | str | Path | dict[str, Any],
    along: str,
    between: Sequence[float] | None = None,
    *,
    parameters: Mapping[str, float] | None = None,
    solver: bool = False,
    most: int = 20,
    plugins: Iterable[str | Path] = (),
) -> "Branches":
    """Follow equilibria, travelling waves and periodic orbits along a parameter.

    Args:
        source: A model with parameters; a run folder, which gets the result too; or a preset, a
            config file or its tables, whose system's own solver is then used.
        along: A parameter of the model, or a numeric setting of the system.
        between: The two ends of its range; by default, those of the model's training data.
        parameters: The values at which other parameters, and any inputs, are held.
        solver: For a run folder, whether to use its system's solver in place of its model.
        most: The most branches to follow.
        plugins: Files that define classes of your own.

    Example:
        >>> system = {"name": "equations", "equations": ["x' = mu - x^2"], "parameters": {"mu": 1}}
        >>> branches = find_branches({"system": system, "data": {"dt": 0.1}}, "mu", (-1, 2))
        >>> [(found.kind, round(abs(found.value), 6)) for found in branches.bifurcations]
        [('fold', 0.0)]
    """
    from symred.app.pipeline.branches import Request

    request = Request(along, between, parameters or {}, solver, most)
    for path in plugins:
        installed().add_file(Path(path))
    if isinstance(source, Model):
        return request.of_model(source)
    if isinstance(source, dict) or not Path(source).is_dir():
        return request.of_config(source)
    return request.of_run(load(source), Path(source))


def study(
    source: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Any:
    """Run a study preset, file or table, as `symred study` does; returns a pandas table.

    Example:
        >>> table = study("charts", out="studies/charts")  # doctest: +SKIP
    """
    from symred.app.studies.execute import StudyFolder, execute
    from symred.app.studies.plan import plan

    folder = StudyFolder.of(source, out)
    return execute(plan(source, folder.path), folder, jobs, scheduler)


def check(config: str | Path, overrides: Mapping[str, Any] | None = None) -> list[Finding]:
    """What `symred check` finds. In a test, assert that no finding's `holds` is False.

    Example:
        >>> assert all(found.holds is not False for found in check("lorenz"))  # doctest: +SKIP
    """
    from symred.app.pipeline.checks import all_findings

    return all_findings(resolve(config, overrides))
