"""A model's step as a torch module."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from symred.data.controls import NODES, SHARES
from symred.errors import UserError
from symred.job import torch_defaults
from symred.library.driving import named
from symred.model import ReducedModel


class TorchStep(nn.Module):
    """Maps states (*batch, *state) to those one time step later, in the user's own numbers.

    It works in double precision on the CPU, and answers in the type and on the device of its input.
    Gradients flow to the input. The model's own weights are fixed, so it has no parameters.
    """

    def __init__(self, model: ReducedModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        states: Tensor,
        parameters: Mapping[str, Any] | None = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> Tensor:
        """One step of the model.

        Args:
            states: Of shape (*batch, *state).
            parameters: By name, one number or a tensor of the shape `batch`.
            inputs: By name, the values at the start and the end of the step, of shape (2,) or
                (*batch, 2). An input that is not held goes straight from one to the other.
        """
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
            course = self._course(batch, parameters, inputs)
            later = normalisation.undo(self.model.step_states(normalisation.apply(flat), course))
            later = layout.with_ends(later.reshape(*batch, *layout.shape))
            later = torch.view_as_complex(later.contiguous()) if layout.complex else later
        return later.to(states) if states.is_floating_point() or layout.complex else later

    def _course(
        self,
        batch: torch.Size,
        parameters: Mapping[str, Any] | None,
        inputs: Mapping[str, Any] | None,
    ) -> Tensor | None:
        space, columns = self.model.control_space, []
        for name, value in named(parameters, space, "parameter").items():
            columns.append(_shaped(value, batch, name)[..., None].expand(*batch, NODES))
        for name, value in named(inputs, space, "input").items():
            start, end = _shaped(value, (*batch, 2), name).split(1, -1)
            shares = torch.from_numpy(SHARES * (space.between[name] != "held"))
            columns.append(start + shares * (end - start))
        return torch.stack(columns, -1).view(-1, NODES, len(columns)) if columns else None

    def extra_repr(self) -> str:
        return f"dt={self.model.dt}, state={self.model.layout.user_shape}"


def _shaped(value: Any, shape: tuple[int, ...], name: str) -> Tensor:
    tensor = torch.as_tensor(value, dtype=torch.float64).cpu()
    try:
        return tensor.expand(shape)
    except RuntimeError:
        raise UserError(
            f"{name} has the shape {tuple(tensor.shape)}, and these states need {tuple(shape)}."
        ) from None
