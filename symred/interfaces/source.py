"""The part of a system that gives data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from symred.data.layout import Layout
from symred.data.settings import DataSettings
from symred.data.trajectories import Trajectories
from symred.errors import UserError
from symred.job import Job


class DataSource(ABC):
    """Trajectories, and what is known about them. Write `layout` and `record`.

    Example:
        >>> import symred
        >>> symred.system("kuramoto-sivashinsky").layout.shape
        (64,)
    """

    irregularity: str = ""
    """A sentence on the data's uneven times or missing values, if it has any."""

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """What the entries of a state mean."""

    @abstractmethod
    def record(self, settings: DataSettings, split: str, job: Job) -> Trajectories:
        """The trajectories of the split "train" or "test". `job.folder`, if any, is its cache."""

    def symmetry(self) -> dict[str, Any]:
        """The symmetry, in the words of the config's `[symmetry]` section."""
        return {}

    def with_layout(self, layout: Layout) -> Self:
        """The same data in the layout of a symmetry, which may add mirror images to its points."""
        if layout != self.layout:
            raise UserError(
                "The mirrors must map this system's points and weights onto each other."
            )
        return self

    def check_data(self, settings: DataSettings) -> None:  # noqa: B027 - most take any settings
        """Raise `UserError` if `record` could not follow these settings."""

    def extra_tests(self) -> Sequence[str]:
        """Further splits of `record`, on which the errors of equations are reported too."""
        return ()

    def notes(self) -> Sequence[str]:
        """Sentences on whatever was guessed or changed in reading the data."""
        return ()

    def reading(self) -> dict[str, Any]:
        """What `Model.score` should assume of further data, unless told: `axes`, `dt` and
        `observables`. By default, arrays are laid out as forecasts are."""
        return {}

    @property
    def fingerprint(self) -> Sequence[str]:
        """Hashes of whatever the data depends on besides settings and code, such as files."""
        return ()
