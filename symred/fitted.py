"""Fitted objects, which are plain trees of tensors and so can be cast, moved and stored alike."""

import copy
from collections.abc import Callable
from typing import Any, Self

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn


class Fitted(BaseModel):
    """An immutable result of a fit. Its annotated fields are all that is saved.

    Fields may be tensors, torch modules, JSON values, settings, other fitted objects, and lists or
    dicts of these.

    Example:
        >>> class Line(Fitted):
        ...     slope: torch.Tensor
        >>> Line(slope=torch.ones(1)).to(torch.float64).slope.dtype
        torch.float64
    """

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    def __getstate__(self) -> dict[Any, Any]:
        """Only the fields go to another process, and not what was derived from them."""
        return super().__getstate__() | {"__dict__": fields_of(self)}

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Fitted:
        """The object that these stored fields describe. Override it to read an older form."""
        return cls.model_validate(fields)

    def tensors(self) -> list[Tensor]:
        """Every tensor in the tree, such as an optimiser needs."""
        found: list[Tensor] = []

        def collect(tensor: Tensor) -> Tensor:
            found.append(tensor)
            return tensor

        map_tensors(collect, self)
        return found

    def to(self, target: torch.dtype | torch.device) -> Self:
        """A copy on another device, or with its floating-point tensors in another precision."""
        moves = isinstance(target, torch.device)
        return map_tensors(lambda t: t.to(target) if moves or t.is_floating_point() else t, self)

    def finished(self) -> Self:
        """A copy that is done with training: on the CPU, without gradients or dropout.

        Its tensors are laid out as they will be once saved and loaded, since products round by the
        layout of their operands.
        """
        return map_tensors(lambda tensor: tensor.detach().cpu().contiguous(), self, nn.Module.eval)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, and nothing that was derived from the old ones."""
        return type(self)(**(fields_of(self) | changes))


def map_tensors[Tree](
    function: Callable[[Tensor], Tensor],
    tree: Tree,
    then: Callable[[nn.Module], nn.Module] = lambda module: module,
) -> Tree:
    """A copy of a tree with `function` applied to each tensor, and `then` to each module."""

    def visit(node: Any) -> Any:
        if isinstance(node, Tensor):
            return function(node)
        if isinstance(node, nn.Module):
            return then(_mapped_module(function, node))
        if isinstance(node, Fitted):
            return node.replace(**visit(fields_of(node)))
        if isinstance(node, dict):
            return {key: visit(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return type(node)(map(visit, node))
        return node

    result: Tree = visit(tree)
    return result


def fields_of(model: BaseModel) -> dict[str, Any]:
    """The fields of a fitted object or of settings, as they are."""
    return {name: getattr(model, name) for name in type(model).model_fields}


def _mapped_module(function: Callable[[Tensor], Tensor], module: nn.Module) -> nn.Module:
    attributes = (value for part in module.modules() for value in vars(part).values())
    replaced: dict[int, Any] = {}
    for tensor in (*module.parameters(), *module.buffers(), *attributes):
        if isinstance(tensor, Tensor):
            image = function(tensor)
            if isinstance(tensor, nn.Parameter) and image is not tensor:
                image = nn.Parameter(image.detach(), image.requires_grad)
            replaced[id(tensor)] = image
    return copy.deepcopy(module, replaced)
