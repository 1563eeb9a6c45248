"""A symmetry declared in words: which axes translate, and a list of generators."""

from collections.abc import Mapping
from functools import partial
from typing import Self

from pydantic import PositiveFloat
from torch import Tensor

import symred
from symred.symmetry.actions import PHASE_ROTATION, ROTATION, Turning
from symred.symmetry.detection.found import FoundSymmetry
from symred.symmetry.detection.judge import Judge
from symred.symmetry.finite_group import Map
from symred.symmetry.mirrors import Isometry, symmetrised
from symred_plugins.groups.generator import Generator


class Generated(symred.SymmetryGroup):
    """The group of all products of the declared generators, with the declared shifts."""

    class Settings(symred.Settings):
        translate: list[str] | None = None
        """Axes along which any shift is a symmetry; by default, the system's own. One that is not
        periodic is for a pulse or a front between constant far fields."""
        rotate: tuple[str | int, str | int] | None = None
        """Two axes, two coordinates of the points, or two variables, in whose plane any rotation is
        a symmetry."""
        vectors: list[tuple[str | int, str | int]] | None = None
        """The pairs of fields that turn with it, as the components of a vector do."""
        center: tuple[float, float] | None = None
        """The point that it turns about; by default the middle of a grid, and otherwise zero."""
        radius: PositiveFloat | None = None
        """Of the disc that turns; by default the largest that the points fill."""
        phase: bool | None = None
        """Whether multiplying a complex field by any exp(iφ) is a symmetry."""
        generators: list[Generator] | None = None
        """Maps whose products form the finite part; by default, the system's own."""

    declared: list[Generator]

    @classmethod
    def build(cls, settings: Settings, system: symred.DataSource) -> Self:
        given = settings.model_dump(exclude_none=True)
        chosen = cls.Settings.parse(system.symmetry() | given, "symmetry")
        layout, shifts = system.layout, tuple(dict.fromkeys(chosen.translate or ()))
        shifts += (PHASE_ROTATION,) * bool(chosen.phase)
        turning = None
        if chosen.rotate:
            vectors = tuple(chosen.vectors or ())
            turning = Turning(
                plane=chosen.rotate, vectors=vectors, center=chosen.center, radius=chosen.radius
            )
            shifts += (ROTATION,)
        elif chosen.vectors or chosen.center or chosen.radius:
            raise symred.UserError("`vectors`, `center` and `radius` belong to `rotate`.")
        for index, generator in enumerate(chosen.generators or ()):
            try:
                generator.check(layout)
            except symred.UserError as error:
                raise symred.UserError(f"symmetry.generators.{index}: {error}") from None
        group = cls(layout=layout, shifts=shifts, turning=turning, declared=chosen.generators or [])
        return group.replace(layout=symmetrised(layout, group.isometries()))

    def isometries(self) -> list[Isometry]:
        moves = (generator.isometry(self.layout) for generator in self.declared)
        return [move for move in moves if move is not None]

    def control_maps(self) -> Mapping[str, Tensor]:
        named = zip(self.generators(), self.declared, strict=False)
        return {n: g.on_controls(self.layout) for n, g in named if g.parameters or g.inputs}

    def generators(self) -> Mapping[str, Map]:
        names = [generator.name or f"g{i}" for i, generator in enumerate(self.declared)]
        if len(set(names)) < len(names):
            raise symred.UserError(f"Two generators share a name: {', '.join(names)}.")
        maps = (partial(generator.apply, self.layout) for generator in self.declared)
        return dict(zip(names, maps, strict=True))

    @classmethod
    def search(cls, system: symred.DataSource, judge: Judge) -> FoundSymmetry:
        from symred_plugins.groups.search.search import Search

        return Search(judge, lambda table: cls.build(cls.Settings.parse(table), system)).found()
