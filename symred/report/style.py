"""The look that all figures share."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

TRUTH, MODEL, OTHER, MUTED = "#222222", "#d1495b", "#00798c", "#9aa0a6"
DIVERGING, SEQUENTIAL = "RdBu_r", "magma_r"
WIDTH = 10.0

RC: Any = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
}


@dataclass(frozen=True)
class Picture:
    file: str
    title: str
    caption: str
    content: bytes


def house_style() -> AbstractContextManager[None]:
    """Draw with these settings alone. A user's own may need LaTeX, or fonts that are not there."""
    return matplotlib.style.context(["default", RC])


def canvas(height: float, *grid: int, **options: Any) -> tuple[Figure, Any]:
    """A figure of the page's width, and its axes as a two-dimensional array."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.subplots(*grid, squeeze=False, **options)


def png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def plain(text: str) -> str:
    """A user's label as matplotlib shows it letter for letter."""
    return text.replace("$", r"\$")
