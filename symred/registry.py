"""How plugins announce their components, and how names are resolved. Imports nothing heavy."""

import sys
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from importlib.util import cache_from_source
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import pluggy

from symred import provenance
from symred.errors import UserError, unknown

if TYPE_CHECKING:
    from symred.data.layout import Layout
    from symred.data.trajectories import Trajectories

KINDS = ("system", "symmetry", "chart", "indicator", "reducer", "dynamics", "classifier")

hook = pluggy.HookimplMarker("symred")
"""Marks a function of a plugin as one of the `Hooks`."""
_hookspec = pluggy.HookspecMarker("symred")


class Named:
    """The base of all that can be registered. It is stored with its name, or that of its class."""

    component_kind: ClassVar[str]
    """One of `KINDS`: the section of a config that takes it."""


@dataclass(frozen=True)
class Entry:
    """A component by name. A `target` of the form "module:Class" is imported only when used.

    Example:
        >>> Entry("reducer", "mine", "my_plugin.reducer:Mine", "What `symred list` shows").path
        'my_plugin.reducer:Mine'
    """

    kind: str
    name: str
    target: str | type
    summary: str = ""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise unknown("kind of component", self.kind, KINDS)

    @property
    def path(self) -> str:
        """The target as "module:Class"."""
        return self.target if isinstance(self.target, str) else path_of(self.target)


class Hooks:
    """What a plugin may implement, each marked with `@symred.hook`."""

    @_hookspec
    def symred_components(self) -> Iterable[Entry]:
        """The plugin's components."""
        raise NotImplementedError

    @_hookspec
    def symred_presets(self) -> Iterable[Path]:
        """Config files, each run by its name without `.toml`."""
        raise NotImplementedError

    @_hookspec
    def symred_studies(self) -> Iterable[Path]:
        """Study files, likewise."""
        raise NotImplementedError

    @_hookspec
    def symred_defaults(self, layout: Layout) -> dict[str, Any]:
        """Config for sections left out, given the state's layout. The first plugin wins."""
        raise NotImplementedError

    @_hookspec
    def symred_solver(self, data: Trajectories) -> Any:
        """For recorded data, a `SimulatedSystem` whose equations explain it; or else None.

        Its `title` states the equations. The first plugin that finds any wins.
        """
        raise NotImplementedError

    @_hookspec
    def symred_law(self, data: Trajectories, thorough: bool) -> Any:
        """For recorded data without a solver, a `LawWitness` to judge symmetries by; or else None.

        Unless it is to be `thorough`, it should take about a second. The first plugin wins.
        """
        raise NotImplementedError


class Registry:
    """Everything that the plugins offer. A faulty plugin is noted in `problems` and left out."""

    def __init__(self) -> None:
        self.entries: dict[str, dict[str, Entry]] = {kind: {} for kind in KINDS}
        self.presets: dict[str, Path] = {}
        self.studies: dict[str, Path] = {}
        self._managers: list[tuple[str, pluggy.PluginManager]] = []
        self.problems: list[str] = []
        self._files: dict[Path, str] = {}
        self._origins: dict[tuple[str, str], str] = {}

    def add(self, plugin: object, origin: str) -> None:
        """Take in what a plugin's hooks offer; `origin` names it in messages."""
        # A manager of its own keeps one plugin's failure from aborting the others' hooks.
        manager = pluggy.PluginManager("symred")
        manager.add_hookspecs(Hooks)
        manager.register(plugin, origin)
        manager.check_pending()
        entries = [entry for offer in manager.hook.symred_components() for entry in offer]
        presets = [Path(path) for offer in manager.hook.symred_presets() for path in offer]
        studies = [Path(path) for offer in manager.hook.symred_studies() for path in offer]
        self._managers.append((origin, manager))
        for entry in entries:
            if self._claim(entry.kind, entry.name, origin):
                self.entries[entry.kind][entry.name] = entry
        for kind, paths, named in (
            ("preset", presets, self.presets),
            ("study", studies, self.studies),
        ):
            named.update(
                {path.stem: path for path in paths if self._claim(kind, path.stem, origin)}
            )

    def add_file(self, path: Path) -> None:
        """Run a local Python file that the user names as a plugin: once for each edit."""
        path = path.expanduser().resolve()
        if not (path.is_file() and path.suffix == ".py"):
            raise UserError(f"There is no plugin file {path}. Name a .py file.")
        name = self._files.setdefault(
            path, f"symred_local_{len(self._files)}_{path.stem}".replace(".", "_")
        )
        sources = provenance.sources_of(path)
        if provenance.first_seen.get(name) == (digest := provenance.files_digest(sources)) and str(
            path
        ) in dict(self._managers):
            return
        if name in sys.modules:
            self._forget(str(path), sources)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            # Compiled here, since Python's own cache misses an edit within a second of the last.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
            self.add(module, str(path))
        except Exception as error:
            raise UserError(f"The plugin {path} is broken: {error!r}") from error
        provenance.first_seen[name] = digest

    def _forget(self, origin: str, sources: list[Path]) -> None:
        """Drop what a local plugin offered, and the modules of the user's own that it imported."""
        self._managers = [pair for pair in self._managers if pair[0] != origin]
        tables: dict[str, dict[str, Any]] = {
            **self.entries,
            "preset": self.presets,
            "study": self.studies,
        }
        for kind, name in [key for key, owner in self._origins.items() if owner == origin]:
            del self._origins[kind, name], tables[kind][name]
        files = set(map(str, sources))
        for name, module in list(sys.modules.items()):
            if (
                isinstance(module, ModuleType)
                and vars(module).get("__file__") in files
                and not name.startswith("symred")
            ):
                del sys.modules[name]
                Path(cache_from_source(vars(module)["__file__"])).unlink(missing_ok=True)

    def defaults(self, layout: Layout) -> dict[str, Any]:
        """The config that the plugins suggest for states of this layout."""
        offers = [
            offer for _, m in self._managers for offer in m.hook.symred_defaults(layout=layout)
        ]
        return dict(ChainMap(*offers))

    def solver_behind(self, data: Trajectories) -> Any:
        """The system that some plugin finds behind the data, or None."""
        offers = (offer for _, m in self._managers for offer in m.hook.symred_solver(data=data))
        return next(offers, None)

    def law_behind(self, data: Trajectories, thorough: bool) -> Any:
        """The equations that some plugin offers as a witness of the data's symmetry, or None."""
        offers = (m.hook.symred_law(data=data, thorough=thorough) for _, m in self._managers)
        return next((offer for own in offers for offer in own), None)

    def load(self, kind: str, name: str) -> Any:
        """The class registered under `name`."""
        if name not in self.entries[kind]:
            raise self.unknown(kind, name, self.entries[kind])
        target = self.entries[kind][name].target
        try:
            return resolve_name(target) if isinstance(target, str) else target
        except Exception as error:
            origin = self._origins[kind, name]
            raise UserError(f"The {kind} '{name}' of {origin} is broken: {error!r}") from error

    def entry_of(self, cls: type) -> Entry | None:
        """The entry under which a class is registered, if it is."""
        entries = (entry for kind in self.entries.values() for entry in kind.values())
        return next((entry for entry in entries if entry.path == path_of(cls)), None)

    def unknown(self, what: str, name: str, known: Iterable[str]) -> UserError:
        """A missing name may belong to a plugin that failed to load, so mention those."""
        return UserError("\n".join([str(unknown(what, name, known)), *self.problems]))

    def _claim(self, kind: str, name: str, origin: str) -> bool:
        owner = self._origins.setdefault((kind, name), origin)
        if owner != origin:
            self.problems.append(f"The {kind} '{name}' of {origin} is ignored: {owner} has one.")
        return owner == origin


@cache
def installed() -> Registry:
    """The registry of the plugins installed under the entry point group `symred`."""
    registry = Registry()
    points = [
        (point.dist.name if point.dist else point.name, point)
        for point in entry_points(group="symred")
    ]
    # symred's own plugins come first, so that no other can take their names.
    for origin, point in sorted(points, key=lambda pair: (pair[0] != "symred", pair[0])):
        try:
            registry.add(point.load(), origin)
        except Exception as error:
            registry.problems.append(f"The plugin {origin} is broken and left out: {error!r}")
    return registry


def name_of(cls: type) -> str:
    """What results call a component: its registered name, or else that of its class."""
    entry = installed().entry_of(cls)
    return entry.name if entry else cls.__name__


def defined_class(path: str, base: type) -> Any:
    """The subclass of `base` with this `path_of`, among those that exist. Nothing is imported.

    A class that was saved from a script or a notebook is found by its bare name too. Of several
    definitions, the latest counts.
    """
    name = path.replace(":", ".").rpartition(".")[2]
    classes: list[type] = base.__subclasses__()
    for cls in classes:  # The list grows as it is read.
        classes += type.__subclasses__(cls)
    namesakes = [c for c in classes if c.__name__ == name and not c.__module__.startswith("torch.")]
    if found := [cls for cls in classes if path_of(cls) == path] or namesakes:
        return found[-1]
    raise UserError(f"The model needs the class {name}. Define or import it before loading.")


def path_of(cls: type) -> str:
    """A class as "module:Class"."""
    return f"{cls.__module__}:{cls.__qualname__}"
