"""The stages of a run, each computed when first asked for."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from symred.config.resolve import Setup
from symred.data.charted import ChartedData
from symred.data.noise import estimate_noise, share_of, with_noise
from symred.data.trajectories import Trajectories
from symred.evaluation.chaos import true_spectrum
from symred.interfaces import Chart, Classifier, Dynamics, LatentData, Reducer
from symred.job import Job
from symred.model import Model
from symred.numerics.lyapunov import Spectrum
from symred.parts import digest
from symred.pipeline.cache import Result, Stage, cache_folder
from symred.pipeline.charting import chart_data, fit_basis
from symred.settings import Choice


class Pipeline:
    """System → trajectories → chart → basis → reducer → dynamics and classifier → model.

    A stage's key covers the keys before it, so all are known before any work is done.
    """

    def __init__(
        self, setup: Setup, cache: Path | None = None, most_steps: int | None = None
    ) -> None:
        self.setup = setup
        self.job = Job(setup.config.seed, setup.device, cache or cache_folder(), most_steps)
        self.config = config = setup.config
        self.seconds: dict[str, float] = {}
        source = [config.system.as_table(), setup.system.fingerprint]
        for_train = {"seed", "dt", "snapshots", "length", "transient"}
        for_tests = {
            "seed",
            "dt",
            "transient",
            "test_trajectories",
            "test_length",
            "test_transient",
        }
        self.stages = {}
        for split in ("train", "test", *setup.system.extra_tests()):
            settings = config.data.model_dump(include=for_train if split == "train" else for_tests)
            self.stages[split] = Stage.of(split, [source, settings], [type(setup.system)])
        inputs = [self.stages["test"].key, config.evaluation.exponents]
        self.stages["exponents"] = Stage.of("exponents", inputs, [true_spectrum])
        users = (config.reducer.component, config.dynamics.component)
        self.exact = config.data.exact_derivatives and any(c.uses_derivatives for c in users)
        self._plan("chart", "train", config.chart, config.symmetry, also=config.data.noise)
        self.stages["basis"] = Stage.of(
            "basis",
            [self.stages["chart"].key, config.basis.model_dump(), self.exact],
            [chart_data, estimate_noise],
        )
        self._plan("reducer", "basis", config.reducer)
        self._plan("dynamics", "reducer", config.dynamics)
        if config.classifier and config.classifier.kind == "classifier":
            self._plan("classifier", "reducer", config.classifier)

    @property
    def key(self) -> str:
        return digest({name: stage.key for name, stage in self.stages.items()})[:16]

    def trajectories(self, split: str) -> Trajectories:
        settings = self.config.data
        with self.stages[split].working(replace(self.job, seed=settings.seed)) as job:
            data = self.setup.system.record(settings, split, job)
        noisy = settings.noise and split == "train"
        return with_noise(data, settings.noise, job) if noisy else data

    @cached_property
    def train(self) -> Trajectories:
        return self.trajectories("train")

    @cached_property
    def chart(self) -> Chart:
        choice, symmetry = self.config.chart, self.setup.symmetry
        return self._fit("chart", Chart, choice, self.train, symmetry)

    @cached_property
    def charted(self) -> ChartedData:
        chart, train = self.chart, self.train

        def compute(job: Job) -> ChartedData:
            data = chart.training_data(
                train if self.exact else replace(train, derivatives=None), job
            )
            noise = estimate_noise(train)
            basis = fit_basis(self.config.basis, chart, data, noise)
            return chart_data(chart, basis, data).replace(noise=share_of(noise, train))

        return self._result("basis", ChartedData, compute)

    @cached_property
    def model(self) -> Model:
        reducer = self._fit("reducer", Reducer, self.config.reducer, self.charted)
        data = LatentData(self.charted, reducer, self.chart)
        dynamics = self._fit("dynamics", Dynamics, self.config.dynamics, data)
        classifier = None
        if self.config.classifier and "classifier" in self.stages and len(self.chart.group) > 1:
            classifier = self._fit("classifier", Classifier, self.config.classifier, data)
        return self._assemble(reducer, dynamics, classifier)

    def true_spectrum(self) -> Spectrum:
        test = self.trajectories("test")
        stage = self.stages["exponents"]
        return stage.result(Spectrum, lambda _: true_spectrum(self.setup, test), self.job)[0]

    def baseline(self) -> Model | None:
        if not (names := self.config.evaluation.baseline):
            return None
        job = Job(self.config.seed)
        size = min(self.model.dimension, self.charted.basis.size // self.model.layout.order)
        choice = Choice.of("reducer", {"name": names.reducer, "dimension": size})
        reducer = choice.component.fit(choice.settings, self.charted, job)
        choice = Choice.of("dynamics", names.dynamics)
        dynamics = choice.component.fit(
            choice.settings, LatentData(self.charted, reducer, self.chart), job
        )
        return self._assemble(reducer, dynamics, None)

    def _assemble(
        self, reducer: Reducer, dynamics: Dynamics, classifier: Classifier | None
    ) -> Model:
        return Model(
            dt=self.charted.dt,
            chart=self.chart,
            basis=self.charted.basis,
            action=self.charted.action,
            reducer=reducer,
            dynamics=dynamics,
            classifier=classifier,
        )

    def _plan(self, name: str, after: str, *choices: Choice, also: Any = None) -> None:
        nested = [value for c in choices for _, value in c.settings if isinstance(value, Choice)]
        inputs = [self.stages[after].key, self.config.seed, [c.as_table() for c in choices], also]
        self.stages[name] = Stage.of(name, inputs, [c.component for c in (*choices, *nested)])

    def _fit(self, name: str, kind: type[Result], choice: Choice, *inputs: Any) -> Result:
        return self._result(
            name, kind, lambda job: choice.component.fit(choice.settings, *inputs, job)
        )

    def _result(self, name: str, kind: type[Result], compute: Callable[[Job], Result]) -> Result:
        value, self.seconds[name] = self.stages[name].result(kind, compute, self.job)
        return value
