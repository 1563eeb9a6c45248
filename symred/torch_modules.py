"""A torch module as plain data: the name of its class, its attributes, tensors and submodules.

Nothing is imported or called to rebuild one. So the classes of `torch.nn` always load, and a user's
own class loads wherever it has been defined.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from symred.errors import UserError
from symred.registry import defined_class, path_of

_BOOKKEEPING = set(vars(nn.Module()))
_ELEMENTWISE = "abs cos elu exp gelu leaky_relu mish relu selu sigmoid silu sin softplus tanh"
CONSTANTS: dict[str, Any] = {
    f"{home.__name__}.{name}": vars(home)[name]
    for home in (torch, nn.functional)
    for name in (*_ELEMENTWISE.split(), "float32", "float64", "int64")
    if name in vars(home)
}
"""The activation functions and the types that a module may hold as attributes."""


def described(module: nn.Module) -> dict[str, Any]:
    """A tree of JSON values, tensors and the module's children."""
    kind = type(module)
    if module._forward_hooks or module._forward_pre_hooks or not _is_plain(kind):
        raise UserError(
            f"The module {kind.__name__} cannot be saved, since it is compiled, or has hooks or a "
            "parametrisation. Remove those."
        )
    attributes = {name: value for name, value in vars(module).items() if name not in _BOOKKEEPING}
    return {
        "class": path_of(kind),
        "attributes": {n: _tagged(v, f"{kind.__name__}.{n}") for n, v in attributes.items()},
        "parameters": dict(module._parameters),
        "buffers": dict(module._buffers),
        "children": dict(module._modules),
    }


def rebuilt(description: dict[str, Any]) -> nn.Module:
    """Undo `described`, once the children are rebuilt. The module is ready for evaluation."""
    kind = defined_class(description["class"], nn.Module)
    if not _is_plain(kind):
        raise UserError(f"A stored model may not hold the module {path_of(kind)}.")
    module: nn.Module = object.__new__(kind)
    nn.Module.__init__(module)
    for name in description["attributes"].keys() - _BOOKKEEPING:
        vars(module)[name] = _untagged(description["attributes"][name])
    for name, tensor in description["parameters"].items():
        module._parameters[name] = None if tensor is None else nn.Parameter(tensor, False)
    module._buffers.update(description["buffers"])
    module._modules.update(description["children"])
    module.training = False
    return module


def _is_plain(kind: type) -> bool:
    """Whether it is a user's class, or a layer of torch: the rest of torch holds code as data."""
    home = kind.__module__
    return home.partition(".")[0] != "torch" or home.startswith("torch.nn.modules.")


def _tagged(value: Any, name: str) -> Any:
    """With a tag on each type that JSON would not bring back."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | Tensor | None):
        return value
    if isinstance(value, list | tuple):
        items = [_tagged(item, name) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": [_tagged(pair, name) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        return {"array": torch.from_numpy(value.copy())}
    for key, constant in CONSTANTS.items():
        if value is constant:
            return {"constant": key}
    raise UserError(
        f"{name} is a {type(value).__name__}, which cannot be saved without pickle. Make it a "
        "submodule or a tensor, or move it into the module's `forward`."
    )


def _untagged(value: Any) -> Any:
    match value:
        case list():
            return list(map(_untagged, value))
        case {"tuple": items}:
            return tuple(map(_untagged, items))
        case {"dict": pairs}:
            return dict(map(_untagged, pairs))
        case {"array": tensor}:
            return tensor.numpy()
        case {"constant": key}:
            return CONSTANTS[key]
    return value
