"""A model's step as a torch module."""

import torch
from torch import Tensor, nn

from symred.errors import UserError
from symred.job import torch_defaults
from symred.model import ReducedModel


class TorchStep(nn.Module):
    """Maps states (*batch, *state) to those one time step later, in the user's own numbers.

    It works in double precision on the CPU, and answers in the type and on the device of its input.
    Gradients flow to the input. The model's own weights are fixed, so it has no parameters.
    """

    def __init__(self, model: ReducedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, states: Tensor) -> Tensor:
        """One step of the model."""
        layout, normalisation = self.model.layout, self.model.normalisation
        batch = states.shape[: max(0, states.ndim - len(layout.user_shape))]
        if states.shape[len(batch) :] != layout.user_shape or states.is_complex() != layout.complex:
            raise UserError(
                f"Expected {'complex' if layout.complex else 'real'} states of shape "
                f"{layout.user_shape}, or a batch of them, but got {states.dtype} of shape "
                f"{tuple(states.shape)}."
            )
        gradients = torch.is_grad_enabled()
        with torch_defaults(), torch.set_grad_enabled(gradients):
            values = torch.view_as_real(states.resolve_conj()) if layout.complex else states
            flat = layout.without_ends(values.cpu()).reshape(-1, *layout.shape)
            later = normalisation.undo(self.model.step_states(normalisation.apply(flat)))
            later = layout.with_ends(later.reshape(*batch, *layout.shape))
            later = torch.view_as_complex(later.contiguous()) if layout.complex else later
        return later.to(states) if states.is_floating_point() or layout.complex else later

    def extra_repr(self) -> str:
        return f"dt={self.model.dt}, state={self.model.layout.user_shape}"
