"""The fitted components that make up a model."""

import torch
from torch import Tensor

from symred.data.basis import Action, Basis
from symred.data.controls import ControlSpace
from symred.data.layout import Layout
from symred.data.normalisation import Normalisation
from symred.fitted import Fitted
from symred.interfaces import Chart, Classifier, Dynamics, Reducer
from symred.model.fence import Fence

SINGLE_BITS, DOUBLE_BITS = 24, 53
"""The binary digits of a number in single and in double precision."""


class ModelParts(Fitted):
    """What leads from a state to its latent, one step on, and back."""

    dt: float
    """The time step."""
    normalisation: Normalisation = Normalisation.identity()
    chart: Chart
    basis: Basis
    action: Action
    """How the elements of the chart's group act on basis coordinates."""
    reducer: Reducer
    dynamics: Dynamics
    classifier: Classifier | None = None
    """None asks the chart's indicator about the decoded latent."""
    margin: float = 0.0
    """How far past its domain a forecast goes before it changes chart. One that ran along the edge
    would change at every step, and the error of decoding and encoding it would pile up."""
    fence: Fence | None = None
    """Holds forecasts near the training data, if free ones were seen to leave it."""
    bits: Tensor = torch.tensor(SINGLE_BITS)
    """Binary digits that each latent keeps: more where a step changes it little."""
    control_space: ControlSpace = ControlSpace()
    """The parameters and inputs, with their trained ranges; false if there are none."""

    @property
    def dimension(self) -> int:
        """The size of the latent, without phases (and at order 2, without rates)."""
        return self.reducer.dimension

    @property
    def layout(self) -> Layout:
        """What the entries of a state mean."""
        return self.basis.layout
