"""The look that all figures share."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import PurePath
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

TRUTH, MODEL, OTHER, MUTED = "#222222", "#d1495b", "#00798c", "#9aa0a6"
DIVERGING, SEQUENTIAL = "RdBu_r", "magma_r"
ONE_SIGNED, CYCLIC = "viridis", "twilight"
WIDTH, DOTS_PER_INCH = 10.0, 130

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
    """One illustration of a report.

    Attributes:
        file: The name under which it is saved. Its stem names the picture, such as "tracking".
        title: The heading above it.
        caption: Sentences on how to read it.
        figure: The matplotlib figure, or None for an animation.
        animation: An animation, as the bytes of a GIF.
    """

    file: str
    title: str
    caption: str
    figure: Figure | None
    animation: bytes = b""

    @property
    def name(self) -> str:
        return PurePath(self.file).stem

    @cached_property
    def content(self) -> bytes:
        """The bytes of the file: the figure as a PNG, or else the animation."""
        if self.figure is None:
            return self.animation
        buffer = BytesIO()
        with house_style():
            self.figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH)
        return buffer.getvalue()


def house_style() -> AbstractContextManager[None]:
    """Draw with these settings alone. A user's own may need LaTeX, or fonts that are not there."""
    return matplotlib.style.context(["default", RC])


def canvas(height: float, *grid: int, **options: Any) -> tuple[Figure, Any]:
    """A figure of the page's width, and its axes as a two-dimensional array."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.subplots(*grid, squeeze=False, **options)


def plain(text: str) -> str:
    """A user's label as matplotlib shows it letter for letter."""
    return text.replace("$", r"\$")
