"""No reduction: the model works in the user's own variables, names and units."""

from typing import Any, ClassVar, Self

from torch import Tensor

import symred
from symred.data.basis import Action
from symred.data.charted import ChartedData

MOST_VARIABLES = 1024


class NoReducer(symred.Reducer):
    compressed: ClassVar[bool] = False
    equivariant: ClassVar[bool] = True

    labels: list[str]

    @classmethod
    def check(cls, settings: Any, plan: symred.Plan) -> None:
        if (size := plan.system.layout.size) > MOST_VARIABLES:
            raise symred.UserError(
                f"The reducer `none` keeps all {size:,} values of a state, and takes at most "
                f"{MOST_VARIABLES:,}. Choose `pod` or `irmae-wd`."
            )

    @classmethod
    def fit(cls, settings: Any, data: ChartedData, job: symred.Job) -> Self:
        layout, size = data.basis.layout, data.basis.size // data.basis.layout.order
        labels = next((axis.labels for axis in layout.axes if len(axis.labels) == size), ())
        return cls(
            dimension=size, labels=list(labels), origin=data.basis.origin, unit=data.basis.unit
        )

    def encode(self, coordinates: Tensor) -> Tensor:
        return coordinates

    def decode(self, latents: Tensor) -> Tensor:
        return latents

    def latent_action(self, commuting: Action) -> Action:
        return commuting

    def names(self) -> list[str]:
        return self.labels or super().names()
