"""One self-contained page, with its figures also saved beside it."""

import re
from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

from symred.analysis.evaluation import Evaluation
from symred.atomic import replacing, write_text
from symred.report import equations, fields, geometry, statistics
from symred.report.style import Picture, house_style
from symred.report.summary import summary_rows

PAGE = "report.html"
_ORBITS = re.compile(r'<section id="orbits">.*</section>', re.DOTALL)
SECTIONS = (
    equations.equation_pictures,
    fields.field_pictures,
    geometry.domain_pictures,
    geometry.dimension_pictures,
    statistics.tracking_pictures,
    statistics.series_pictures,
    statistics.distribution_pictures,
    statistics.phase_pictures,
    geometry.transition_pictures,
)


def write_report(
    evaluation: Evaluation, metrics: dict[str, Any], config: str, folder: Path
) -> None:
    with house_style():
        pictures = [picture for draw in SECTIONS for picture in draw(evaluation)]
    save(pictures, folder)
    page = render(
        "run.html",
        title=evaluation.bench.presentation.title() or metrics["components"]["system"],
        metrics=metrics,
        rows=summary_rows(metrics),
        pictures=pictures,
        config=config,
        verdict=evaluation.verdict,
    )
    earlier = (folder / PAGE).read_text(encoding="utf-8") if (folder / PAGE).is_file() else ""
    orbits = _ORBITS.search(earlier)
    write_text(folder / PAGE, with_orbits(page, orbits[0]) if orbits else page)


def with_orbits(page: str, section: str) -> str:
    """A run's page with this section on orbits, in place of any that it had."""
    return _ORBITS.sub("", page).replace("<details>", f"{section}<details>", 1)


def save(pictures: list[Picture], folder: Path) -> None:
    for picture in pictures:
        with replacing(folder / "figures" / picture.file) as draft:
            draft.write_bytes(picture.content)


def render(template: str, **values: Any) -> str:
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
