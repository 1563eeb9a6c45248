"""One self-contained page, with its figures also saved beside it."""

import logging
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jinja2

from symred.analysis.evaluation import Evaluation
from symred.atomic import replacing, write_text
from symred.job import torch_defaults
from symred.report import equations, fields, geometry, statistics
from symred.report.style import Picture, house_style

PAGE = "report.html"
_ADDED = re.compile(r'<section id="(orbits|branches)">.*?</section>', re.DOTALL)
SECTIONS: dict[str, Callable[[Evaluation], Iterator[Picture]]] = {
    "equations": equations.equation_pictures,
    "sparsity": equations.equation_pictures,
    "fields": fields.field_pictures,
    "domain": geometry.domain_pictures,
    "dimension": geometry.dimension_pictures,
    "tracking": statistics.tracking_pictures,
    "parameters": statistics.parameter_pictures,
    "series": statistics.series_pictures,
    "distributions": statistics.distribution_pictures,
    "phase": statistics.phase_pictures,
    "transitions": geometry.transition_pictures,
}
"""For the name of each picture, the function that draws it, in the order of the page."""
_SIGNATURE = " · symred</title>".encode()


@torch_defaults()
def pictures_of(evaluation: Evaluation, names: Iterable[str]) -> list[Picture]:
    """The pictures of these names that the model has, and those that are drawn with them."""
    sections = dict.fromkeys(SECTIONS[name] for name in names)
    with house_style():
        return [picture for draw in sections for picture in draw(evaluation)]


def write_report(page: str, pictures: list[Picture], folder: Path) -> None:
    """Put a run's page and figures into its folder. Sections added to an earlier page stay."""
    save(pictures, folder)
    for section in _ADDED.finditer(_page_in(folder)):
        page = _with_section(page, section[0])
    write_text(folder / PAGE, page)


def add_section(section: str, pictures: list[Picture], folder: Path) -> None:
    """Put a section on orbits or on branches into a run's page, and its figures beside it."""
    save(pictures, folder)
    if "<details>" in (page := _page_in(folder)):
        write_text(folder / PAGE, _with_section(page, section))
    else:
        lacking = "%s is missing or damaged, so these results are not added to it."
        logging.getLogger("symred").warning(lacking, folder / PAGE)


def is_report(path: Path) -> bool:
    """Whether the file is empty, or a page of symred's that holds nothing but scores."""
    content = path.read_bytes() if path.is_file() else b"a folder"
    return not content or (_SIGNATURE in content and b"<details>" not in content)


def _page_in(folder: Path) -> str:
    return (folder / PAGE).read_text("utf-8", "replace") if (folder / PAGE).is_file() else ""


def _with_section(page: str, section: str) -> str:
    """A run's page with this section, in place of any of the same kind."""
    others = _ADDED.sub(lambda old: "" if f'id="{old[1]}"' in section else old[0], page)
    return others.replace("<details>", f"{section}<details>", 1)


def save(pictures: list[Picture], folder: Path) -> None:
    """Write the pictures as files, into figures/ in the folder."""
    for picture in pictures:
        with replacing(folder / "figures" / picture.file) as draft:
            draft.write_bytes(picture.content)


def render(template: str, **values: Any) -> str:
    """Fill in a template. All text is escaped."""
    loader = jinja2.PackageLoader("symred.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["embedded"] = _embedded
    return environment.get_template(template).render(values)


def _embedded(picture: Picture) -> str:
    return (
        f"data:image/{Path(picture.file).suffix[1:]};base64,{b64encode(picture.content).decode()}"
    )
