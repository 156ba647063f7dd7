"""The settings' own defaults and descriptions, for Hydra, `dpi list NAME` and the manual."""

import json
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from dpi_cli.settings.base import Component, Settings
from dpi_cli.settings.validation import schema_of


def default_values(schema: type[Settings]) -> dict[str, Any]:
    """Each setting's default as plain data, or OmegaConf's `???` if it has none."""
    return {
        field.name: "???" if field.required else json.loads(json.dumps(msgspec.to_builtins(_default(field))))
        for field in msgspec.structs.fields(schema)
    }


def _default(field: msgspec.structs.FieldInfo) -> Any:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def setting_rows(values: Mapping[str, Any], group: str) -> Iterator[tuple[str, str, str]]:
    """(dotted key, default, description) for each setting of an `env` or `algo` file that holds `values`."""
    return schema_rows(schema_of(values, Component, group), values, f"{group}.")


def schema_rows(schema: type[Settings], values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str, str]]:
    for field in msgspec.structs.fields(schema):
        default = _default(field)
        if isinstance(default, Settings):
            nested = msgspec.structs.asdict(default) | values.get(field.name, {})
            yield from schema_rows(type(default), nested, f"{prefix}{field.name}.")
            continue
        notes = [note.description for note in typing.get_args(field.type) if getattr(note, "description", None)]
        if notes:
            value = values.get(field.name, default)
            text = "(required)" if value is msgspec.NODEFAULT else json.dumps(msgspec.to_builtins(value))
            yield f"{prefix}{field.name}", text.replace('"', ""), notes[-1]
