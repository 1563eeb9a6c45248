"""A bifurcation diagram that can draw, report and save itself."""

from pathlib import Path
from typing import TYPE_CHECKING

from symred.analysis.branches.diagram import Diagram
from symred.analysis.branches.files import write_diagram
from symred.atomic import write_text
from symred.errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Branches(Diagram):
    """What `symred.find_branches` gives: a sequence of branches, and their `bifurcations`.

    Example:
        >>> branches = symred.find_branches(model, along="mu")  # doctest: +SKIP
        >>> [(found.kind, found.value) for found in branches.bifurcations]  # doctest: +SKIP
        >>> branches[0].values, branches[0].states, branches[0].stable  # doctest: +SKIP
    """

    def plot(self) -> "Figure":
        """The diagram as a matplotlib figure."""
        from symred.report.branches import diagram_picture

        figure = diagram_picture(self).figure
        assert figure
        return figure

    def report(self, path: str | Path) -> Path:
        """Write the diagram with its tables as an HTML page. Only such a page is replaced."""
        from symred.report.branches import branches_html, diagram_picture
        from symred.report.page import is_report

        if (path := Path(path)).exists() and not is_report(path):
            raise UserError(f"{path} exists and is not such a report, so it stays as it is.")
        write_text(path, branches_html(self, diagram_picture(self), "diagram.html"))
        return path

    def save(self, path: str | Path) -> Path:
        """Write every solution and bifurcation into a NetCDF file."""
        if (path := Path(path)).suffix != ".nc" or path.is_dir():
            raise UserError(f"Cannot write {path}: name a file that ends in .nc.")
        write_diagram(self, path)
        return path

    def __repr__(self) -> str:
        found = ", ".join(f"{b.kind} at {b.value:.6g}" for b in self.bifurcations)
        return f"Branches({len(self)} along {self.along}; {found or 'no bifurcation'})"

    def _repr_html_(self) -> str:
        from symred.report.branches import branches_html, diagram_picture

        return branches_html(self, diagram_picture(self))
