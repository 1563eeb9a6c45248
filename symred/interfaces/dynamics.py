"""The law of motion in latent coordinates."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from torch import Tensor

from symred.data.controls import Between, ControlSpace, along
from symred.data.layout import Layout
from symred.data.samples import Samples
from symred.errors import UserError
from symred.fitted import Fitted
from symred.interfaces.component import Component
from symred.interfaces.latent_data import LatentData
from symred.job import Job
from symred.numerics.equations import Equations
from symred.numerics.field_equations import FieldEquations


@dataclass(frozen=True)
class Conditions:
    """What one step of the dynamics knows besides the latents.

    Example:
        >>> Conditions(dt=0.05, fraction=0.5).fraction
        0.5
    """

    dt: float
    """The time to advance by."""
    fraction: float = 1.0
    """`dt` over the time between the training snapshots. It is 1 unless the dynamics is
    `continuous`."""
    space: ControlSpace = field(default_factory=ControlSpace)
    """The names and the trained ranges of any parameters and inputs."""
    course: Tensor | None = None
    """Their values (batch, node, control) at five even times across `dt`, in the user's numbers and
    as the latents' chart shows them. None if there are none."""

    @property
    def parameters(self) -> dict[str, Tensor]:
        """The constants of each run by name, each of shape (batch,)."""
        return {name: self._column(name)[:, 0] for name in self.space.parameters}

    @property
    def inputs(self) -> dict[str, Tensor]:
        """Each forcing by name just after the start and just before the end: (batch, 2)."""
        return {name: self._column(name)[:, [0, -1]] for name in self.space.inputs}

    def at(self, share: float | Tensor) -> Tensor:
        """All the controls (batch, control), once a `share` from 0 to 1 of `dt` has passed."""
        assert self.course is not None
        return along(self.course, share)

    def _column(self, name: str) -> Tensor:
        assert self.course is not None
        return self.course[..., self.space.names.index(name)]


class Dynamics(Fitted, Component):
    """The law that moves the latent z and the phases φ: (z, φ) → (F(z), φ + Δφ(z)).

    Write `fit`, and either `step` or, to know the step's `Conditions`, `advance`. The dynamics sees
    only patterns in the fundamental domain. The model takes care of the group's elements, which is
    what makes any dynamics equivariant.

    Example:
        >>> class Still(Dynamics):
        ...     shifts: int
        ...
        ...     @classmethod
        ...     def fit(cls, settings, data, job):
        ...         return cls(shifts=len(data.chart.modes))
        ...
        ...     def step(self, latents):
        ...         return latents, latents.new_zeros(len(latents), self.shifts)
    """

    component_kind: ClassVar[str] = "dynamics"
    continuous: ClassVar[bool] = False
    """Whether `advance` honours any fraction of a step. If not, forecasts at times between two
    steps are interpolated."""
    takes_samples: ClassVar[bool] = False
    """Whether it fits to `LatentData.samples`, and so takes uneven times and missing values."""
    takes_controls: ClassVar[bool] = False
    """Whether it fits to `LatentData.courses`, and `advance` reads the parameters and inputs."""
    suited_chart: ClassVar[str | None] = None
    """The default chart for this dynamics under a declared symmetry, if its `check` agrees."""
    least_bits: ClassVar[int] = 0
    """The binary digits that its latents need, if single precision would blur its accuracy."""
    on_grid: ClassVar[bool] = False
    """Whether its latents are the values of whole fields. Its `defaults` then name the reducer and
    the chart, in place of any that would reduce the fields."""

    field_equations: FieldEquations | None = None
    """The law in readable form, if it has one and is a law of fields."""
    equations: Equations | None = None
    """The law in readable form, if it has one."""
    between: dict[str, Between] = {}
    """What an input does between samples, where the fit has settled that by its own means."""

    @property
    def takes_fractions(self) -> bool:
        """Whether the fitted law is `continuous`: equations that turned out to be a map are not."""
        return self.continuous and not (self.equations and self.equations.discrete)

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, data: LatentData, job: Job) -> Self:
        """Fit the law to the training data in latent coordinates."""

    @classmethod
    def defaults(cls, layout: Layout) -> dict[str, Any]:
        """Config for other sections that suits this dynamics. A user's config wins."""
        return {}

    @classmethod
    def trial_steps(cls, settings: Any, snapshots: int) -> int:
        """The length of the trial forecasts after a fit. If they leave the data's range, the model
        gets a fence. Zero suits a law that also holds away from the data."""
        return 0

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents (batch, size) one time step on, and the change (batch, shift) in phase."""
        raise UserError(f"The dynamics {type(self).__name__} needs `step` or `advance`.")

    def advance(self, latents: Tensor, conditions: Conditions) -> tuple[Tensor, Tensor]:
        """`step` under the given conditions. This is what a forecast calls."""
        return self.step(latents)

    def estimate(self, samples: Samples) -> Tensor:
        """The latents (time, size) that best explain one noisy or gappy series of latents."""
        raise UserError("This model's dynamics cannot estimate states. Fit it with `sindy`.")

    def to_system(self, layout: Layout) -> Any:
        """The law as a `SimulatedSystem` for states of this layout, which may be another grid."""
        raise UserError("This model's dynamics is no equation of fields. Fit it with `pde`.")
