"""Settings: frozen, typed, documented choices, kept apart from what is fitted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)

from symred.errors import UserError, unknown
from symred.registry import Named, installed, name_of


class Settings(BaseModel):
    """Base of every settings class. A docstring under a field documents it for users.

    Example:
        >>> class Options(Settings):
        ...     width: int = 8
        >>> Options.parse({"width": 16}).width
        16
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        arbitrary_types_allowed=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        values = dict(given)
        for key, value in given.items():
            if key not in cls.model_fields:
                raise unknown("key", str(key), cls.model_fields)
            field = cls.model_fields[key]
            if isinstance(value, bool) and "bool" not in str(field.annotation):
                raise UserError(f"'{key}' is not a switch: it cannot be true or false.")
            values[key] = _within(field.default, value)
        return values

    @classmethod
    def parse(cls, values: Any, section: str = "") -> Self:
        """Validate `values`, or raise a `UserError` that names each key at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError("\n".join(_describe(error, section))) from None


@dataclass(frozen=True)
class Choice:
    """A component's class with its settings, and what results call it."""

    kind: str
    name: str
    settings: Any
    component: Any

    @classmethod
    def of(cls, kind: str, given: Any) -> Choice:
        """Read a name or a class, alone or as the `name` of a table of settings."""
        table = dict(given) if isinstance(given, Mapping) else {"name": given}
        match table.pop("name", None):
            case str(name):
                component = installed().load(kind, name)
            case type() as component if issubclass(component, Named):
                name = name_of(component)
            case Choice(name=name, settings=settings, component=component) as choice:
                if not table:
                    return choice
                table = dict(settings) | {
                    key: _within(getattr(settings, key, None), value)
                    for key, value in table.items()
                }
            case _:
                raise UserError(
                    f"Give the {kind} a `name`: a subclass of its interface, or one of "
                    f"{', '.join(installed().entries[kind])}."
                )
        if component.component_kind != kind:
            raise UserError(f"'{name}' is a {component.component_kind}, and not a {kind}.")
        return cls(kind, name, component.Settings.model_validate(table), component)

    @property
    def is_registered(self) -> bool:
        """Whether a config file can name it."""
        return installed().entry_of(self.component) is not None

    def as_table(self) -> dict[str, Any]:
        """Its section of a config."""
        return {"name": self.name, **self.settings.model_dump(mode="json", exclude_none=True)}


def _within(current: Any, value: Any) -> Any:
    """A table that is given in part keeps the rest of the `current` settings."""
    partial = isinstance(current, Settings) and isinstance(value, Mapping)
    return dict(current) | dict(value) if partial else value


def reads(kind: str) -> PlainValidator:
    """Marks a field as a component: `Annotated[Choice, reads("indicator"), WRITES_CHOICE]`."""
    return PlainValidator(lambda given: Choice.of(kind, given))


WRITES_CHOICE = PlainSerializer(Choice.as_table)


def _describe(error: ValidationError, section: str) -> Iterable[str]:
    lines: dict[str, list[str]] = {}
    for fault in error.errors():
        # Pydantic adds the member of a union to the path; users know only their keys.
        keys = [str(key) for key in fault["loc"] if not _is_type_label(str(key))]
        text = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("value_error", "missing"):
            text += f" (got {fault['input']!r:.60})"
        lines.setdefault(".".join(filter(None, [section, *keys])), []).append(text)
    return (f"{key or 'config'}: {'; '.join(texts)}" for key, texts in lines.items())


def _is_type_label(key: str) -> bool:
    return "[" in key or key.startswith("constrained-") or key in ("int", "float", "str", "bool")
