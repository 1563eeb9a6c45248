"""A model on disk: `model.json` holds its structure and `model.safetensors` its numbers."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import ValidationError

from symred.atomic import replacing, write_text
from symred.errors import UserError
from symred.fitted import Fitted
from symred.packing import digest, pack, unpack

FORMAT = 2
"""Format 1 has no normalisation, verdict, extent or summary, and reads with their defaults."""
STRUCTURE, NUMBERS = "model.json", "model.safetensors"


def write_model(model: Fitted, folder: Path) -> None:
    """Store a model in a folder, unless that holds another."""
    skeleton, tensors = pack(model)
    numbers = safetensors.torch.save(tensors)
    checksums = {NUMBERS: hashlib.sha256(numbers).hexdigest(), STRUCTURE: digest(skeleton)}
    if (folder / STRUCTURE).exists() and _read_header(folder)["checksums"] != checksums:
        raise UserError(f"{folder} holds another model. Choose another folder, or delete it.")
    if (folder / NUMBERS).exists() and (folder / NUMBERS).read_bytes() != numbers:
        raise UserError(f"{folder} holds another {NUMBERS}, which stays. Choose another folder.")
    with replacing(folder / NUMBERS) as draft:
        draft.write_bytes(numbers)
    header = {"format": FORMAT, "checksums": checksums, "model": skeleton}
    write_text(folder / STRUCTURE, json.dumps(header, indent=1))


def read_model[Stored: Fitted](cls: type[Stored], folder: Path) -> Stored:
    """Undo `write_model`, checking that nothing has changed since."""
    if not folder.is_dir():
        raise UserError(f"There is no run folder {folder}.")
    for name in (STRUCTURE, NUMBERS):
        if not (folder / name).is_file():
            raise UserError(f"{folder} holds no whole model: {name} is missing.")
    header, numbers = _read_header(folder), (folder / NUMBERS).read_bytes()
    found = {NUMBERS: hashlib.sha256(numbers).hexdigest(), STRUCTURE: digest(header.get("model"))}
    for name, checksum in found.items():
        if header["checksums"].get(name) != checksum:
            raise _damaged(folder / name, "it does not match its checksum")
    try:
        return cls.model_validate(unpack(header["model"], safetensors.torch.load(numbers)))
    except UserError as error:
        raise UserError(
            f"{error}\nInstall the model's plugin, or name its file with --plugin or `plugins`."
        ) from None
    except ValidationError as error:
        raise UserError(f"{folder} does not fit the installed plugins: {error}") from None


def stored_warnings(folder: Path) -> list[str] | None:
    """Those that a run of format 1 kept among its metrics; None if the folder has none."""
    try:
        metrics = json.loads((folder / "metrics.json").read_text(encoding="utf-8-sig"))
        return list(map(str, metrics["warnings"]))
    except OSError, ValueError, LookupError, TypeError:
        return None


def _read_header(folder: Path) -> dict[str, Any]:
    path = folder / STRUCTURE
    try:
        header = json.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is not JSON: {error}") from None
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise _damaged(path, "it names no format version")
    if not 1 <= header["format"] <= FORMAT:
        raise UserError(
            f"{path} has format version {header['format']}, and this symred reads versions "
            f"1 to {FORMAT}. Upgrade symred."
        )
    if not isinstance(header.get("checksums"), dict):
        raise _damaged(path, "its checksums are missing")
    return header


def _damaged(path: Path, reason: str) -> UserError:
    return UserError(f"{path} is damaged: {reason}. Restore it, or fit again into a new folder.")
