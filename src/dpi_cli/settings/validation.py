"""Plain dictionaries to typed settings, with messages in the command line's own terms."""

import importlib.util
import math
import re
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from dpi_cli.errors import UserError, unknown_name
from dpi_cli.settings import user_code
from dpi_cli.settings.base import Component, Settings

SettingsType = TypeVar("SettingsType", bound=Settings)
ComponentType = TypeVar("ComponentType", bound=Component)


def parse(values: Any, schema: type[SettingsType], prefix: str = "") -> SettingsType:
    """Check `values` against `schema`. Messages put `prefix` before each key."""
    _check_names(values, msgspec.inspect.type_info(schema), prefix)
    try:
        return msgspec.convert(values, schema, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).replace("`", "").partition(" - at $")
        key = f"{prefix}{path}".strip(".")
        cause = re.sub(r"^Object missing required field (\w+)", r"\1 must be set", cause)
        raise UserError(f"Bad value for {key or 'the settings'}: {cause[0].lower()}{cause[1:]}.") from None


def parse_component(values: Any, base: type[ComponentType], group: str) -> ComponentType:
    """Check an `env` or `algo` group against the schema that it names."""
    return parse(values, schema_of(values, base, group), group)


def schema_of(values: Any, base: type[ComponentType], group: str) -> type[ComponentType]:
    if not isinstance(values, Mapping) or not isinstance(values.get("schema"), str):
        raise UserError(f"The {group} file names no schema. Begin it with 'defaults: [NAME, _self_]' (see dpi list).")
    module, _, name = values["schema"].partition(":")
    if re.fullmatch(r"dpi_cli\.settings\.\w+", module) and importlib.util.find_spec(module):
        importlib.import_module(module)
    # A schema that is already loaded runs no new code, so even a stored run may name it.
    schema = vars(sys.modules[module]).get(name) if module in sys.modules else None
    schema = schema or user_code.load(values["schema"], f"{group}.schema")
    if not (isinstance(schema, type) and issubclass(schema, base)):
        raise UserError(f"{group}.schema '{values['schema']}' must be a subclass of {base.__name__}.")
    return schema


def _check_names(value: Any, expected: msgspec.inspect.Type, key: str) -> None:
    """Find what deserves a better message than msgspec's: unknown keys and choices, and NaN at any depth."""
    kinds = msgspec.inspect
    if isinstance(value, float) and math.isnan(value):
        raise UserError(f"Bad value for {key}: NaN is not a number.")
    if isinstance(expected, kinds.Metadata):
        _check_names(value, expected.type, key)
    elif isinstance(expected, kinds.UnionType) and isinstance(value, Mapping):
        for option in expected.types:
            _check_names(value, option, key)
    elif isinstance(expected, kinds.LiteralType) and value not in expected.values:
        raise unknown_name(key, str(value), map(str, expected.values))
    elif isinstance(expected, kinds.StructType) and isinstance(value, Mapping):
        fields = {f"{key}.{field.name}".lstrip("."): field.type for field in expected.fields}
        for name, item in value.items():
            path = f"{key}.{name}".lstrip(".")
            if path not in fields:
                raise unknown_name("setting", path, fields)
            _check_names(item, fields[path], path)
    elif isinstance(value, Mapping):
        item_type = expected.value_type if isinstance(expected, kinds.DictType) else kinds.AnyType()
        for name, item in value.items():
            _check_names(item, item_type, f"{key}.{name}")
    elif isinstance(value, list):
        for item in value:
            _check_names(item, kinds.AnyType(), key)
