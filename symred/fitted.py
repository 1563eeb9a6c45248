"""Fitted things as plain trees of tensors, and their storage without pickle."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from symred.atomic import replacing
from symred.errors import UserError
from symred.registry import installed

Tree = TypeVar("Tree")

LARGE = 1 << 27


class Named:
    """Marks what is stored with the name of its class, since the field that holds it allows any."""


class Fitted(BaseModel):
    """An immutable fitted object. Its fields are all that is saved.

    Fields may be tensors, JSON values, settings, other parts, and lists or dicts of these.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    def __getstate__(self) -> dict[Any, Any]:
        """Only the fields go to another process, and not what was derived from them."""
        return super().__getstate__() | {"__dict__": _fields(self)}

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> "Fitted":
        """The object that these stored fields describe. Override it to read an older form."""
        return cls.model_validate(fields)

    def tensors(self) -> list[Tensor]:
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

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, and nothing that was derived from the old ones."""
        return type(self)(**(_fields(self) | changes))


def map_tensors(function: Callable[[Tensor], Tensor], tree: Tree) -> Tree:
    def visit(node: Any) -> Any:
        if isinstance(node, Tensor):
            return function(node)
        if isinstance(node, Fitted):
            return node.replace(**visit(_fields(node)))
        if isinstance(node, dict):
            return {key: visit(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return type(node)(map(visit, node))
        return node

    result: Tree = visit(tree)
    return result


def pack(tree: Any) -> tuple[Any, dict[str, Tensor]]:
    """Split a tree into its JSON skeleton and its tensors, which are named by their path."""
    tensors: dict[str, Tensor] = {}
    return _skeleton(tree, "", tensors), tensors


def _skeleton(node: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    if isinstance(node, Tensor):
        tensors[path] = _own(node.detach().cpu().contiguous())
        return {"$tensor": path}
    if isinstance(node, BaseModel):
        entry = installed().entry_of(type(node))
        label = {"$component": [entry.kind, entry.name]} if entry else {}
        return label | dict(_skeleton(_fields(node), path, tensors))
    if isinstance(node, dict):
        return {str(key): _skeleton(value, f"{path}/{key}", tensors) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_skeleton(value, f"{path}/{index}", tensors) for index, value in enumerate(node)]
    return node


def unpack(skeleton: Any, tensors: dict[str, Tensor]) -> Any:
    """Undo `pack`. Only registered components are built here; their fields build the rest."""
    if isinstance(skeleton, list):
        return [unpack(value, tensors) for value in skeleton]
    if not isinstance(skeleton, dict):
        return skeleton
    if "$tensor" in skeleton:
        return tensors[skeleton["$tensor"]]
    fields = {key: unpack(value, tensors) for key, value in skeleton.items()}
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


def _fields(model: BaseModel) -> dict[str, Any]:
    return {name: getattr(model, name) for name in type(model).model_fields}
