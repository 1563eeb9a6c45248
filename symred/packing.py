"""Trees of tensors as JSON and named arrays, which is how everything is stored without pickle."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import BaseModel
from torch import Tensor, nn

from symred.atomic import replacing
from symred.errors import UserError
from symred.fitted import Fitted, fields_of
from symred.registry import Named, defined_class, installed, path_of
from symred.torch_modules import described, rebuilt

LARGE = 1 << 27
"""Bytes from which a tensor is not copied, since memory may not hold it twice."""


def pack(tree: Any) -> tuple[Any, dict[str, Tensor]]:
    """Split a tree into its JSON skeleton and its tensors, which are named by their path."""
    tensors: dict[str, Tensor] = {}
    return _skeleton(tree, "", tensors), tensors


def unpack(skeleton: Any, tensors: dict[str, Tensor]) -> Any:
    """Undo `pack`. It builds only registered components, and classes that are already defined.

    Any other fitted object comes back as a dict, from which the field that holds it builds it.
    """
    if isinstance(skeleton, list):
        return [unpack(value, tensors) for value in skeleton]
    if not isinstance(skeleton, dict):
        return skeleton
    if "$tensor" in skeleton:
        return tensors[skeleton["$tensor"]]
    fields = {key: unpack(value, tensors) for key, value in skeleton.items()}
    if "$module" in fields:
        return rebuilt(fields["$module"])
    if "$class" in fields:
        return defined_class(fields.pop("$class"), Fitted).restored(fields)
    if "$component" in fields:
        kind, name = fields.pop("$component")
        return installed().load(kind, name).restored(fields)
    return fields


def save_tree(tree: Any, path: Path) -> None:
    """Write a tree as one safetensors file, with the skeleton in its header."""
    skeleton, tensors = pack(tree)
    with replacing(path) as draft:
        draft.touch()
        usual = draft.stat().st_mode  # The writer would keep the file from other users of a cache.
        try:
            safetensors.torch.save_file(tensors, draft, {"skeleton": json.dumps(skeleton)})
        except safetensors.SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None
        draft.chmod(usual)


def load_tree(path: Path) -> Any:
    """Undo `save_tree`."""
    try:
        with safetensors.safe_open(path, "pt", backend="pread") as file:
            tensors = {name: _own(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
            return unpack(json.loads(file.metadata()["skeleton"]), tensors)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Delete its folder and run again.") from None


def digest(*values: Any) -> str:
    """A hash of JSON values that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _own(tensor: Tensor) -> Tensor:
    """A copy, which shares no memory and is aligned as usual, unless it is very large."""
    return tensor if tensor.nbytes > LARGE else tensor.clone()


def _skeleton(node: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    if isinstance(node, Tensor):
        tensors[path] = _own(node.detach().cpu().contiguous())
        return {"$tensor": path}
    if isinstance(node, nn.Module):
        return {"$module": _skeleton(described(node), path, tensors)}
    if isinstance(node, BaseModel):
        return _label(node) | dict(_skeleton(fields_of(node), path, tensors))
    if isinstance(node, dict):
        return {str(key): _skeleton(value, f"{path}/{key}", tensors) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_skeleton(value, f"{path}/{index}", tensors) for index, value in enumerate(node)]
    if not isinstance(node, str | int | float | None):
        raise UserError(
            f"The field {path.lstrip('/')} holds a {type(node).__name__}, which cannot be saved. "
            "Use tensors, torch modules, JSON values, and lists or dicts of these."
        )
    return node


def _label(node: BaseModel) -> dict[str, Any]:
    if not isinstance(node, Named):
        return {}
    entry = installed().entry_of(type(node))
    return {"$component": [entry.kind, entry.name]} if entry else {"$class": path_of(type(node))}
