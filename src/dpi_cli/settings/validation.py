"""Plain dictionaries to typed settings, with messages in the command line's own terms."""

import difflib
import importlib.util
import json
import math
import re
import sys
import types
import typing
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import inspect as kinds

from dpi_cli.errors import UserError, unknown_name
from dpi_cli.settings import user_code
from dpi_cli.settings.base import LARGEST_NUMBER, Component, Settings


def parse[SettingsType: Settings](values: Any, schema: type[SettingsType], prefix: str = "") -> SettingsType:
    """Check `values` against `schema`. Messages put `prefix` before each key."""
    _refuse_nan(values, prefix)
    try:
        return msgspec.convert(values, schema, strict=False)
    except msgspec.ValidationError as error:
        _blame(values, schema, prefix)
        raise UserError(f"Bad settings: {str(error).partition(' - at `$')[0].rstrip('.')}.") from None


def parse_component[ComponentType: Component](values: Any, base: type[ComponentType], group: str) -> ComponentType:
    """Check an `env` or `algo` group against the schema that it names."""
    return parse(values, schema_of(values, base, group), group)


def schema_of[ComponentType: Component](values: Any, base: type[ComponentType], group: str) -> type[ComponentType]:
    if not isinstance(values, Mapping) or not isinstance(values.get("schema"), str):
        raise UserError(
            f"The {group} file names no schema. Begin it with 'defaults: [NAME]' to build on one from 'dpi list'."
        )
    module, _, name = values["schema"].partition(":")
    if re.fullmatch(r"dpi_cli(\.\w+)+\.settings", module) and importlib.util.find_spec(module):
        importlib.import_module(module)
    # A schema that is already loaded runs no new code, so even a stored run may name it.
    schema = vars(sys.modules[module]).get(name) if module in sys.modules else None
    schema = schema or user_code.load(values["schema"], f"{group}.schema")
    if not (isinstance(schema, type) and issubclass(schema, base)):
        raise UserError(f"{group}.schema '{values['schema']}' must be a subclass of {base.__name__}.")
    return schema


def _refuse_nan(value: Any, key: str) -> None:
    if isinstance(value, float) and math.isnan(value):
        raise UserError(f"Bad value for {key}: NaN is not a number. Give one.")
    if isinstance(value, Mapping):
        for name, item in value.items():
            _refuse_nan(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            _refuse_nan(item, key)


def _blame(value: Any, annotation: Any, key: str) -> None:
    """Raise for the innermost value that does not fit. Settings that only clash with each other are not found."""
    try:
        msgspec.convert(value, annotation, strict=False)
        return None
    except msgspec.ValidationError:
        pass
    for option in _options(annotation):
        origin, arguments = typing.get_origin(option), typing.get_args(option)
        if isinstance(value, Mapping) and isinstance(option, type) and issubclass(option, msgspec.Struct):
            return _blame_field(value, option, key)
        if isinstance(value, Mapping) and origin is dict:
            for name, item in value.items():
                _blame(item, arguments[1], f"{key}.{name}")
        if isinstance(value, list) and origin is tuple and arguments[-1] is Ellipsis:
            for index, item in enumerate(value):
                _blame(item, arguments[0], f"{key}[{index}]")
        if isinstance(value, str) and origin is typing.Literal and len(_options(annotation)) == 1:
            raise unknown_name(key, value, map(str, arguments))
    shown = f"'{value}'" if isinstance(value, str) else json.dumps(value, default=str)
    raise UserError(f"Bad value for {key}: {shown[:80]}. Give {_describe(kinds.type_info(annotation))}.")


def _blame_field(values: Mapping[Any, Any], schema: type[msgspec.Struct], key: str) -> None:
    fields = {f"{key}.{field.name}".lstrip("."): field for field in msgspec.structs.fields(schema)}
    for name, item in values.items():
        if (path := f"{key}.{name}".lstrip(".")) not in fields:
            raise _unknown_setting(path, fields)
        _blame(item, fields[path].type, path)
    for path, field in fields.items():
        if field.required and field.name not in values:
            notes = [note.description for note in typing.get_args(field.type) if getattr(note, "description", None)]
            raise UserError(" ".join([f"{path} must be set.", *notes[-1:]]))


def _unknown_setting(path: str, known: Mapping[str, Any]) -> UserError:
    """Only the last parts are compared: a shared `algo.` would make any two names look alike."""
    parent, dot, name = path.rpartition(".")
    names = {key.rpartition(".")[2] for key in known} - {"schema", "name", "inputs", "command"}
    nearest = difflib.get_close_matches(name, names, n=1)
    remedy = f"Did you mean '{parent}{dot}{nearest[0]}'?" if nearest else f"Choose from: {', '.join(sorted(names))}."
    return UserError(f"Unknown setting '{path}'. {remedy}")


def _options(annotation: Any) -> list[Any]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _options(arguments[0])
    is_union = origin in (typing.Union, types.UnionType)
    return [option for argument in arguments for option in _options(argument)] if is_union else [annotation]


def _describe(kind: kinds.Type) -> str:
    match kind:
        case kinds.Metadata():
            return _describe(kind.type)
        case kinds.UnionType():
            return ", or ".join(map(_describe, kind.types))
        case kinds.IntType() | kinds.FloatType():
            bounds = {"above": kind.gt, "at least": kind.ge, "below": kind.lt, "at most": kind.le}
            limits = [
                f"{word} {bound:,}"
                for word, bound in bounds.items()
                if bound is not None and abs(bound) < LARGEST_NUMBER
            ]
            noun = "a whole number" if isinstance(kind, kinds.IntType) else "a finite number"
            return f"{noun} that is {' and '.join(limits)}" if limits else noun
        case kinds.VarTupleType():
            return f"a list [a,b] of up to {kind.max_length} items" if kind.max_length else "a list [a,b]"
        case kinds.TupleType():
            return f"a list of {len(kind.item_types)} items"
        case kinds.LiteralType():
            return " or ".join(map(str, kind.values))
        case kinds.BoolType():
            return "true or false"
        case kinds.StrType():
            return "text"
        case kinds.NoneType():
            return "null"
        case _:
            return "{name: value} pairs"
