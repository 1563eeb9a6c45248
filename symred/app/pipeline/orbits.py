"""The search for the orbits of a finished run, and what it adds to the run's folder."""

from pathlib import Path

import torch

from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.orbits.files import write_orbits
from symred.analysis.orbits.orbit import Orbit
from symred.analysis.orbits.recurrences import FEWEST_STEPS, Recurrences
from symred.analysis.orbits.search import Search
from symred.analysis.orbits.shooting import ShootingGuesses
from symred.app.config.resolve import resolve
from symred.app.pipeline.folders import data_sections, require_same_data
from symred.app.pipeline.stages import Pipeline
from symred.data.layout import require_count
from symred.errors import UserError
from symred.job import torch_defaults
from symred.model import ReducedModel
from symred.report.orbits import add_orbits

LONGEST_STEPS, MOST_STEPS = 400, 5000
"""The default and the limit of a period. Long orbits rarely close, and cost the most."""
FEWEST_GUESSES, MOST_GUESSES = 20, 600
"""By default. Large states get fewer, since each costs more."""
SAMPLE = 4000
"""States that give the attractor's size, and the backdrop of the figures."""


def prepare(
    model: ReducedModel, folder: Path, count: int | None, longest: float | None
) -> tuple[Search, list[ShootingGuesses], EvaluationData]:
    """A search, guesses with the most promising first, and the training data that gave them."""
    least, most = FEWEST_STEPS * model.dt, MOST_STEPS * model.dt
    longest = LONGEST_STEPS * model.dt if longest is None else longest
    if not least <= longest <= most:
        raise UserError(f"`longest` must be from {least:g} to {most:g}, not {longest:g}.")
    if model.control_space:
        raise UserError(
            f"Orbits belong to one value of {', '.join(model.layout.controls)}, and this model has "
            "many. Follow them with `symred branches`, or fit a model at one value."
        )
    setup = resolve(data_sections(folder) | {"device": "cpu"}, fits=False)
    require_same_data(folder, pipeline := Pipeline(setup))
    bench = EvaluationData(model, setup.system, pipeline.train, setup.config.evaluation)
    if count is None:
        count = min(MOST_GUESSES, max(FEWEST_GUESSES, round(5000 / model.layout.size**0.5)))
    recurrences = Recurrences.of(
        model.normalisation.of(pipeline.train, torch.float32), bench.symmetry, model
    )
    periodic = recurrences.periodic(require_count(count, "guesses"), round(longest / model.dt))
    search = Search(model, pipeline.solver, bench.test.sample(SAMPLE).double())
    return search, recurrences.steady() + periodic, bench


@torch_defaults()
def find_orbits(
    model: ReducedModel, folder: Path, count: int | None, longest: float | None
) -> list[Orbit]:
    """Search for a run's orbits, and add them to its folder and its report."""
    search, guesses, bench = prepare(model, folder, count, longest)
    orbits = sorted(search.through_model(guesses), key=lambda o: (not o.exact, o.period))
    write_orbits(orbits, search.symmetry, folder)
    add_orbits(orbits, bench, folder)
    return orbits
