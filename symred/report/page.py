"""One self-contained page, with its figures also saved beside it."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from symred.atomic import replacing, write_text
from symred.evaluation import Evaluation
from symred.report import equations, fields, geometry, statistics
from symred.report.style import RC, Picture
from symred.report.summary import summary_rows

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


def write_report(evaluation: Evaluation, metrics: dict[str, Any], folder: Path) -> None:
    with matplotlib.rc_context(RC):
        pictures = [picture for draw in SECTIONS for picture in draw(evaluation)]
    save(pictures, folder)
    page = render(
        "run.html",
        title=evaluation.bench.setup.system.title() or metrics["components"]["system"],
        metrics=metrics,
        rows=summary_rows(metrics),
        pictures=pictures,
        config=evaluation.bench.setup.config.as_toml(),
    )
    write_text(folder / "report.html", page)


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
