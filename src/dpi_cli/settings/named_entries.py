"""Settings that are keyed by the dotted names of quantities, such as the terms of a cost."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from dpi_cli.errors import UserError
from dpi_cli.settings.base import Settings
from dpi_cli.settings.validation import parse

Entries = dict[Any, Any]


def flat_entries(values: Mapping[Any, Any] | Sequence[str | int], setting: str) -> dict[str, Any]:
    """Each name's fields, or False for a name that is switched off. A list of names gives each its defaults."""
    merged: dict[str, Any] = {}
    for name, fields in _named_fields(values if isinstance(values, Mapping) else dict.fromkeys(values), "", setting):
        merged[name] = fields if fields is False else (merged.get(name) or {}) | fields
    return merged


def parse_entries[SettingsType: Settings](
    values: Mapping[Any, Any] | Sequence[str | int], schema: type[SettingsType], setting: str
) -> dict[str, SettingsType]:
    return {
        name: parse(fields, schema, f"{setting}.{name}".lstrip("."))
        for name, fields in flat_entries(values, setting).items()
        if fields is not False
    }


def plain_entries(entries: Mapping[str, Any]) -> Entries:
    """As they are stored in `config.yaml`."""
    return msgspec.json.decode(msgspec.json.encode(entries))


def _named_fields(values: Mapping[Any, Any], prefix: str, setting: str) -> Iterator[tuple[str, Any]]:
    """A dotted name may be nested, as the command line makes it."""
    for key, value in values.items():
        name = f"{prefix}{key}"
        if value is None or value is False:
            yield name, {} if value is None else False
            continue
        if not isinstance(value, Mapping):
            example = "weight: 1, target: 0" if setting in ("", "env.cost") else "FIELD: VALUE"
            raise UserError(f"The entry '{name}' of {setting or 'the cost'} is {value!r}. Write {name}: {{{example}}}.")
        inner = {key: item for key, item in value.items() if isinstance(item, Mapping) or item is False}
        if not inner or len(inner) < len(value):
            yield name, {key: item for key, item in value.items() if key not in inner}
        yield from _named_fields(inner, f"{name}.", setting)
