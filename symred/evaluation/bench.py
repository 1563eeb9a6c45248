"""What every measurement starts from."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from symred.config.resolve import Setup
from symred.data.trajectories import Runs, Trajectories, spread
from symred.interfaces.indicator import deepest
from symred.model import Code, Model
from symred.numerics.fourier import unwrap

DEFAULT_STEPS = (40, 120, 200)
SAMPLE = 6000


@dataclass(frozen=True)
class Series:
    """The few numbers a snapshot that long-time statistics need, run after run."""

    runs: Runs
    observables: dict[str, Tensor]
    phases: Tensor
    elements: Tensor
    norms: Tensor


@dataclass(frozen=True)
class Bench:
    """A model with its system and the held-out data."""

    model: Model
    setup: Setup
    test: Trajectories

    @cached_property
    def truth(self) -> Series:
        return self.series(map(self.test.read, self.test.chunks()), self.test.runs)

    @cached_property
    def sample(self) -> Tensor:
        return self.test.sample(SAMPLE)

    @cached_property
    def rounding(self) -> float:
        """A variance too small to tell from rounding, as that of a steadily travelling wave."""
        return 1e-10 * float(self.sample.double().square().mean()) or 1.0

    @cached_property
    def aligned_variance(self) -> float:
        """The phase-aligned data's variance, averaged over the entries of a state."""
        return max(float(self.setup.symmetry.aligned(self.sample).var(0).mean()), self.rounding)

    @cached_property
    def report_steps(self) -> list[int]:
        """The steps at which tracking is reported. They leave half of a run to start from."""
        most = max(1, (max(self.test.runs.lengths) - 1) // 2)
        if times := self.setup.config.evaluation.times:
            return sorted({min(self.steps(time), most) for time in times})
        shrink = min(1, most / DEFAULT_STEPS[-1])
        return sorted({max(1, round(steps * shrink)) for steps in DEFAULT_STEPS})

    def steps(self, time: float) -> int:
        return max(1, round(time / self.test.dt))

    def starts(self, steps: int, most: int) -> Tensor:
        """Snapshots spread over the data, each with `steps` more after it."""
        possible = self.test.runs.starts(steps)
        return possible[spread(len(possible), most)]

    def encode(self, states: Tensor, model: Model | None = None) -> Code:
        return (model or self.model).encode(self.test.layout.write(states, (len(states),)))

    def decode(self, code: Code, model: Model | None = None) -> Tensor:
        """The states of a code, as one flat batch."""
        return self.test.layout.tensor((model or self.model).decode(code))

    def series(self, chunks: Iterable[Tensor], runs: Runs) -> Series:
        chart, followed, done = self.model.chart, None, 0
        columns: list[Tensor] = []
        for states in chunks:
            aligned = states
            if chart.indicator:
                followed = chart.follow(states.nan_to_num(0, 0, 0), followed).nan_to_num()
                aligned = chart.symmetry.shift(states, -followed)
            observed = self.setup.system.observables(states)
            parts = (
                self.setup.symmetry.phase(states).double().nan_to_num(),
                deepest(chart.depths(aligned)),
                states.flatten(1).norm(dim=1),
                *observed.values(),
            )
            # Small pieces kept between large chunks would keep the heap from reusing those.
            columns = columns or [part.new_empty(len(runs), *part.shape[1:]) for part in parts]
            for column, part in zip(columns, parts, strict=True):
                column[done : done + len(part)] = part
            done += len(states)
        phases, elements, norms, *values = columns
        return Series(
            runs, dict(zip(observed, values, strict=True)), unwrap(phases), elements, norms
        )


def distances(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).flatten(1).square().sum(1).sqrt()
