"""A way to declare a symmetry."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from symred.errors import UserError
from symred.interfaces.component import Component
from symred.interfaces.source import DataSource
from symred.symmetry.detection.found import FoundSymmetry
from symred.symmetry.detection.judge import Judge
from symred.symmetry.group import Symmetry


class SymmetryGroup(Symmetry, Component):
    """A symmetry that a config can name. Write `build` and `generators`.

    The elements, their multiplication table and their action on the phases are derived.

    Example:
        >>> class Odd(SymmetryGroup):
        ...     @classmethod
        ...     def build(cls, settings, system):
        ...         return cls(layout=system.layout)
        ...
        ...     def generators(self):
        ...         return {"minus": lambda states: -states}
    """

    component_kind: ClassVar[str] = "symmetry"

    @classmethod
    @abstractmethod
    def build(cls, settings: Any, system: DataSource) -> Self:
        """The symmetry that these settings describe, on the states of `system`."""

    @classmethod
    def search(cls, system: DataSource, judge: Judge) -> FoundSymmetry:
        """Among all that its settings can describe, the symmetry that the `judge` confirms."""
        raise UserError(f"The symmetry {cls.__name__} cannot be found from data. Declare it.")
