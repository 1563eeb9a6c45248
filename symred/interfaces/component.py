"""What all components share."""

from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from symred import settings as base
from symred.settings import Choice

if TYPE_CHECKING:
    from symred.interfaces.group import SymmetryGroup
    from symred.interfaces.system import DataSettings, System


@dataclass(frozen=True)
class Plan:
    """What is known of a run before any work starts."""

    system: "System"
    symmetry: "SymmetryGroup"
    data: "DataSettings"
    choices: Mapping[str, Choice]


class Component(ABC):  # noqa: B024 - each interface adds its own abstract members
    """Something that a config picks by name. A nested class `Settings` lists its options."""

    Settings: ClassVar[type[base.Settings]] = base.Settings
    uses_derivatives: ClassVar[bool] = False
    """Whether it reads `ChartedData.derivatives`, which are worked out only if someone does."""
    equivariant: ClassVar[bool] = False
    """Whether this reducer or dynamics commutes with the maps in `ChartedData.commuting`."""

    @classmethod  # noqa: B027 - most components fit with everything
    def check(cls, settings: Any, plan: Plan) -> None:
        """Raise `UserError` with the reason if this component makes no sense in the plan."""

    @classmethod
    def migrated(cls, section: dict[str, Any]) -> dict[str, Any]:
        """Today's form of this component's section in the config of a run of format 1.

        The section holds `name`, which may be changed, and every setting of that time.
        """
        return section
