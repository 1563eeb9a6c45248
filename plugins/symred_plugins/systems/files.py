"""A user's own snapshots, from files."""

from pathlib import Path

from pydantic import Field

from symred.io.description import Description
from symred.io.recording import Recording
from symred.io.sources import FileSources


class FileSettings(Description):
    """Where the snapshots are, and how they are laid out."""

    path: str | list[str] = Field(min_length=1)
    """A file, a glob or a list of them, relative to the config. Numbers in names sort by value."""


class Files(Recording):
    """Arrays, tables and workbooks in any of the formats that symred reads."""

    Settings = FileSettings

    def __init__(self, settings: FileSettings) -> None:
        patterns = [settings.path] if isinstance(settings.path, str) else settings.path
        super().__init__(settings, FileSources(patterns, settings))

    def title(self) -> str:
        first, *others = self.sources.names
        return Path(first).name + (f" and {len(others)} more" if others else "")
