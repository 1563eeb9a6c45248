"""What all components share."""

from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from symred import settings as base
from symred.data.settings import DataSettings
from symred.interfaces.source import DataSource
from symred.registry import Named
from symred.settings import Choice
from symred.symmetry.group import Symmetry


@dataclass(frozen=True)
class Plan:
    """What a component may look at before any work starts, to refuse a senseless combination.

    Example:
        >>> def is_small(plan: Plan):
        ...     return plan.system.layout.size <= 6
    """

    system: DataSource
    symmetry: Symmetry
    data: DataSettings
    choices: Mapping[str, Choice]
    """The components of the fit, by kind."""


class Component(Named, ABC):
    """An interchangeable piece of a fit. A nested class `Settings` lists its options."""

    Settings: ClassVar[type[base.Settings]] = base.Settings
    uses_derivatives: ClassVar[bool] = False
    """Whether it reads `ChartedData.derivatives`, which are worked out only if someone does."""
    equivariant: ClassVar[bool] = False
    """Whether this reducer or dynamics commutes with the maps in `ChartedData.commuting`."""
    takes_controls: ClassVar[bool] = True
    """Whether it can be fitted to data with parameters or inputs. Most components may ignore those,
    but a dynamics has to read them, and so must say that it does."""

    @classmethod
    def check(cls, settings: Any, plan: Plan) -> None:
        """Raise `UserError` with the reason if this component makes no sense in the plan."""

    @classmethod
    def migrated(cls, section: dict[str, Any]) -> dict[str, Any]:
        """Today's form of this component's section in the config of a run of format 1.

        The section holds `name`, which may be changed, and every setting of that time.
        """
        return section
