"""Config as plain tables: reading presets and files, layering them, and overriding keys."""

import glob
import os
import re
import tempfile
import tomllib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from symred.errors import UserError
from symred.registry import installed
from symred.settings import Choice

Table = dict[str, Any]

MOST_BYTES = 8_000_000
"""Room for a generator's matrix of 600 × 600 numbers."""
MOST_BASES = 16
"""Deeper than anyone layers configs, so that a loop is noticed."""


def read_source(source: str | Path, folder: Path = Path(), depth: int = 0) -> Table:
    """The table of a preset or a file, on top of that of its `base`."""
    path = locate(source, folder)
    table = anchored(read_toml(path), path.parent)
    if _is_run_of_format_1(path):
        return {key: _migrated(key, section) for key, section in table.items()}
    if "base" not in table:
        return table
    base = table.pop("base")
    if not isinstance(base, str):
        raise UserError(f"{path}: `base` must be the name of one preset or file.")
    if depth == MOST_BASES:
        raise UserError(f"{path}: the `base` files form a loop, or are over {MOST_BASES} deep.")
    return dict(merge(read_source(base, path.parent, depth + 1), table))


def _is_run_of_format_1(path: Path) -> bool:
    """Later runs follow this heading with a line that names their data."""
    heading = r"# Run \w+, with every setting resolved\.\s+(?![\s#])"
    return bool(re.match(heading, path.read_text(encoding="utf-8-sig")))


def _migrated(kind: str, section: Any) -> Any:
    registry = installed()
    if isinstance(section, dict) and section.get("name") in registry.entries.get(kind, ()):
        return registry.load(kind, section["name"]).migrated(section)
    return section


def anchored(table: Table, folder: Path) -> Table:
    """The table with `plugins` and any section's `path` made absolute from `folder`."""

    def anchor(value: str | Path) -> str:
        path = folder.resolve() / Path(value).expanduser()
        # Brackets in the folder's own name are no pattern.
        pattern = glob.escape(str(folder.resolve())) / Path(value).expanduser()
        return str(path.parent.resolve() / path.name if path.exists() else pattern)

    return _with_paths(table, anchor)


def relative_to(table: Table, folder: Path) -> Table:
    """Undo `anchored` for files in one project with `folder`, so that both can move together."""
    return _with_paths(table, partial(path_from, folder))


def path_from(folder: Path, path: str | Path) -> str:
    """Relative, unless all that the two share is the home folder, the temporary one or less."""
    home = folder.resolve()
    whole = Path(
        os.path.normpath(str(Path(path).absolute()).replace(glob.escape(str(home)), str(home)))
    )
    shared = next(
        (parent for parent in (home, *home.parents) if whole.is_relative_to(parent)), None
    )
    roomy = (Path.home().resolve(), Path(tempfile.gettempdir()).resolve())
    if shared is None or (shared != home and any(place.is_relative_to(shared) for place in roomy)):
        return str(path if Path(path).is_absolute() else whole)
    return Path(os.path.relpath(whole, home)).as_posix()


def without_paths(table: Table) -> Table:
    """The table apart from where its files are: keys cover their contents instead."""
    return _with_paths(table, lambda _: "")


def _with_paths(table: Table, change: Callable[[str | Path], str]) -> Table:
    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [item if isinstance(item, list) else changed(item) for item in value]
        return change(value) if isinstance(value, str | Path) else value

    sections = {
        key: {**section, "path": changed(section["path"])}
        for key, section in table.items()
        if isinstance(section, Mapping) and "path" in section
    }
    return table | sections | ({"plugins": changed(table["plugins"])} if "plugins" in table else {})


def locate(source: str | Path, folder: Path = Path()) -> Path:
    """The file of a preset, or a file's path from `folder`."""
    registry, path = installed(), folder / Path(source).expanduser()
    if str(source) in registry.presets:
        return registry.presets[str(source)]
    if path.is_file():
        return path
    if path.is_dir() or path.suffix or len(Path(source).parts) > 1:
        raise UserError(f"There is no config file {path}.")
    raise registry.unknown("preset", str(source), registry.presets)


def read_toml(path: Path) -> Table:
    """The table in a file, as it stands."""
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is over {MOST_BYTES // 10**6} MB, so it is not a config.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save the config as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def merge(under: Any, over: Any) -> Any:
    """Lay one value over another. Tables merge, unless `over` names another component."""
    if _is_component(under) and isinstance(over, Mapping):
        under = {"name": under}
    if _is_component(over) and isinstance(under, Mapping) and "name" in under:
        over = {"name": over}
    if not (isinstance(under, Mapping) and isinstance(over, Mapping)):
        return over
    if "name" in under and over.get("name", under["name"]) != under["name"]:
        return dict(over)
    return dict(under) | {key: merge(under.get(key), value) for key, value in over.items()}


def _is_component(value: Any) -> bool:
    """Whether it could stand for one: as its name or, from Python, as its class or a choice."""
    return isinstance(value, str | type | Choice)


def override(table: Table, overrides: Mapping[str, Any]) -> Table:
    """Set dotted keys. Shallow ones go first, so that a swap comes before its new settings."""
    for key in sorted(overrides, key=lambda key: (key.removesuffix(".name").count("."), len(key))):
        change = overrides[key]
        for part in reversed(key.split(".")):
            change = {part: change}
        table = merge(table, change)
    return table


def parse_assignments(
    assignments: Iterable[str], option: str = "--set", example: str = "reducer.dimension=8"
) -> dict[str, Any]:
    """Read KEY=VALUE texts. A value is TOML, or else a bare word."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise UserError(f"{option} takes KEY=VALUE, as in {example}, not '{assignment}'.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except ValueError, RecursionError:
            overrides[key] = text
    return overrides
