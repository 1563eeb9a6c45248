"""Between a pattern's basis coordinates and its few latent ones."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import BeforeValidator, PositiveInt
from torch import Tensor

from symred.data.charted import ChartedData
from symred.interfaces.chart import Chart
from symred.interfaces.component import Component
from symred.job import Job
from symred.numerics.equations import Equations, latent_names
from symred.numerics.ode import on_states
from symred.parts import Part

ROWS_AT_ONCE = 8192

Dimension = Annotated[PositiveInt | None, BeforeValidator(lambda v: None if v == "auto" else v)]
"""The type of a `dimension` setting. TOML has no None, so "auto" undoes a preset's choice."""


class Evidence(Part):
    """An estimate of the dimension, `low` to `high`, and what it rests on."""

    low: int
    high: int
    spectra: dict[int, list[float]]
    """Singular values of the latent covariance over the largest, by training step."""
    errors: dict[int, float]
    """The share of the validation data's variance that is lost, by dimension."""


class Reducer(Part, Component):
    """`encode` and `decode` map rows to rows, and are differentiable."""

    dimension: int
    evidence: Evidence | None = None
    equations: Equations | None = None
    """The latents' equations, if the reducer learns them too."""

    compressed: ClassVar[bool] = True
    """False asks for the patterns' own entries as coordinates."""

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, data: ChartedData, job: Job) -> Self: ...

    @abstractmethod
    def encode(self, coordinates: Tensor) -> Tensor: ...

    @abstractmethod
    def decode(self, latents: Tensor) -> Tensor: ...

    def names(self) -> list[str]:
        return latent_names(self.dimension)

    def encode_state(self, coordinates: Tensor, order: int) -> Tensor:
        return on_states(self.encode, coordinates, order)

    def decode_state(self, latents: Tensor, order: int) -> Tensor:
        return on_states(self.decode, latents, order)


@dataclass(frozen=True)
class LatentData:
    """Training data in latent coordinates: what dynamics and classifiers are fitted to."""

    charted: ChartedData
    reducer: Reducer
    chart: Chart

    @property
    def dt(self) -> float:
        return self.charted.dt

    @property
    def order(self) -> int:
        return self.charted.basis.layout.order

    def segments(self, steps: int) -> tuple[Tensor, Tensor]:
        """All stretches of `steps` steps, each in the chart of its first snapshot.

        Returns latents (segment, steps + 1, size), and phases (segment, steps + 1, shift) from 0.
        """
        starts = self.charted.runs.starts(steps)
        charts = self.charted.elements[starts]
        latents = [self.seen_from(charts, starts + step)[0] for step in range(steps + 1)]
        phases = [self.charted.phase_change(starts, step) for step in range(steps + 1)]
        return torch.stack(latents, 1), torch.stack(phases, 1)

    def labelled(self) -> tuple[Tensor, Tensor]:
        """The latents in the chart, and the element of each: 0 inside the domain."""
        snapshots, charts = self.charted.members.T
        return self.seen_from(charts, snapshots)

    def seen_from(self, charts: Tensor, snapshots: Tensor) -> tuple[Tensor, Tensor]:
        pieces = zip(charts.split(ROWS_AT_ONCE), snapshots.split(ROWS_AT_ONCE), strict=True)
        seen = (self.charted.seen_from(*piece) for piece in pieces)
        latents, elements = zip(
            *((self.reducer.encode_state(rows, self.order), g) for rows, g in seen), strict=True
        )
        return torch.cat(latents), torch.cat(elements)
