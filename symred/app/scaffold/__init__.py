"""`symred new-plugin`: a package to start a plugin from."""

import re
from pathlib import Path
from string import Template

from symred.atomic import write_text
from symred.errors import UserError
from symred.registry import installed

TEMPLATE = Path(__file__).parent / "template"


def new_plugin(folder: Path) -> None:
    """Write a plugin package into a new folder, whose name it takes."""
    name = folder.name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise UserError(
            f"'{name}' cannot name a plugin: use letters, digits and hyphens, a letter first."
        )
    if name in installed().entries["system"] or name in installed().presets:
        raise UserError(f"There is a system or preset named '{name}' already. Choose another name.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} exists, and stays as it is. Choose another name.")
    # The prefix keeps a plugin named like a library, say `pandas`, from taking its place.
    module = "symred_" + name.replace("-", "_").lower()
    if module == "symred_plugins":
        raise UserError("'plugins' is the name of symred's own. Choose another name.")
    values = {"name": name, "module": module, "cls": re.sub(r"[-_]", "", name.title()) + "System"}
    for source in TEMPLATE.rglob("*.in"):
        target = str(source.relative_to(TEMPLATE).with_suffix(""))
        target = re.sub(r"^src\b", module, target).replace("preset.toml", f"{name}.toml")
        write_text(folder / target, Template(source.read_text(encoding="utf-8")).substitute(values))
