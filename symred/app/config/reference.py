"""Settings classes described for people: `symred list NAME` and the reference page."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from pydantic_core import to_jsonable_python

from symred.app.config.schema import Config
from symred.registry import installed
from symred.settings import Choice, Settings


def describe(settings: type[Settings], given: Settings | None = None) -> Iterator[tuple[str, ...]]:
    """(key, default, meaning) for each setting, those of nested tables under dotted keys."""
    meanings = _docstrings(settings)
    for key, field in settings.model_fields.items():
        default = getattr(given, key) if given else field.default
        meaning = " ".join((field.description or meanings.get(key, "")).split())
        if isinstance(default, Settings):
            yield f"[{key}]", "", meaning
            yield from ((f"{key}.{k}", *rest) for k, *rest in describe(type(default), default))
        elif field.is_required() and not given:
            yield key, "required", meaning
        else:
            value = default.name if isinstance(default, Choice) else to_jsonable_python(default)
            yield key, "unset" if value is None else json.dumps(value), meaning


def reference_page() -> str:
    """Markdown for every setting of the core and of each installed component."""
    registry = installed()
    parts = [
        "# Settings\n\nEvery setting with its default, generated from the settings classes by "
        "`make docs`.\n[Config files](config.md) says how they are written and layered.",
        "## General\n\n"
        + _table(row for row in describe(Config) if row[0] in ("seed", "device", "plugins")),
    ]
    for key, field in Config.model_fields.items():
        if isinstance(field.default, Settings):
            about = (inspect.getdoc(field.default) or "").partition("\n\nExample:")[0]
            parts.append(f"## `[{key}]`\n\n{about}\n\n{_table(describe(type(field.default)))}")
    for kind, entries in registry.entries.items():
        for name, entry in entries.items():
            table = _table(describe(registry.load(kind, name).Settings))
            parts.append(f"## {kind.capitalize()} `{name}`\n\n{entry.summary}.\n\n{table}")
    return "\n\n".join(parts) + "\n"


def _docstrings(settings: type[Settings]) -> dict[str, str]:
    """The text under each field. Pydantic could read it, but would at every start of symred."""
    found: dict[str, str] = {}
    for cls in reversed([base for base in settings.__mro__ if issubclass(base, Settings)]):
        with suppress(OSError, TypeError, SyntaxError):  # A class may have no source.
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                        found[key] = text
    return found


def _table(rows: Iterator[tuple[str, ...]]) -> str:
    lines = [
        f"| `{key}` | {default} | {text.replace('|', '&#124;')} |" for key, default, text in rows
    ]
    header = ["| Key | Default | Meaning |", "|---|---|---|"]
    return "\n".join(header + lines) if lines else "It has no settings."
