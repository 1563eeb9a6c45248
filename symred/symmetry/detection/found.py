"""The outcome of a search for the symmetry."""

import html
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from symred.symmetry.detection.judgement import Judgement, Status, percent

MOST_SHOWN = 6
"""Of each status. A few variables have hundreds of candidates, and most are far off."""


@dataclass(frozen=True, repr=False)
class Candidate(Judgement):
    """A map that was tried, with its `status` and the share by which it is `broken`."""

    name: str
    """The map as a formula, such as "u(x) → -u(-x)"."""
    table: dict[str, Any]
    """A `[symmetry]` section that declares this map alone."""

    def __repr__(self) -> str:
        return f"{self.name} is {self.status}: {self.detail}"


@dataclass(frozen=True, repr=False)
class FoundSymmetry(Mapping[str, Any]):
    """The symmetry that the data confirms.

    It is a mapping with the keys of its `table`, and so can stand wherever a `[symmetry]` section
    can. Printing it gives the candidates that matter most, and a notebook shows it likewise.

    Example:
        >>> import numpy as np, symred
        >>> t = 0.05 * np.arange(400)
        >>> swing = np.exp(-0.1 * t) * np.stack([np.cos(2 * t), np.sin(2 * t) - np.cos(2 * t)])
        >>> group = symred.find_symmetry(swing.T, dt=0.05, fields=["x", "v"])
        >>> group.order, group.table["generators"]
        (2, [{'name': 'N', 'sign': -1}])
    """

    table: dict[str, Any]
    """A `[symmetry]` section: the continuous symmetries, and a few generators of the others."""
    order: int
    """The number of the group's connected components, which is 1 if it has only shifts."""
    used: Sequence[Candidate]
    """The candidates that the `table` declares."""
    candidates: Sequence[Candidate]
    """Everything that was tried, the least broken first."""

    @property
    def confirmed(self) -> list[Candidate]:
        """The candidates that are symmetries, with the products of those that are `used`."""
        return self._with("confirmed")

    @property
    def refuted(self) -> list[Candidate]:
        """The candidates that are no symmetries."""
        return self._with("refuted")

    @property
    def undecided(self) -> list[Candidate]:
        """The candidates that the data can neither show nor refute. They are not in the `table`."""
        return self._with("undecided")

    @property
    def headline(self) -> str:
        """The outcome in one sentence."""
        if not self.used:
            open_ = f", and cannot tell for {len(self.undecided)} of the candidates"
            return f"The data confirms no symmetry{open_ * bool(self.undecided)}."
        size = f", with {self.order} connected components" if self.order > 1 else ""
        if all(candidate.table.get("generators") for candidate in self.used):
            size = f" of {self.order} elements"
        return f"The data confirms a symmetry{size}: {'; '.join(c.name for c in self.used)}."

    @property
    def section(self) -> str:
        """The `table` as a config file holds it, with each generator on one line."""
        return "\n".join(["[symmetry]", *(f"{k} = {_inline(v, True)}" for k, v in self.items())])

    def rows(self) -> Iterator[tuple[str, str, str, str]]:
        """The status, formula, share broken and witness of the candidates that matter most."""
        for shown in (self.used, self.undecided, self.refuted):
            most = len(shown) if shown is self.used else MOST_SHOWN
            for one in shown[:most]:
                broken = "" if math.isnan(one.broken) else percent(one.broken)
                why = f": {one.detail}" * (one.status == "undecided")
                yield one.status, one.name, broken, one.witness + why
            if len(shown) > most:
                yield shown[0].status, f"and {len(shown) - most} more", "", ""

    def __getitem__(self, key: str) -> Any:
        return self.table[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.table)

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        rows = [_HEADER, *self.rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
        return "\n".join([self.headline, "", *lines])

    def _repr_html_(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            cells = (f'<{tag} style="text-align: left">{html.escape(c)}</{tag}>' for c in row)
            return f"<tr>{''.join(cells)}</tr>"

        body = line("th", _HEADER) + "".join(line("td", row) for row in self.rows())
        return f"<p><b>{html.escape(self.headline)}</b></p><table>{body}</table>"

    def _with(self, status: Status) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.status == status]


_HEADER = ("Status", "Candidate", "Broken by", "Judged by")


def _inline(value: Any, may_wrap: bool = False) -> str:
    """TOML, whose numbers, truth values and strings are those of JSON."""
    if isinstance(value, Mapping):
        keys = (k if k.isascii() and k.isidentifier() else _inline(k) for k in value)
        pairs = (f"{key} = {_inline(v)}" for key, v in zip(keys, value.values(), strict=True))
        return f"{{ {', '.join(pairs)} }}"
    if not isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if may_wrap and len(value) > 1 and isinstance(value[0], Mapping):
        return "[\n" + "".join(f"    {_inline(entry)},\n" for entry in value) + "]"
    return f"[{', '.join(map(_inline, value))}]"
