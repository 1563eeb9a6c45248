"""The stages of a run, each computed when first asked for and kept in the cache."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from symred.analysis.chaos import true_spectrum
from symred.app.config.resolve import ResolvedConfig
from symred.app.config.sources import without_paths
from symred.app.pipeline.cache import Stage, cache_folder
from symred.data.noise import with_noise
from symred.data.trajectories import Trajectories
from symred.fitted import Fitted
from symred.interfaces import Solver, System
from symred.job import Job
from symred.model.fit import Fit
from symred.numerics.lyapunov import Spectrum
from symred.packing import digest
from symred.registry import installed
from symred.settings import Choice


class Pipeline:
    """A system's trajectories and the `Fit` to them.

    A stage's key covers the keys before it, so all are known before any work is done.
    """

    def __init__(
        self, setup: ResolvedConfig, cache: Path | bool = True, most_steps: int | None = None
    ) -> None:
        """`cache` is a folder, or whether to use the user's own."""
        self.setup, self.config = setup, setup.config
        folder = cache if isinstance(cache, Path) else cache_folder() if cache else None
        self.job = Job(setup.config.seed, setup.device, folder, most_steps)
        self.seconds: dict[str, float] = {}

    @cached_property
    def data_key(self) -> str:
        """Of the system's settings and its data, wherever that is kept, and not of any code."""
        settings = without_paths({"system": self.config.system.as_table()})
        return digest(settings, self.setup.system.fingerprint)[:16]

    @cached_property
    def stages(self) -> dict[str, Stage]:
        """Each stage by name, with its key in the cache."""
        config, system = self.config, self.setup.system
        for_train = {"seed", "dt", "snapshots", "length", "transient", "parameters"}
        for_tests = {
            "seed",
            "dt",
            "transient",
            "test_trajectories",
            "test_length",
            "test_transient",
            "parameters",
            "test_parameters",
        }
        stages = {}
        for split in ("train", "test", *system.extra_tests()):
            settings = config.data.model_dump(include=for_train if split == "train" else for_tests)
            stages[split] = Stage.of(split, [self.data_key, settings], [config.system.component])
        # Equations that are found depend on the training data.
        training = None if system.solver else [stages["train"].key, config.data.noise]
        stages["exponents"] = Stage.of(
            "exponents", [stages["test"].key, config.evaluation.exponents, training]
        )

        def plan(name: str, after: str, *choices: Choice, also: Any = None) -> None:
            nested = [
                value for c in choices for _, value in c.settings if isinstance(value, Choice)
            ]
            inputs = [stages[after].key, config.seed, [c.as_table() for c in choices], also]
            stages[name] = Stage.of(name, inputs, [c.component for c in (*choices, *nested)])

        users = (config.reducer.component, config.dynamics.component)
        exact = config.data.exact_derivatives and any(c.uses_derivatives for c in users)
        plan(
            "chart",
            "train",
            config.chart,
            config.symmetry,
            also=[config.data.noise, config.data.scales],
        )
        plan("basis", "chart", also=[config.basis.model_dump(), exact, users[1].on_grid])
        plan("reducer", "basis", config.reducer)
        plan("dynamics", "reducer", config.dynamics)
        if classifier := config.method.classifier:
            plan("classifier", "reducer", classifier)
        return stages

    @property
    def key(self) -> str:
        """Tells this run from one with other settings, data or code."""
        settings = without_paths(self.config.as_table())
        return digest({name: stage.key for name, stage in self.stages.items()}, settings)[:16]

    def trajectories(self, split: str) -> Trajectories:
        """A split of the system's data, in the user's own numbers."""
        settings, system = self.config.data, self.setup.system
        job = replace(self.job, seed=settings.seed)
        if job.folder:
            with self.stages[split].working(job) as job:
                data = system.record(settings, split, job)
        else:
            data = system.record(settings, split, job)
        if split != "train":
            return data
        data = data if settings.exact_derivatives else replace(data, derivatives=None)
        return with_noise(data, settings.noise, job) if settings.noise else data

    @cached_property
    def train(self) -> Trajectories:
        """The training split."""
        return self.trajectories("train")

    @cached_property
    def fit(self) -> Fit:
        """The fit to the training data, whose stages go through the cache."""
        return Fit(self.train, self.setup.symmetry, self.config.method, self.job, self._kept)

    @cached_property
    def found(self) -> System | None:
        """For data without a solver, the equations that a plugin finds behind it, if any."""
        if self.setup.system.layout.controls:
            return None
        return None if self.setup.system.solver else installed().solver_behind(self.train)

    @property
    def solver(self) -> Solver | None:
        """The system's own, or else that of the equations that are found."""
        return (self.found or self.setup.system).solver

    def notes(self) -> list[str]:
        """Sentences on whatever was guessed or changed in reading and scaling the data."""
        return [*self.setup.notes, *self.fit.notes()]

    def true_spectrum(self) -> Spectrum:
        """The Lyapunov exponents of the `solver`, if there is one."""
        test, count = self.trajectories("test"), self.config.evaluation.exponents
        stage = self.stages["exponents"]
        return stage.result(Spectrum, lambda _: true_spectrum(self.solver, test, count), self.job)[
            0
        ]

    def _kept[Result: Fitted](
        self, name: str, kind: type[Result], compute: Callable[[Job], Result]
    ) -> Result:
        # No key could tell when a class or a module that lives only in memory has changed.
        if self.job.folder and all(choice.is_registered for choice in self.config.components):
            value, self.seconds[name] = self.stages[name].result(kind, compute, self.job)
            return value
        started, value = time.perf_counter(), compute(replace(self.job, folder=None))
        self.seconds[name] = time.perf_counter() - started
        return value
