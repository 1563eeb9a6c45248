"""A source of trajectories."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from symred.data.layout import Layout
from symred.data.trajectories import Trajectories
from symred.interfaces.component import Component
from symred.job import Job
from symred.settings import Settings

if TYPE_CHECKING:
    from symred.interfaces.group import SymmetryGroup

FEWEST_SNAPSHOTS = 10


class DataSettings(Settings):
    """Which snapshots to use. A system fills in what is left out."""

    seed: NonNegativeInt = 0
    """Draws the data. The top-level `seed` draws only the training."""
    snapshots: int | None = Field(default=None, ge=FEWEST_SNAPSHOTS)
    """Training snapshots; by default 20,000 simulated ones. The held-out data stays the same."""
    dt: PositiveFloat | None = None
    """Time between snapshots, and so the model's step."""
    length: int = Field(default=500, ge=5)
    """Most snapshots in one simulated training trajectory."""
    transient: NonNegativeFloat = 0.0
    """Time to drop from the start of each trajectory."""
    test_trajectories: PositiveInt = 10
    """Simulated trajectories that are held out."""
    test_length: int = Field(default=1000, ge=5)
    """Snapshots in each of those."""
    test_transient: NonNegativeFloat | None = None
    """Time to drop from the start of those; by default, `transient`."""
    exact_derivatives: bool = True
    """Whether a fit may use the system's own time derivatives, or must estimate them."""
    noise: NonNegativeFloat = 0.0
    """White noise added to the training data, as a share of the state's root mean square. The
    fit then has no exact derivatives."""
    scales: list[PositiveFloat] | None = None
    """What each field is divided by before fields are compared; equal numbers keep their sizes. By
    default it is the field's own deviation, or the common one of the fields in its unit."""


@dataclass(frozen=True)
class JointPdf:
    """Two observables whose joint distribution a model should get right."""

    x: str
    y: str
    limits: tuple[float, float] | None = None
    """The histogram's range on both axes; by default, that of the true data."""


@dataclass(frozen=True)
class Bursts:
    """A state is bursting if `observable` passes `threshold` within `window` of time of it."""

    observable: str
    threshold: float
    window: float


@dataclass(frozen=True)
class Finding:
    """The outcome of checking a law: it holds, fails, or (None) cannot be decided."""

    law: str
    holds: bool | None
    detail: str


class System(Component):
    """A dynamical system, or measurements of one. Reports draw whatever it declares here."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process builds it anew from its settings, without compiled or open things."""
        return type(self), (self.settings,)

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def record(self, settings: DataSettings, split: str, job: Job) -> Trajectories:
        """The trajectories of the split "train" or "test". `job.folder` is kept as its cache."""

    def defaults(self) -> dict[str, Any]:
        """Config that suits the system, such as `{"data": {"dt": 0.5}}`. A user's config wins."""
        return {}

    def title(self) -> str | None:
        """What a report calls the system; by default, its registered name."""
        return None

    def notes(self) -> Sequence[str]:
        """Sentences on whatever was guessed or changed in reading the data."""
        return ()

    def symmetry(self) -> dict[str, Any]:
        """The system's symmetry, in the words of the config's `[symmetry]` section."""
        return {}

    @property
    def fingerprint(self) -> Sequence[str]:
        """Hashes of whatever the data depends on besides settings and code, such as files."""
        return ()

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """Named scalars, each of shape (batch,). Without any, size and roughness are used."""
        values = self.layout.values(states).flatten(1)
        return {"mean": values.nanmean(1), "rms": values.square().nanmean(1).sqrt()}

    def true_coordinates(self, states: Tensor) -> dict[str, Tensor]:
        """The coordinates behind the snapshots, if known. Only evaluation asks for them."""
        return {}

    def proofs(self, symmetry: "SymmetryGroup") -> Sequence[Finding]:
        """What the system can prove or refute about a declared symmetry by its own means."""
        return ()

    def extra_tests(self) -> Sequence[str]:
        """Further splits of `record`, on which the errors of equations are reported too."""
        return ()

    def joint_pdfs(self) -> Sequence[JointPdf]:
        """By default, that of the first two observables."""
        return ()

    def portrait(self) -> Sequence[str]:
        """Up to three observables that show the attractor; by default, POD coordinates."""
        return ()

    def bursts(self) -> Bursts | None:
        return None
