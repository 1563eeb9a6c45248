"""No reduction: the model works in the user's own variables, names and units."""

from typing import ClassVar, Self

from torch import Tensor

import symred
from symred.data.basis import Action
from symred.data.charted import ChartedData

MOST_VARIABLES = 1024
"""The dynamics gets every value of a state, and its fit makes matrices that grow with the square of
their number. This limit is a convention, which still admits a 32 × 32 field."""


class NoReducer(symred.Reducer):
    """The identity z = x, which keeps the names of the state's variables.

    Example:
        >>> NoReducer(dimension=2, labels=["angle", "speed"]).names()
        ['angle', 'speed']
    """

    compressed: ClassVar[bool] = False
    equivariant: ClassVar[bool] = True

    labels: list[str]
    """The names of the variables; empty if the data gives none."""

    @classmethod
    def check(cls, settings: symred.Settings, plan: symred.Plan) -> None:
        """Refuse a state that is too large to model unreduced."""
        size = plan.system.layout.size
        if size > MOST_VARIABLES and not plan.choices["dynamics"].component.on_grid:
            raise symred.UserError(
                f"The reducer `none` keeps all {size:,} values of a state, and takes at most "
                f"{MOST_VARIABLES:,}. Choose `pod` or `irmae-wd`."
            )

    @classmethod
    def fit(cls, settings: symred.Settings, data: ChartedData, job: symred.Job) -> Self:
        """Take the names and the units of the variables from the data."""
        layout, size = data.basis.layout, data.basis.size // data.basis.layout.order
        labels = next((axis.labels for axis in layout.axes if len(axis.labels) == size), ())
        return cls(
            dimension=size, labels=list(labels), origin=data.basis.origin, unit=data.basis.unit
        )

    def encode(self, coordinates: Tensor) -> Tensor:
        """The coordinates (batch, size) as they are."""
        return coordinates

    def decode(self, latents: Tensor) -> Tensor:
        """The latents (batch, size) as they are."""
        return latents

    def latent_action(self, commuting: Action) -> Action:
        """The latents are the coordinates, so the group acts on both alike."""
        return commuting

    def names(self) -> list[str]:
        """The names of the latents in equations."""
        return self.labels or super().names()
