"""Found equations as a system of their own: a solver for data that came without one."""

import tomllib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

import symred
from symred.data.grid import Grid
from symred.numerics.field_equations import FieldEquations
from symred.symmetry.detection.law import LawWitness, Rates
from symred_plugins.sindy.fields.record import SHORTEST
from symred_plugins.sindy.fields.stepping import Integrator

TRANSIENT_STEPS = 400
"""Steps in which drawn starts reach the attractor, and part from the states that they came from."""
NUDGE = 0.1
"""How far each mode of a drawn start lies from that of a true state, in radians of its phase."""
LARGEST_SEARCHED, MOST_FIELDS = 1 << 16, 3
"""An equation is sought unasked only where that takes a few seconds."""
LEAST_ERROR, FITTED_ERROR = 3e-4, 0.15
"""The rates are off by the error of the data's solver, and by this share of what a missing term
could hold: a coefficient is measured far better than a residual is."""


class FoundSystem(symred.SimulatedSystem):
    """The equations of a model with the dynamics `pde`, on its own grid or on another."""

    class Settings(symred.Settings):
        path: str
        """The run folder of the model, relative to the config."""
        points: dict[str, PositiveInt] = {}
        """Another number of points along some axes."""
        periodic: dict[str, PositiveFloat] = {}
        """Another length along some axes."""

    integrator: Integrator
    states: Tensor
    """Some true states, on the `original` grid."""
    original: Grid
    dt: float

    def __init__(self, settings: Settings) -> None:
        found = symred.load(settings.path).to_system(settings.points, settings.periodic)
        if not isinstance(found, FoundSystem):
            raise symred.UserError(f"The model in {settings.path} was not fitted with `pde`.")
        vars(self).update(vars(found) | {"settings": settings})

    @classmethod
    def of(cls, integrator: Integrator, states: Tensor, dt: float) -> Self:
        """From equations in memory, which no settings could name."""
        system = object.__new__(cls)
        system.integrator, system.original = integrator, integrator.grid
        system.states, system.dt, system.settings = states, dt, None
        return system

    def on(self, layout: symred.Layout) -> Self:
        """The same equations for states of another layout."""
        grid = replace(self.integrator.grid, layout=layout)
        system = self.of(Integrator(self.integrator.equations, grid), self.states, self.dt)
        system.original = self.original
        _ = system.integrator.semilinear  # A forcing that does not fit should show at once.
        return system

    @property
    def layout(self) -> symred.Layout:
        return self.integrator.grid.layout

    @property
    def fingerprint(self) -> list[str]:
        return [(Path(self.settings.path) / "model.json").read_text(encoding="utf-8")]

    def title(self) -> str:
        return "; ".join(self.integrator.equations.lines())

    def defaults(self) -> dict[str, Any]:
        """The model's time step, and the symmetry that its run declared."""
        config = Path(self.settings.path) / "config.toml"
        own = tomllib.loads(config.read_text(encoding="utf-8")) if config.is_file() else {}
        data = {"dt": self.dt, "transient": TRANSIENT_STEPS * self.dt}
        return {"data": data, "symmetry": own.get("symmetry", {})}

    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """True states with the phases of their modes nudged. On another domain, each mode has the
        size of the nearest one that was seen, and a random phase."""
        grid, original = self.integrator.grid, self.original
        modes = original.modes(original.fields(self.states))[
            rng.integers(len(self.states), size=count)
        ]
        gaps, nearest = self._nearest_modes
        spread = NUDGE + torch.pi * (gaps > 1e-9)
        angles = torch.from_numpy(rng.standard_normal((count, 1, len(gaps)))) * spread
        is_wave = grid.numbers.any(1)
        # The variance is shared among more modes in a larger domain.
        gain = (original.wavenumbers.abs().amax(0) / original.numbers.amax(0)).prod()
        gain = (grid.wavenumbers.abs().amax(0) / grid.numbers.amax(0)).prod() / gain
        drawn = modes[..., nearest] * torch.where(is_wave, gain.sqrt() * torch.exp(1j * angles), 1)
        return grid.states(grid.values(drawn))

    def march(self, inner: Tensor, dt: float) -> Iterator[Tensor]:
        return (later.to(inner) for later in self.integrator.semilinear.march(inner, dt))

    def march_evenly(self, inner: Tensor, step: float) -> Iterator[Tensor]:
        return (later.to(inner) for later in self.integrator.semilinear.march(inner, step, step))

    def derivative(self, inner: Tensor) -> Tensor:
        return self.integrator.semilinear.derivative(inner).to(inner)

    def witness(self, dt: float) -> LawWitness:
        """On true states, and with the errors that the data's noise leaves in the equations."""
        equations, grid = self.integrator.equations, self.integrator.grid
        is_own, unseen = self.original == grid, equations.unseen**0.5
        states = self.states if is_own else self.starts(len(self.states), np.random.default_rng(0))

        def rates(of: FieldEquations) -> Rates:
            derivative = Integrator(of, grid).semilinear.derivative
            return lambda at, _: derivative(at)

        return LawWitness(
            self.layout,
            rates(equations),
            states,
            states.new_zeros(len(states), 0),
            precision=LEAST_ERROR + FITTED_ERROR * unseen,
            rivals=[rates(rival) for rival in equations.rivals],
            unexplained=unseen,
            may_refute=equations.identified,
        )

    @cached_property
    def _nearest_modes(self) -> tuple[Tensor, Tensor]:
        from scipy.spatial import KDTree

        # No wave takes the size of the mean.
        seen, wanted = (
            torch.cat([grid.wavenumbers, 1e9 * ~grid.numbers.any(1, keepdim=True)], 1).numpy()
            for grid in (self.original, self.integrator.grid)
        )
        gaps, nearest = KDTree(seen).query(wanted)
        return torch.from_numpy(gaps), torch.from_numpy(nearest)


def solver_behind(data: symred.Trajectories, exact: bool = True) -> FoundSystem | None:
    """The identified equations of fields on a periodic grid, if the data has any.

    Unless `exact`, they need only nearly hold, as those of data from a coarse solver do.
    """
    layout = data.layout
    if Grid.unsuitable(layout) or layout.size > LARGEST_SEARCHED or layout.controls:
        return None
    complete = data.read(torch.arange(1)).isfinite().all() and not data.samples
    if not complete or len(Grid(layout).names) > MOST_FIELDS or max(data.runs.lengths) < SHORTEST:
        return None
    from symred_plugins.sindy.fields.discovery import discover, sketch  # Slow to import.

    search = partial(discover, exact_only=True) if exact else sketch
    if not (found := search(data, np.random.default_rng(0))):
        return None
    return FoundSystem.of(Integrator(found.equations, found.grid), found.starts, data.dt)
